"""A version in the layout of a Triton model repository: `NAME/config.pbtxt` and `NAME/3/model.onnx`."""

from pathlib import Path

from barsmith.core.errors import InputError
from barsmith.core.storage import read_file, write_atomically
from barsmith.registry.model import verify
from barsmith.registry.versions import MODEL_FILE, Version

TYPES = {"tensor(double)": "TYPE_FP64", "tensor(int64)": "TYPE_INT64"}
ON_CPU = "instance_group [{ kind: KIND_CPU }]"
ON_GPU = """instance_group [{ kind: KIND_GPU }]
optimization { execution_accelerators { gpu_execution_accelerator [
  { name: "cuda", parameters { key: "use_tf32" value: "0" } }
] } }"""


def export_repository(version: Version, repository: Path, *, gpu: bool) -> Path:
    """Add a version, and make it the one that Triton serves. Returns the model's folder."""
    model, folder = verify(version), repository / version.name
    file = folder / str(version.number) / MODEL_FILE
    if file.exists() and read_file(file) != model.content:
        raise InputError(f"{file} is already there, and is not {version}.")
    lines = [
        f'name: "{version.name}"',
        'backend: "onnxruntime"',
        "max_batch_size: 0  # windows and accounts are counted separately, so callers do the batching",
        f"version_policy {{ specific {{ versions: [{version.number}] }} }}",
    ]
    for kind, tensors in (("input", model.session.get_inputs()), ("output", model.session.get_outputs())):
        for tensor in tensors:
            sizes = [size if isinstance(size, int) else -1 for size in tensor.shape]
            lines.append(
                f'{kind} {{ name: "{tensor.name}", data_type: {TYPES[tensor.type]}, dims: {sizes} }}'
            )
    write_atomically(file, model.content)
    write_atomically(folder / "config.pbtxt", "\n".join([*lines, ON_GPU if gpu else ON_CPU, ""]))
    return folder
