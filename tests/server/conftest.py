import json
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack
from threading import Event

import grpc
import numpy as np
import pytest

from barsmith import Registry
from barsmith.client import Question
from barsmith.client.connection import CHANNEL_OPTIONS, method
from barsmith.registry.manifest import Provenance
from barsmith.registry.versions import MODEL_FILE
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


@pytest.fixture
def publish(rule):
    """Adds the next version of `rule`, with the same file or with other bytes."""
    return lambda content=rule.content, name="rule": Registry().publish(
        name, {MODEL_FILE: content}, rule.card, Provenance()
    )


@pytest.fixture
def serve(rule, tmp_path):
    """Starts `barsmith serve` in a process of its own, which gets the attributes `ready` and `log`."""
    with ExitStack() as stack:

        def start(*options, python=()):
            command = [
                sys.executable,
                *python,
                "-m",
                "barsmith",
                "serve",
                "--json",
                "--port",
                "0",
                "--device",
                "cpu",
            ]
            log = tmp_path / f"{secrets.token_hex(4)}.log"
            errors = stack.enter_context(log.open("wb"))
            process = subprocess.Popen([*command, *map(str, options)], stdout=subprocess.PIPE, stderr=errors)
            stack.enter_context(process)
            stack.callback(process.terminate)
            line = process.stdout.readline()
            assert line, log.read_text()
            process.ready, process.log = json.loads(line), log
            return process

        yield start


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
