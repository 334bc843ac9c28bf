"""Seeds, the device and the numeric settings of a run.

Every generator is seeded from the run's seed and a name, so no random state needs to be saved.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from barsmith.core.errors import DeviceError, InputError


def derive(*path: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(path).encode(), digest_size=7).digest())


@contextmanager
def seeded(*path: object) -> Iterator[None]:
    """Seed torch's CPU generator for a block, and leave the caller's as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive(*path))
        yield


def pick_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"Unknown device {name!r}; choose from auto, cpu, cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        cause = "no usable GPU was found" if torch.version.cuda else "this torch was built without it"
        raise DeviceError(f"CUDA was asked for, but {cause}.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def training_on(device: torch.device) -> Iterator[None]:
    """Leaves the caller's random state and precision as they were."""
    precision = torch.get_float32_matmul_precision()
    on_gpu = device.type == "cuda"
    with (
        torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        if on_gpu:  # TF32 is enough for gradients; the artifact is checked, and served, without it
            torch.set_float32_matmul_precision("high")
        try:
            yield
        finally:
            torch.set_float32_matmul_precision(precision)
