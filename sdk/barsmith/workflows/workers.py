"""Where jobs run: in this process, in spawned ones, or on a Ray cluster."""

import logging
import multiprocessing.connection
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from barsmith.core.config import Config
from barsmith.core.errors import BarsmithError, DeviceError, InputError, TrainingError

Jobs = list[Callable[[], Any]]
Run = Callable[[Jobs], Iterator[tuple[int, Any]]]
"""Gives each job's index and its result, or the BarsmithError that it raised, as the jobs end."""
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
MOST_BY_DEFAULT = {"cpu": 8, "cuda": 4}  # each holds its own copy of torch


class Workers(Config):
    device: str = "auto"
    jobs: int | None = None
    """Local processes. Default: one a core, up to 8; 4 on a GPU."""
    ray: str | None = None
    """Train on the Ray cluster at this address instead."""
    progress: bool = True


@contextmanager
def workers(device: str, jobs: int | None = None, ray: str | None = None) -> Iterator[Run]:
    if jobs is not None and jobs < 1:
        raise InputError(f"The number of jobs must be at least 1, not {jobs}.")
    jobs = jobs or min(os.cpu_count() or 1, MOST_BY_DEFAULT.get(device, 1))
    if ray:
        with _on_ray(ray, 1 / MOST_BY_DEFAULT["cuda"] if device == "cuda" else 0) as run:
            yield run
    elif jobs > 1:
        with _in_processes(jobs) as run:
            yield run
    else:
        yield lambda tasks: enumerate(map(_attempt, tasks))


def _attempt(job: Callable[[], Any]) -> Any:
    try:
        return job()
    except BarsmithError as error:
        return error


@contextmanager
def _in_processes(count: int) -> Iterator[Run]:
    context = multiprocessing.get_context("spawn")
    parent_pipe, parent_end = context.Pipe(duplex=False)

    def run(jobs: Jobs) -> Iterator[tuple[int, Any]]:
        try:
            with _main_hidden():
                futures: dict[Any, int] = {pool.submit(_attempt, job): k for k, job in enumerate(jobs)}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BrokenExecutor:
            raise TrainingError(
                "A worker process was killed, perhaps for memory; try fewer --jobs."
            ) from None

    count = min(count, 61)  # Windows' limit
    with parent_pipe, ProcessPoolExecutor(count, context, _start_worker, (parent_pipe,)) as pool:
        try:
            yield run
        except BaseException:
            parent_end.close()  # ends the workers at once, whatever they are doing
            raise
    parent_end.close()


def _start_worker(parent_pipe: Any) -> None:
    def end_with_the_parent() -> None:
        multiprocessing.connection.wait([parent_pipe])
        os._exit(1)

    os.environ.update(ONE_THREAD)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_parent, daemon=True).start()


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A spawned process would run the user's script again, unless that has an `if __name__` guard."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def _on_ray(address: str, gpus: float) -> Iterator[Run]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray: pip install ray") from None

    def run(jobs: Jobs) -> Iterator[tuple[int, Any]]:
        remote = ray.remote(num_cpus=1, num_gpus=gpus)(_attempt)
        pending = {remote.remote(job): index for index, job in enumerate(jobs)}
        try:
            while pending:
                (done,), _ = ray.wait(list(pending))
                yield pending.pop(done), ray.get(done)
        except ray.exceptions.RayError as error:
            raise TrainingError(f"A job failed on Ray: {str(error).strip().splitlines()[-1]}") from None
        finally:
            for job in pending:
                ray.cancel(job, force=True)

    ours = not ray.is_initialized()
    try:
        if ours:
            _check_reachable(address)
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot join the Ray cluster at {address}: {cause}.") from None
    try:
        if gpus and not ray.cluster_resources().get("GPU"):
            raise DeviceError(f"CUDA was asked for, but the Ray cluster at {address} has no GPU.")
        yield run
    finally:
        if ours:
            ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray retries a wrong address for minutes, and starts a cluster of its own for some."""
    if address != "auto":
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError("give HOST:PORT, ray://HOST:PORT or auto")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
