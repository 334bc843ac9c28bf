"""Frozen bars shrink the ATR, which must not make positions larger."""

import numpy as np
import pytest
import torch

import barsmith
from barsmith.account import feed
from barsmith.evaluation.trading import decisions_of, trade
from barsmith.market.bars import Bars
from barsmith.policy import SizingConfig, action_for
from barsmith.policy.sizing import Sizing
from barsmith.sim.environment import VectorEnvironment
from barsmith.sim.tables import scales_of
from tests.markets import with_frozen
from tests.metatrader.policies import Clockwork

FREEZES = [(50, 0), (50, 3), (40, 0), (50, 20), (250, 2), (400, 0), (400, 1), (400, 10)]


def largest(model, bars):
    market = barsmith.open_market(bars, start=bars.index[1000], end=bars.index[1700], spread=0, leverage=500)
    return trade(market, decisions_of(model, market)).bars["position"].abs().max()


@pytest.mark.parametrize("period", [48, 10])
def test_a_backtest_does_not_trade_larger_on_frozen_bars(period, bars):
    model = barsmith.publish(Clockwork(), bars[:1000], name="hours", sizing=SizingConfig(atr_period=period))
    ordinary = largest(model, bars)
    for count, points in FREEZES:
        assert 0 < largest(model, with_frozen(bars, 1500, count, points)) < 2.5 * ordinary, (count, points)


def test_absolute_sizes_trade_on_frozen_bars(bars):
    model = barsmith.publish(Clockwork(), bars[:1000], name="hours", sizing=SizingConfig(mode="absolute"))
    market = barsmith.open_market(
        with_frozen(bars, 1500, 400, 2), start=bars.index[1450], end=bars.index[1500]
    )
    assert trade(market, decisions_of(model, market)).bars["position"].abs().max() == 0.5


def test_training_opens_nothing_on_frozen_bars(bars):
    market = barsmith.open_market(with_frozen(bars, 1500, 100, 3), spread=0).warmed_up(256)
    env = VectorEnvironment(market, Sizing(SizingConfig()), scales_of(market, 48), market.first)
    env.reset(env.simulator.next_decision([1300, 1490]) - market.first)
    after = env.step(env.state().orders(action_for(torch.ones(2), stop_loss=1.0)), every_bar=True)
    assert (after.accounts[:, 1] > 0).tolist() == [True, False]


def test_real_bars_do_not_count_as_frozen(shared):
    for file in (shared / "data/bars").glob("*_mt5*"):
        faulty = feed.faulty(Bars.of(barsmith.read_bars(file)), 256, 256, SizingConfig())
        assert not np.any(faulty), file.name
