"""Fixtures and helpers for the tests that call a server."""

import asyncio
import time
from threading import Event

import grpc
import numpy as np
import pytest

from barsmith import AsyncClient, Client
from barsmith.client import Question
from barsmith.client.connection import CHANNEL_OPTIONS, method
from barsmith.signature import flat_account
from barsmith_proto import v1
from barsmith_server import running
from barsmith_server.runner import Runner

LIMITS = np.array([1e-5, 1.0, 0.01, 500, 0.01, 0])


@pytest.fixture
def server(rule):
    with running(journal_mb=16) as server:
        yield server


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


@pytest.fixture(scope="session")
def ask(bars):
    """A good question about the window before bar `at`, with any argument of `Question.of` replaced."""
    values = bars[["open", "high", "low", "close", "volume"]].to_numpy()
    times = bars.index.to_numpy("datetime64[s]").astype(np.int64)

    def arguments(at=1500, length=256, **changes):
        return {
            "model": "rule@1",
            "bars": values[at - length : at].copy(),
            "times": times[at - length : at].copy(),
            "accounts": flat_account(10_000),
            "limits": LIMITS.copy(),
            "symbol": "EURUSD",
            "timeframe": "H1",
            "clock": "NY+7",
            "history": True,
        } | changes

    def ask(*place, **changes):
        return Question.of(**arguments(*place, **changes))

    ask.arguments = arguments
    return ask


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.address, CHANNEL_OPTIONS) as channel:
        yield channel


class Slow:
    """Holds every run of a served model until `go` is set, and notes its windows and accounts."""

    def __init__(self, monkeypatch):
        self.entered, self.go, self.sizes = Event(), Event(), []
        run = Runner.__call__

        def held(runner, inputs):
            self.sizes.append((len(inputs.bars), len(inputs.accounts)))
            self.entered.set()
            assert self.go.wait(30)
            return run(runner, inputs)

        monkeypatch.setattr(Runner, "__call__", held)


@pytest.fixture
def slow(monkeypatch):
    slow = Slow(monkeypatch)
    yield slow
    slow.go.set()


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return found


def unary(channel, name="Decide"):
    return method(channel.unary_unary, name)


def request(question):
    return v1.DecideRequest(**question._asdict())


class Waiting:
    """An `AsyncClient` behind `Client`'s calls, so that one test covers both."""

    def __init__(self, *arguments, **options):
        self.client, self.runner = AsyncClient(*arguments, **options), asyncio.Runner()

    def __getattr__(self, name):
        return lambda *arguments: self.runner.run(getattr(self.client, name)(*arguments))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        self.runner.close()


both_clients = pytest.mark.parametrize("kind", [Client, Waiting])
