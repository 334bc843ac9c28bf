"""Batching with no timer and no thread of its own."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")


class _Job:
    def __init__(self, items: Sequence[Any]) -> None:
        self.items = items
        self.outcome: list[Any] | BaseException | None = None
        self.asleep = Lock()
        self.asleep.acquire()


class Batcher(Generic[Item]):
    """A lone caller does its work at once. Those who come meanwhile wait, and the first of them does all theirs.

    `work` gives one result for each item. If it raises, it does so for everyone in that batch.
    """

    def __init__(self, work: Callable[[list[Item]], list[Any]]) -> None:
        self._work, self._lock, self._busy = work, Lock(), False
        self._waiting: list[_Job] = []

    def __call__(self, items: Sequence[Item]) -> list[Any]:
        job = _Job(items)
        with self._lock:
            self._waiting.append(job)
            follows, self._busy = self._busy, True
        if follows:
            self._wait(job)
        if job.outcome is None:
            self._lead()
        if isinstance(job.outcome, BaseException):
            raise job.outcome
        assert job.outcome is not None
        return job.outcome

    def _wait(self, job: _Job) -> None:
        try:
            job.asleep.acquire()
        except BaseException:  # Ctrl-C must not leave the others waiting for this caller to lead
            with self._lock:
                if job in self._waiting:
                    self._waiting.remove(job)
                    if not job.asleep.locked():
                        self._hand_over()
            raise

    def _lead(self) -> None:
        with self._lock:
            jobs, self._waiting = self._waiting, []
        try:
            results = self._work([item for job in jobs for item in job.items])
            stop = 0
            for job in jobs:
                start, stop = stop, stop + len(job.items)
                job.outcome = results[start:stop]
        except BaseException as error:
            for job in jobs:
                job.outcome = error
        for job in jobs[1:]:
            job.asleep.release()
        with self._lock:
            self._hand_over()

    def _hand_over(self) -> None:
        self._busy = bool(self._waiting)
        if self._busy:
            self._waiting[0].asleep.release()
