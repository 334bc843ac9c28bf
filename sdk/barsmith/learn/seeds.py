"""Every generator is seeded from the run's seed and a name, so no random state needs to be saved."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def derive(*path: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(path).encode(), digest_size=7).digest())


@contextmanager
def seeded(*path: object) -> Iterator[None]:
    """Seed torch's CPU generator for a block, and leave the caller's as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive(*path))
        yield
