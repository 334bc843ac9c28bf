"""Dynamic batching on the callers' own threads. A single caller never waits."""

import os
import time
from collections.abc import Callable, Sequence
from threading import Lock, Semaphore
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
WAIT_SECONDS, MAX_WAITS = 0.001, 10


class _Job:
    def __init__(self, items: Sequence[Any]) -> None:
        self.items = items
        self.outcome: list[Any] | BaseException | None = None
        self.wakeup = Lock()
        self.wakeup.acquire()


class Batcher(Generic[Item]):
    """The first caller runs at once. Later callers queue, and the first of those runs them as one batch.

    `work` gives one result for each item. If it raises, every caller in that batch gets the error.
    In a burst, a batch waits briefly to reach `target_size` items, while new callers keep arriving.
    A request that large runs in parallel, without waiting for a batch.
    """

    def __init__(self, work: Callable[[list[Item]], list[Any]], target_size: int = 0) -> None:
        self._work, self._target_size, self._lock, self._busy = work, target_size, Lock(), False
        self._waiting: list[_Job] = []
        self._spare_cores = Semaphore(min(os.cpu_count() or 1, 4))

    def __call__(self, items: Sequence[Item]) -> list[Any]:
        if 0 < self._target_size <= len(items) and self._spare_cores.acquire(blocking=False):
            try:
                return self._work(list(items))
            finally:
                self._spare_cores.release()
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
            job.wakeup.acquire()
        except BaseException:  # Ctrl-C must not leave the others waiting for this caller to lead
            with self._lock:
                if job in self._waiting:
                    self._waiting.remove(job)
                    if not job.wakeup.locked():
                        self._hand_over()
            raise

    def _wait_for_more(self) -> None:
        seen = 1
        for _ in range(MAX_WAITS):
            jobs = self._waiting.copy()
            if len(jobs) <= seen or sum(len(job.items) for job in jobs) >= self._target_size:
                return
            seen = len(jobs)
            time.sleep(WAIT_SECONDS)

    def _lead(self) -> None:
        self._wait_for_more()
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
            job.wakeup.release()
        with self._lock:
            self._hand_over()

    def _hand_over(self) -> None:
        self._busy = bool(self._waiting)
        if self._busy:
            self._waiting[0].wakeup.release()
