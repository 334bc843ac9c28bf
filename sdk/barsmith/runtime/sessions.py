"""onnxruntime sessions: no telemetry, no TF32, and no silent fall back from CUDA to the CPU."""

import contextlib
import ctypes
import io
import os
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeAlias

from barsmith.core.dlls import explaining_dll_errors
from barsmith.core.errors import CorruptError, DeviceError
from barsmith.core.formatting import first_line

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import

with explaining_dll_errors():
    import onnxruntime

onnxruntime.disable_telemetry_events()
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
InferenceSession: TypeAlias = onnxruntime.InferenceSession


@cache
def has_gpu() -> bool:
    """Asks NVIDIA's driver, which is far cheaper than loading CUDA's libraries to see them fail."""
    try:
        driver, count = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1"), ctypes.c_int()
    except OSError:
        return False
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


@cache
def require_cuda() -> None:
    if CUDA not in onnxruntime.get_available_providers():
        raise DeviceError("CUDA was asked for, but this onnxruntime has no CUDA provider.")
    if not has_gpu():
        raise DeviceError("CUDA was asked for, but this machine has no NVIDIA GPU with a working driver.")
    onnxruntime.set_default_logger_severity(4)
    with contextlib.redirect_stdout(io.StringIO()):  # it prints advice where scripts expect a result
        onnxruntime.preload_dlls()


def open_session(
    model: bytes,
    device: str = "cpu",
    *,
    threads: int = 1,
    sizes: Mapping[str, int] | None = None,
    **cuda_options: Any,
) -> InferenceSession:
    """`sizes` fixes named dimensions, so that all arithmetic on shapes is done once, here."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4  # failures are raised, with their cause
    for dimension, size in (sizes or {}).items():
        options.add_free_dimension_override_by_name(dimension, size)
    providers: list[Any] = [CPU]
    if device == "cuda":
        require_cuda()
        providers.insert(0, (CUDA, {"use_tf32": 0, **cuda_options}))
    try:
        session = InferenceSession(model, options, providers=providers, enable_fallback=0)
    except Exception as error:  # onnxruntime's errors share no narrower base
        cause = first_line(error)
        if device == "cuda":
            raise DeviceError(f"CUDA was asked for, but onnxruntime cannot use it: {cause}") from None
        raise CorruptError(f"onnxruntime cannot load this model: {cause}") from None
    if device == "cuda" and CUDA not in session.get_providers():
        raise DeviceError("CUDA was asked for, but onnxruntime found no usable GPU, driver or cuDNN.")
    return session
