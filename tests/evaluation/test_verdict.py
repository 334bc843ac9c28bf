from dataclasses import replace

import numpy as np
import pytest

from barsmith import backtest, open_market, publish, read_bars, simulated_bars
from barsmith.evaluation.figures import figures_of
from barsmith.evaluation.random_traders import retimed
from barsmith.evaluation.verdict import beaten, judge
from barsmith.policy import Policy
from barsmith.registry.deflated_sharpe import Moments
from tests.evaluation.rules import coin_flips, follow

FREE = {"spread": 0, "swap": 0}


@pytest.fixture(scope="module")
def market(bars):
    return open_market(bars)


def with_drift(drift):
    """Noise, with `drift[bar]` added to each bar's log return."""
    bars = simulated_bars(len(drift), strength=0, seed=5)
    level = np.exp(drift.cumsum())
    bars["open"] *= level / np.exp(drift)
    bars["close"] *= level
    bars["high"], bars["low"] = bars[["open", "close"]].max(axis=1), bars[["open", "close"]].min(axis=1)
    return open_market(bars, **FREE)


def fading(market):
    closes = market.bars.values[:, 3]
    return np.r_[np.zeros(3), np.sign(closes[:-3] - closes[2:-1])]


def test_a_planted_edge_earns_the_verdict_unless_too_many_were_tried():
    market = open_market(simulated_bars(3000, strength=0.09, seed=1), **FREE)
    baselines = follow(market, 0.1 * fading(market))
    assert judge(baselines, 1).verdict == "edge"
    ruling = judge(baselines, 5000)
    assert ruling.verdict == "unproven" and "one of 5000 trials" in ruling.reason


def test_an_edge_by_the_clock_is_not_handed_to_the_random_traders():
    by_hour = np.sin(2 * np.pi * (np.arange(3000) - 4.5) / 24)
    baselines = follow(with_drift(2e-4 * by_hour), 0.1 * np.sign(by_hour))
    assert beaten(baselines) > 0.99
    assert judge(baselines, 1).verdict == "edge"


def test_riding_a_rising_market_is_no_edge():
    baselines = follow(with_drift(np.full(3000, 1.2e-4)), 0.1 * coin_flips(3000, seed=0, long=0.85))
    assert Moments.of(baselines.record.returns).deflated(1) > 0.99
    ruling = judge(baselines, 1)
    assert ruling.verdict == "unproven" and "random traders" in ruling.reason


def test_random_traders_match_turnover_and_direction(market):
    lots = 0.1 * coin_flips(3000, seed=1, long=0.7) * (coin_flips(3000, seed=2, spell=7) > 0)
    baselines = follow(market, lots)
    theirs = lots[next(retimed(baselines.sides, 50, 50))]
    assert baselines.random.turnover == pytest.approx(1, abs=0.01)
    for side in (theirs > 0, lots > 0), (theirs < 0, lots < 0):
        assert side[0].mean(axis=1) == pytest.approx(side[1].mean(), abs=0.015)
    assert abs(np.mean([np.corrcoef(lots, row)[0, 1] for row in theirs])) < 0.02


@pytest.mark.parametrize(
    ("lots", "verdict", "words"),
    [
        (np.zeros(3000), "collapsed", "never wanted a position"),
        (np.full(3000, 0.1), "collapsed", "long on 100%"),
        (np.r_[np.zeros(30), np.full(2970, -0.1)], "collapsed", "short on 99%"),
        (0.1 * coin_flips(3000, seed=0, spell=200), "too_few_trades", "of the 30 trades"),
        (
            coin_flips(3000, 0, spell=200) * (0.2 + 0.1 * coin_flips(3000, 1)),
            "too_few_trades",
            "separate bets",
        ),
        (0.1 * coin_flips(3000, seed=0, spell=1), "unproven", "It lost"),
    ],
)
def test_each_verdict_says_why(market, lots, verdict, words):
    ruling = judge(follow(market, lots), 1)
    assert ruling.verdict == verdict and words in ruling.reason


@pytest.mark.parametrize("currency", ["USD", "EUR"])
def test_costs_scale_in_proportion(bars, currency):
    terms = {"commission": 7, "slippage": 2, "min_support": 0.5, "daily_loss": 100, "currency": currency}
    market = open_market(bars, start=bars.index[500], **terms)
    baselines = follow(market, 0.1 * coin_flips(2500, seed=0), support=coin_flips(2500, seed=1, spell=3) > 0)
    free, usual, double = (baselines.at_costs(scale) for scale in (0, 1, 2))
    assert usual == pytest.approx(baselines.record.equity)
    assert free[-1] > usual[-1]
    a_cent_a_deal = 0.01 * len(baselines.record.deals)
    assert free[-1] - usual[-1] == pytest.approx(usual[-1] - double[-1], abs=a_cent_a_deal)


@pytest.mark.parametrize("deposit", [200, 1e6])
def test_buy_and_hold_earns_the_markets_move(bars, deposit):
    market = replace(open_market(bars, deposit=deposit, max_lots=0.5), cost_scale=0)
    move = bars["close"].iloc[-1] / bars["open"].iloc[2] - 1  # the first two bars open in the rollover
    assert follow(market, np.zeros(3000)).buy_and_hold[-1] / deposit - 1 == pytest.approx(move, abs=2e-4)


def test_a_ruined_account_has_finite_figures(bars):
    crashed = bars.copy()
    crashed.iloc[1010:, :4] *= 0.8
    lots = 0.1 * coin_flips(3000, seed=0)
    lots[1005:1012] = 3
    baselines = follow(open_market(crashed, daily_loss=100), lots)
    figures = figures_of(baselines.record)
    assert baselines.record.equity[-1] < 0 and figures["max_drawdown_percent"] > 100
    assert all(value is None or np.isfinite(value) for value in figures.values())
    assert figures["sharpe"] < 0 and np.isfinite(baselines.random.sharpes).all()
    assert judge(baselines, 1).reason == "It lost the whole deposit."


class MostlyLong(Policy):
    def __init__(self, phase):
        super().__init__()
        self.phase = phase

    def encode(self, bars):
        return ((bars.times[:, -1] // 86400 + self.phase) % 30 < 28).float()


def share_beaten(bars, split):
    models = (
        publish(MostlyLong(phase), bars, name="long", end=split, window=64) for phase in range(0, 30, 4)
    )
    results = [backtest(model, bars, start=split) for model in models]
    assert {each.verdict for each in results} == {"unproven"}
    return np.mean([each.figures["random_traders_beaten_percent"] for each in results])


def test_sizing_by_the_atr_is_not_taken_for_skill():
    bars, prices = simulated_bars(4000, strength=0, seed=3), ["open", "high", "low", "close"]
    relative = np.log(bars[prices].div(bars["open"], axis=0))
    wild = np.where(np.arange(4000) // 400 % 2, 3, 0.5)
    moves = (relative["close"] + 1e-4) * wild
    opens = 1.1 * np.exp(moves.cumsum() - moves)
    bars[prices] = np.exp(relative.mul(wild, axis=0)).mul(opens, axis=0)
    bars["close"] = opens * np.exp(moves)
    bars["high"] = bars[prices].max(axis=1)
    assert 25 < share_beaten(bars.round(5), bars.index[200]) < 75


def test_holding_gold_beats_about_half_of_the_random_traders(shared):
    assert (
        25 < share_beaten(read_bars(shared / "data/bars/XAUUSD_H1_2015_2025_mt5.csv.gz"), "2023-10-01") < 75
    )
