"""Several processes on one port. The kernel spreads connections over them. Dead workers are restarted."""

import logging
import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from filelock import FileLock, Timeout

from barsmith.core.errors import BarsmithError, InputError
from barsmith_server.logs import log, logging_to_stderr
from barsmith_server.settings import Settings

SPAWN = multiprocessing.get_context("spawn")  # gRPC's threads do not survive a fork
METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


class Worker:
    """Serves for as long as its pipe is open, so it also stops if its parent is killed."""

    def __init__(self, settings: Settings, as_json: bool, metrics_folder: str) -> None:
        self.pipe, theirs = SPAWN.Pipe()
        self.process = SPAWN.Process(target=_work, args=(settings, as_json, metrics_folder, theirs))
        self.process.start()
        theirs.close()

    def wait_until_ready(self) -> None:
        try:
            problem = self.pipe.recv_bytes().decode()
        except EOFError:
            problem = "A worker stopped as it started."
        if problem:
            raise BarsmithError(problem)


class Workers:
    def __init__(self, settings: Settings, as_json: bool, metrics_folder: str) -> None:
        self.metrics_folder = metrics_folder
        self._arguments = settings, as_json, metrics_folder
        self.each = [Worker(*self._arguments) for _ in range(settings.workers)]

    def restart_dead(self) -> None:
        for number, worker in enumerate(self.each):
            if not worker.process.is_alive():
                log("worker_died", logging.ERROR, worker=worker.process.pid, status=worker.process.exitcode)
                worker.pipe.close()
                self.each[number] = Worker(*self._arguments)
                try:
                    self.each[number].wait_until_ready()
                except BarsmithError as error:  # the others go on serving
                    log("worker_failed", logging.ERROR, reason=str(error))


@contextmanager
def worker_pool(settings: Settings, as_json: bool) -> Iterator[Workers]:
    if sys.platform != "linux":
        raise InputError("--workers needs Linux; here, run several servers on different ports.")
    # Two sets of workers that started together would both get the port.
    lock = Path(tempfile.gettempdir(), f"barsmith-{os.getuid()}-{settings.host}-{settings.port}.lock")
    try:
        claim = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Cannot listen on port {settings.port}: another server has taken it.") from None
    with claim, tempfile.TemporaryDirectory(prefix="barsmith-metrics-") as folder:
        workers = Workers(settings, as_json, folder)
        try:
            for worker in workers.each:
                worker.wait_until_ready()
            yield workers
        finally:
            for worker in workers.each:
                worker.pipe.close()
            for worker in workers.each:
                worker.process.join()


def _work(settings: Settings, as_json: bool, metrics_folder: str, parent: Connection) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # sent to the whole group, but the parent orders the stop
        signal.signal(number, signal.SIG_IGN)
    os.environ[METRICS_VARIABLE] = metrics_folder  # read at import
    from barsmith_server.server import Server

    # A ConnectionError means that the parent has gone.
    with logging_to_stderr(as_json), suppress(ConnectionError), ExitStack() as stack:
        try:
            stack.callback(Server(settings).stop)
        except BarsmithError as error:
            parent.send_bytes(str(error).encode())
        else:
            parent.send_bytes(b"")
            parent.poll(None)
