"""`barsmith serve` with its default checks and journal, and the callers that use its own clients."""

import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from barsmith import AsyncClient, Client, Model
from barsmith.client import Question
from barsmith.signature import Inputs
from barsmith_proto import v1
from benchmarks.servers.load import MODEL, market, select


class Serving(NamedTuple):
    port: int
    process: int
    seconds_to_start: float

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def megabytes(self) -> float:
        status = Path(f"/proc/{self.process}/status").read_text()
        return int(status.partition("VmRSS:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def serving(home: Path, *options: str) -> Iterator[Serving]:
    began, log = time.perf_counter(), home / "serve.log"
    command = [sys.executable, "-m", "barsmith", "serve", "--port", "0", "--json", *options]
    with (
        log.open("ab") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        try:
            if not (line := process.stdout.readline()):
                raise RuntimeError(log.read_text())
            yield Serving(json.loads(line)["port"], process.pid, time.perf_counter() - began)
        finally:
            process.terminate()


def messages(questions: Sequence[Question]) -> list[bytes]:
    return [v1.DecideRequest(**question._asdict()).SerializeToString() for question in questions]


class Callers:
    """Like `triton_callers.py`, each starts from numpy arrays and ends with the orders as one."""

    def __init__(self, address: str, model: Model, inputs: Inputs) -> None:
        self.address, self.inputs, self.market = address, inputs, market(model)

    def _row(self, number: int) -> tuple:
        bars, times, _, accounts, limits = self.inputs
        row = number % len(bars)
        return MODEL, bars[row], times[row], accounts[row], limits[row]

    def one_caller(self) -> float:
        with Client(self.address) as client:
            return _median(lambda n: client.decide(*self._row(n), **self.market).orders, 600) * 1e6

    def one_async_caller(self) -> float:
        async def measure() -> float:
            taken = []
            async with AsyncClient(self.address) as client:
                for number in range(600):
                    began = time.perf_counter()
                    _ = (await client.decide(*self._row(number), **self.market)).orders
                    taken.append(time.perf_counter() - began)
            return statistics.median(taken) * 1e6

        return asyncio.run(measure())

    def many_callers(self, seconds: float = 1.5) -> float:
        async def measure() -> float:
            async def caller() -> None:
                while time.perf_counter() < began + seconds:
                    _ = (await client.decide(*self._row(next(numbers)), **self.market)).orders

            async with AsyncClient(self.address) as client:
                await client.decide(*self._row(0), **self.market)
                numbers, began = count(), time.perf_counter()
                await asyncio.gather(*(caller() for _ in range(64)))
                return next(numbers) / (time.perf_counter() - began)

        return asyncio.run(measure())

    def accounts_in_one_call(self) -> float:
        bars, times, _, accounts, limits = select(self.inputs, 10, 1000)

        def call(_: int) -> list:
            questions = (
                Question.of(MODEL, bars[k], times[k], accounts[k::10], limits[k::10], **self.market)
                for k in range(10)
            )
            return [decision.orders for decision in client.decide_many(questions)]

        with Client(self.address) as client:
            return _median(call, 30) * 1e3

    def accounts_as_calls(self) -> float:
        bars, times, window, accounts, limits = select(self.inputs, 10, 1000)

        async def measure() -> float:
            async def call(row: int) -> object:
                arrays = bars[window[row]], times[window[row]], accounts[row], limits[row]
                return (await client.decide(MODEL, *arrays, **self.market)).orders

            taken = []
            async with AsyncClient(self.address) as client:
                for _ in range(5):
                    began = time.perf_counter()
                    await asyncio.gather(*map(call, range(1000)))
                    taken.append(time.perf_counter() - began)
            return statistics.median(taken) * 1e3

        return asyncio.run(measure())


def _median(call: Callable[[int], object], times: int) -> float:
    taken = []
    for number in range(times):
        began = time.perf_counter()
        call(number)
        taken.append(time.perf_counter() - began)
    return statistics.median(taken)
