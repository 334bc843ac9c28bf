"""onnxruntime sessions: no telemetry, no TF32, and no silent fall back from CUDA to the CPU."""

import os
from typing import Any

from barsmith.errors import CorruptError, DeviceError

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import

import onnxruntime

onnxruntime.disable_telemetry_events()
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
Session = onnxruntime.InferenceSession


def open_session(model: bytes, device: str = "cpu", *, threads: int = 1, **cuda_options: Any) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4  # failures are raised, with their cause
    providers: list[Any] = [CPU]
    if device == "cuda":
        if CUDA not in onnxruntime.get_available_providers():
            raise DeviceError("CUDA was asked for, but this onnxruntime has no CUDA provider.")
        onnxruntime.set_default_logger_severity(4)
        onnxruntime.preload_dlls()
        providers.insert(0, (CUDA, {"use_tf32": 0, **cuda_options}))
    try:
        session = Session(model, options, providers=providers, enable_fallback=0)
    except Exception as error:  # onnxruntime's errors share no narrower base
        cause = str(error).strip().splitlines()[0]
        if device == "cuda":
            raise DeviceError(f"CUDA was asked for, but onnxruntime cannot use it: {cause}") from None
        raise CorruptError(f"onnxruntime cannot load this model: {cause}") from None
    if device == "cuda" and CUDA not in session.get_providers():
        raise DeviceError("CUDA was asked for, but onnxruntime found no usable GPU, driver or cuDNN.")
    return session
