"""Deciding many bars at once gives the record of deciding them one by one."""

import numpy as np
import pandas as pd
import pytest

from barsmith import InputError, open_market
from barsmith.evaluation import trading
from barsmith.evaluation.trading import decisions_of, trade
from barsmith.signature import Outputs
from barsmith.sim import Simulator


def one_by_one(market, decide):
    simulator, rows = Simulator(market, log=True), []
    for bar in market.range:
        decision = decide(bar, simulator.accounts, simulator.limits)
        rows.append([*decision.orders[0], simulator.step(decision.orders, decision.support)[0]])
    return np.array(rows), simulator.deals()


def assert_same(market, decide):
    record, (rows, deals) = trade(market, decide), one_by_one(market, decide)
    np.testing.assert_array_equal(record.bars.drop(columns=["support", "wanted_lots", "position"]), rows)
    pd.testing.assert_frame_equal(record.deals, deals)
    assert len(deals) > 50


def test_a_model_trades_the_same_in_far_fewer_calls(rule, bars, monkeypatch):
    monkeypatch.setattr(trading, "BARS_A_CHUNK", 700)
    market = open_market(bars, start=bars.index[1000])
    decide, calls = decisions_of(rule, market), []
    assert_same(market, decide)
    trade(market, lambda *asked: calls.append(asked[0]) or decide(*asked))
    assert len(calls) < len(market) / 5


@pytest.mark.parametrize("seed", range(6))
def test_so_does_a_rule_that_a_cent_sends_another_way(bars, seed):
    rng = np.random.default_rng(seed)
    terms = {"account": ["hedging", "netting"][seed % 2], "daily_loss": 0.5, "min_support": 0.3}
    market = open_market(bars[: 300 + seed], **terms)
    table = rng.uniform(0, 1, (997, 7)) * [1, 0.004, 0.004, 1, 0.004, 0.004, 1]

    def decide(bar, accounts, limits):
        answered = accounts[: rng.integers(1, 20)]
        rows = table[(bar + np.arange(len(answered)) + (100 * answered.sum(axis=1)).astype(int)) % len(table)]
        return Outputs(rows[:, :6], rows[:, 6].copy(), rows[:, :1])

    assert_same(market, decide)


def test_an_order_that_is_no_number_is_refused_only_if_it_stands(bars):
    market = open_market(bars[:200])

    def rule(fails):
        def decide(bar, accounts, limits):
            orders = np.zeros((len(accounts), 6))
            orders[:, 0] = np.where(fails(bar + np.arange(len(accounts)), accounts[:, 1]), np.nan, 0.1)
            return Outputs(orders, np.ones(len(orders)), orders[:, :1])

        return decide

    assert len(trade(market, rule(lambda bar, held: (bar > 3) & (held == 0))).deals) == 2
    with pytest.raises(InputError, match="not a finite number"):
        trade(market, rule(lambda bar, held: bar == 100))
