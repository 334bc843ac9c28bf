"""Triton and MLServer on loopback, serving the same file, each from an environment of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np

from barsmith import Model
from barsmith.export.triton import export_repository
from barsmith.signature import Inputs
from barsmith_proto import inference
from benchmarks.harness import NO_TELEMETRY, peer_python, worker
from benchmarks.servers.load import NAME

HERE = Path(__file__).parent
ROWS_CONFIG = """backend: "python"
max_batch_size: 128
dynamic_batching {{ }}
input [
  {{ name: "bars", data_type: TYPE_FP64, dims: [{bars}, 5] }},
  {{ name: "times", data_type: TYPE_INT64, dims: [{bars}] }},
  {{ name: "accounts", data_type: TYPE_FP64, dims: [11] }},
  {{ name: "limits", data_type: TYPE_FP64, dims: [6] }}
]
output [
  {{ name: "orders", data_type: TYPE_FP64, dims: [6] }},
  {{ name: "support", data_type: TYPE_FP64, dims: [1] }},
  {{ name: "extras", data_type: TYPE_FP64, dims: [-1] }}
]
"""


def triton_python() -> Path:
    return peer_python("triton", ["nvidia-pytriton==0.7.0", "onnxruntime"])


def mlserver_python() -> Path:
    tracing = [f"opentelemetry-instrumentation-{part}==0.66b2" for part in ("fastapi", "grpc")]  # must match
    return peer_python("mlserver", ["mlserver==1.7.1", "onnxruntime", "uvloop==0.21.0", *tracing])


@contextmanager
def triton(home: Path, model: Model) -> Iterator[int]:
    """`rows` takes a window with each account and is batched dynamically. `bench` is our exported layout."""
    release = f"{sys.version_info.major}.{sys.version_info.minor}"
    packages = triton_python().parents[1] / f"lib/python{release}/site-packages"
    root, repository, port = packages / "pytriton/tritonserver", home / "triton", _free_port()
    stub = root / "backends/python/triton_python_backend_stub"
    shutil.copyfile(root / "python_backend_stubs" / release / stub.name, stub)
    stub.chmod(0o755)

    exported = export_repository(model.version, repository, gpu=False)
    shutil.copy(HERE / "triton_model.py", exported / str(model.version.number) / "model.py")
    shutil.copytree(exported, repository / "rows")
    configs = {
        NAME: (exported / "config.pbtxt").read_text().replace('"onnxruntime"', '"python"'),
        "rows": ROWS_CONFIG.format(bars=model.card.window),
    }
    for name, config in configs.items():
        (repository / name / "config.pbtxt").write_text(config)

    command = [
        root / "bin/tritonserver",
        f"--model-repository={repository}",
        f"--backend-directory={root}/backends",
    ]
    command += [
        "--grpc-address=127.0.0.1",
        f"--grpc-port={port}",
        "--exit-timeout-secs=1",
        "--disable-auto-complete-config",
    ]
    command += [f"--allow-{service}=false" for service in ("http", "metrics", "sagemaker", "vertex-ai")]
    base = Path(sys.base_prefix)  # the backend embeds this Python, and takes its packages from PATH's
    paths = {"PATH": f"{triton_python().parent}:{os.environ['PATH']}", "LD_LIBRARY_PATH": f"{base}/lib"}
    with _running(command, paths, home / "triton.log", port):
        yield port


@contextmanager
def mlserver(home: Path, model: Model, name: str, **batching: float) -> Iterator[int]:
    folder, port = home / name, _free_port()
    folder.mkdir()
    shutil.copy(HERE / "mlserver_model.py", folder)
    settings = {"host": "127.0.0.1", "grpc_port": port, "http_port": _free_port(), "metrics_endpoint": None}
    (folder / "settings.json").write_text(json.dumps(settings | {"parallel_workers": 0, "debug": False}))
    served = {
        "name": "rows",
        "implementation": "mlserver_model.Model",
        "parameters": {"uri": str(model.version.path)},
    }
    (folder / "model-settings.json").write_text(json.dumps(served | batching))
    with _running([mlserver_python().with_name("mlserver"), "start", folder], {}, folder / "log", port):
        yield port


@contextmanager
def triton_callers(home: Path, port: int, model: Model, inputs: Inputs) -> Iterator[Callable[[str], float]]:
    np.savez(home / "load.npz", orders=model.run(inputs).orders, **inputs._asdict())
    with worker(
        triton_python(), "servers/triton_callers.py", f"127.0.0.1:{port}", home / "load.npz"
    ) as measure:
        if not measure("agrees"):
            raise RuntimeError("Triton's orders differ from ours.")
        yield measure


def messages(inputs: Inputs) -> list[bytes]:
    """A `ModelInferRequest` for each account."""
    made = []
    for row, window in enumerate(inputs.window):
        request = inference.ModelInferRequest(model_name="rows")
        for name, at in (("bars", window), ("times", window), ("accounts", row), ("limits", row)):
            array = getattr(inputs, name)[at : at + 1]
            request.inputs.add(name=name, datatype="INT64" if name == "times" else "FP64", shape=array.shape)
            request.raw_input_contents.append(array.tobytes())
        made.append(request.SerializeToString())
    return made


@contextmanager
def _running(command: Sequence, variables: dict[str, str], log: Path, port: int) -> Iterator[None]:
    environment, deadline = os.environ | NO_TELEMETRY | variables, time.monotonic() + 90
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=environment, cwd=log.parent, stdout=output, stderr=output) as process,
    ):
        try:
            while not _ready(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-3000:]}")
                time.sleep(0.25)
            yield
        finally:
            process.terminate()


def _ready(port: int) -> bool:
    request = inference.ModelReadyRequest(name="rows").SerializeToString()
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            reply = channel.unary_unary("/inference.GRPCInferenceService/ModelReady")(request, timeout=5)
        except grpc.RpcError:
            return False
    return inference.ModelReadyResponse.FromString(reply).ready


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
