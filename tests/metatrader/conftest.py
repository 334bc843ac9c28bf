import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

from barsmith import open_market
from barsmith.metatrader.installing import SOURCES
from tests.metatrader.robots import Expert, PythonBridge
from tests.metatrader.standin import compiler
from tests.metatrader.standin.broker import Broker
from tests.metatrader.standin.program import Program
from tests.serving import server  # noqa: F401

PROBE = Path(__file__).with_name("probe.mq5")
COSTS = {"swap": 7, "commission": 5}


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the stand-in for MetaTrader needs g++ on Linux")
    folder = tmp_path_factory.mktemp("built")
    return lambda source, include=SOURCES / "Include": compiler.build(source, include, folder)


@pytest.fixture
def probe(build, tmp_path):
    def load(broker=None, **inputs):
        program = Program(build(PROBE), PROBE, broker, tmp_path, **inputs)
        program.event("OnInit")
        return program

    return load


@pytest.fixture
def new_broker(bars):
    """Its next bar opens on a Tuesday at 09:00."""

    def make(spec=None, tester=False, **terms):
        market = open_market(bars, **{"start": "2020-03-17 09:00", "end": "2020-03-31"} | COSTS | terms)
        return Broker(market, tester=tester, **spec or {})

    return make


@pytest.fixture
def broker(new_broker):
    return new_broker()


@pytest.fixture
def launch(request, tmp_path):
    """Starts a robot, "ea" or "bridge", and stops it after the test."""

    def robot(broker, model="rule@1", *, kind, **options):
        if kind == "bridge":
            started = PythonBridge(broker, model, **options)
        else:
            started = Expert(request.getfixturevalue("build"), tmp_path, broker, model, **options)
        request.addfinalizer(started.close)
        return started

    return robot


@pytest.fixture(params=["ea", "bridge"])
def kind(request):
    return request.param


@pytest.fixture
def start(launch, kind):
    """A test that uses this runs for the EA and again for the bridge."""
    return partial(launch, kind=kind)
