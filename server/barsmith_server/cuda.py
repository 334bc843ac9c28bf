"""CUDA graphs: a model's hundreds of small kernels, launched as one.

onnxruntime keeps a captured graph for the thread that captured it, and a capture fails if any other thread
allocates or frees GPU memory meanwhile. So one thread does everything that touches the GPU.
"""

import logging
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from barsmith.core.errors import DeviceError
from barsmith.core.formatting import first_line
from barsmith.registry.model import Model
from barsmith.runtime.inference import Run
from barsmith.runtime.sessions import onnxruntime, open_session
from barsmith.signature import Inputs, Outputs
from barsmith_server.logs import log

GPU = ThreadPoolExecutor(1, "barsmith-gpu")
TOLERANCE = 1e-4  # of the largest value; TF32 would be ten times further off


class Graph:
    """A CUDA graph for one batch size, to which smaller batches are padded.

    Each has a session of its own: fixed shapes leave no node on the CPU, and no other run can reuse the
    pinned memory from which the graph copies.
    """

    def __init__(self, model: Model, example: Inputs) -> None:
        sizes = {"windows": len(example.bars), "accounts": len(example.accounts)}
        self._session = open_session(model.content, "cuda", sizes=sizes, enable_cuda_graph=1)
        self._padded = [array.copy() for array in example]
        on_gpu = partial(onnxruntime.OrtValue.ortvalue_from_numpy, device_type="cuda", device_id=0)
        self._inputs = [on_gpu(array) for array in self._padded]
        self._outputs = [on_gpu(np.zeros_like(array)) for array in model.run(example)]
        self._binding = self._session.io_binding()
        for name, value in zip(Inputs._fields, self._inputs, strict=True):
            self._binding.bind_ortvalue_input(name, value)
        for name, value in zip(Outputs._fields, self._outputs, strict=True):
            self._binding.bind_ortvalue_output(name, value)
        self._session.run_with_iobinding(self._binding)  # the first run captures

    def __call__(self, inputs: Inputs) -> Outputs:
        for array, padded, value in zip(inputs, self._padded, self._inputs, strict=True):
            padded[: len(array)] = array
            value.update_inplace(padded)
        self._session.run_with_iobinding(self._binding)
        return Outputs(*(value.numpy()[: len(inputs.accounts)].copy() for value in self._outputs))


class OnGpuThread:
    """Builds, runs and frees something on the GPU's thread."""

    def __init__(self, build: Callable[[], Run]) -> None:
        held = self._held = [GPU.submit(build).result()]
        weakref.finalize(self, GPU.submit, held.clear).atexit = False

    def __call__(self, inputs: Inputs) -> Outputs:
        return GPU.submit(self._run, inputs).result()

    def _run(self, inputs: Inputs) -> Outputs:
        return self._held[0](inputs)


def on_cuda(model: Model, tests: Sequence[Inputs]) -> tuple[str, Run]:
    """A CUDA graph for the size of `tests`, or else a plain session. Its outputs must match the CPU's."""
    try:
        return "cuda graph", _verified(partial(Graph, model, tests[0]), model, tests)
    except DeviceError as error:
        log("no_cuda_graph", logging.WARNING, model=str(model.version), reason=str(error))
    return "cuda", _verified(lambda: Model(model.content, device="cuda").run, model, tests)


def check_cuda() -> None:
    """Fail at the start, not at the first call, if a session cannot be opened."""
    import onnx.parser

    source = '<ir_version: 8, opset_import: ["": 17]> probe (float[1] x) => (float[1] y) { y = Relu(x) }'
    OnGpuThread(partial(open_session, onnx.parser.parse_model(source).SerializeToString(), "cuda"))


def _verified(build: Callable[[], Run], model: Model, tests: Sequence[Inputs]) -> Run:
    try:
        run = OnGpuThread(build)
        found = [run(inputs) for inputs in tests]
    except DeviceError:
        raise
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise DeviceError(f"{model.version} fails on CUDA: {first_line(error)}") from None
    for ours, inputs in zip(found, tests, strict=True):
        theirs = model.run(inputs)
        for gpu, cpu in ((ours.extras, theirs.extras), (ours.support, theirs.support)):
            if not (abs(gpu - cpu) <= TOLERANCE * np.maximum(abs(cpu).max(axis=0), 1)).all():
                raise DeviceError(f"{model.version} gives different outputs on CUDA and on the CPU.")
    return run
