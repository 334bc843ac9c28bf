"""The loaded models, and the hot swap. Calls under way keep their version until they are answered."""

import logging
import os
import time
from functools import partial
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

from prometheus_client import Counter

from barsmith.core.errors import BarsmithError, CorruptError, InputError
from barsmith.registry.halts import halt_file, halt_of
from barsmith.registry.model import verify
from barsmith.registry.versions import NUMBER, Registry, Version
from barsmith.runtime.batcher import Batcher
from barsmith.runtime.halt import Halt
from barsmith.runtime.inference import Inference
from barsmith.runtime.question import ACCOUNT_BYTES, MAX_NAME_LENGTH, Question
from barsmith_server import metrics
from barsmith_server.logs import log
from barsmith_server.runner import Runner
from barsmith_server.settings import Device

TARGET_BATCH_SIZE = 24  # requests: a batch of this size costs only three times as much as one request
Stamp = tuple[Version, tuple[tuple[int, int], ...]]
"""A version and the state of its files: a model that is deleted and trained again reuses its numbers."""


class LoadedModel:
    """A version that has been verified and warmed."""

    def __init__(self, stamp: Stamp, registry: Registry, device: Device) -> None:
        self.stamp, self.version, self.used = stamp, stamp[0], time.monotonic()
        model = verify(self.version)
        self.card, self.runner = model.card, Runner(model, device)
        inference = Inference(self.card, self.runner, self.version.name, self.version.number)
        halt_path = str(halt_file(self.version.name, registry))
        counter = metrics.DECISIONS.labels(self.version.name)
        # Not a method, since a cycle would keep a replaced version in memory.
        self.answer = Batcher(partial(_answer, inference, registry, halt_path, counter), TARGET_BATCH_SIZE)


def _answer(
    inference: Inference, registry: Registry, halt_path: str, counter: Counter, questions: list[Question]
) -> list[Any]:
    halt = halt_of(inference.name, registry) if os.access(halt_path, os.F_OK) else Halt.NONE
    replies = inference.answer(questions, halt)
    answered = (
        one for one, reply in zip(questions, replies, strict=True) if not isinstance(reply, Exception)
    )
    counter.inc(sum(len(one.accounts) for one in answered) // ACCOUNT_BYTES)
    metrics.BATCHES.observe(len(questions))
    return replies


class ModelCache:
    """Loads a reference such as `eur@live` at its first use, and then follows it to each new version."""

    def __init__(self, registry: Registry, device: Device, capacity: int) -> None:
        self.registry, self.capacity, self._device = registry, capacity, device
        self._followed: dict[str, LoadedModel] = {}
        self._loaded: WeakValueDictionary[Stamp, LoadedModel] = WeakValueDictionary()
        self._damaged: dict[Stamp, str] = {}
        self._last_errors: dict[str, str] = {}
        self._changing = Lock()

    def get(self, reference: str) -> LoadedModel:
        if (loaded := self._followed.get(reference)) is None:
            _check(reference)
            self.registry.resolve(reference)  # an unknown name need not wait for a load
            with self._changing:
                loaded = self._followed.get(reference) or self._follow(reference)
        loaded.used = time.monotonic()
        return loaded

    def followed(self) -> dict[str, LoadedModel]:
        return self._followed.copy()

    def refresh(self) -> None:
        """Move each reference to where it points now, if that version is good."""
        for reference in self.followed():
            with self._changing:
                if reference not in self._followed:
                    continue
                try:
                    self._follow(reference)
                    self._last_errors.pop(reference, None)
                except (BarsmithError, OSError) as error:
                    self._keep_or_drop(reference, str(error))

    def _follow(self, reference: str) -> LoadedModel:
        stamp, before = _stamp(self.registry.resolve(reference)), self._followed.get(reference)
        if before and before.stamp == stamp:
            return before
        loaded = self._followed[reference] = self._loaded.get(stamp) or self._load(stamp)
        event = "swapped" if before else "loaded"
        log(event, model=reference, version=loaded.version.number, device=str(loaded.runner))
        if not NUMBER.fullmatch(reference.partition("@")[2]):
            metrics.VERSIONS.labels(reference).set(loaded.version.number)
        if len(self._followed) > self.capacity:
            others = self._followed.keys() - {reference}
            self._drop(min(others, key=lambda other: self._followed[other].used))
        return loaded

    def _load(self, stamp: Stamp) -> LoadedModel:
        if stamp in self._damaged:
            raise CorruptError(self._damaged[stamp])
        try:
            loaded = self._loaded[stamp] = LoadedModel(stamp, self.registry, self._device)
        except BarsmithError as error:
            metrics.LOAD_FAILURES.inc()
            if isinstance(error, CorruptError):
                self._damaged = dict([*self._damaged.items(), (stamp, str(error))][-self.capacity :])
            raise
        return loaded

    def _keep_or_drop(self, reference: str, reason: str) -> None:
        loaded = self._followed[reference]
        if not loaded.version.folder.is_dir():
            self._drop(reference)
        elif self._last_errors.get(reference) != reason:
            self._last_errors[reference] = reason
            log("swap_refused", logging.ERROR, model=reference, serving=loaded.version.number, reason=reason)

    def _drop(self, reference: str) -> None:
        del self._followed[reference]
        self._last_errors.pop(reference, None)
        log("unloaded", model=reference)


def _check(reference: str) -> None:
    if not 0 < len(reference) <= MAX_NAME_LENGTH:
        raise InputError(
            f"A request must name a model in at most {MAX_NAME_LENGTH} characters, such as eur@live."
        )
    if "@" not in reference and not reference.lower().endswith(".onnx"):  # the registry refuses a file
        raise InputError(
            f"A server needs a version or alias, so that a new version never goes live by itself: "
            f"ask for {reference}@live, {reference}@latest or {reference}@1."
        )


def _stamp(version: Version) -> Stamp:
    files = (path.stat() for path in sorted(version.folder.iterdir()))
    return version, tuple((file.st_mtime_ns, file.st_size) for file in files)
