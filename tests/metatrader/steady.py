"""A model that always wants the same position, and ways to see what became of it."""

import pytest

import barsmith
from barsmith.export.build import build_model
from barsmith.policy import SizingConfig
from barsmith.registry.model import Model
from barsmith.registry.publishing import register
from tests.metatrader.policies import Steady
from tests.metatrader.robots import MAGIC

LOTS = 0.5


@pytest.fixture(scope="session")
def _steady(bars):
    market = barsmith.open_market(bars[:1000]).warmed_up(256)
    sizing = SizingConfig(mode="absolute", max_lots=LOTS, max_points=2000)
    return build_model(Steady(), market, algorithm="rule", window=256, sizing=sizing, seen=[]), market


@pytest.fixture(autouse=True)
def rule(_steady, home):
    """Here `rule@1` always wants to be long `LOTS`, with its levels 2,000 points away."""
    return register(Model(_steady[0].content), "rule", _steady[1])


def ours(broker):
    return [one for one in broker.positions if one.magic == MAGIC]


def held(broker):
    assert all(one.sl for one in ours(broker)), "a position has no stop"
    return round(sum(one.volume * (-1 if one.type else 1) for one in ours(broker)), 8)


def sent(broker):
    return [request["volume"] for request in broker.requests if request["action"] == broker.TRADE_ACTION_DEAL]


def next_bar(broker, robot, **quote):
    broker.finish_bar()
    broker.open_bar(robot, **quote)
