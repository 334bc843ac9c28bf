"""Users who run one backtest after another, in the hope of a promotion. The benchmark runs many more."""

import os
import tempfile
from statistics import NormalDist
from unittest import mock

import numpy as np

import barsmith
from barsmith.market.symbols import BUILT_IN
from barsmith.policy import Policy
from barsmith.registry.model import Model
from barsmith.registry.promotion import check_promotion
from barsmith.registry.publishing import register

TRAINED, TESTED = 200, 1200
FREE = BUILT_IN["EURUSD"][0].model_copy(update={"spread": 0.01, "swap_long": 0.0, "swap_short": 0.0})
"""With no costs to overcome, luck has its best chance."""
OPTIONS = [
    {},
    {},
    {"spread": 0},
    {"commission": 1},
    {"daily_loss": 0.4},
    {"max_lots": 0.03},
    {"deposit": 3000},
]


class Follower(Policy):
    """Follows the last `span` bars, which predict nothing. It is long about `long` of the time."""

    def __init__(self, span=1, long=0.5):
        super().__init__()
        self.span, self.bias = span, 0.7 * span**0.5 * NormalDist().inv_cdf(long)

    def encode(self, bars):
        return (self.bias - bars.close[:, -1 - self.span]).sign()


def market_of(seed, drift=0.0, tested=TESTED):
    """Noise. `drift` is each bar's mean return, in standard deviations."""
    bars = barsmith.simulated_bars(TRAINED + tested, strength=0, seed=seed)
    level = np.exp(1e-3 * drift * np.arange(len(bars) + 1))
    opens, closes = bars["open"] * level[:-1], bars["close"] * level[1:]
    high = np.maximum(bars["high"] * level[1:], np.maximum(opens, closes))
    low = np.minimum(bars["low"] * level[:-1], np.minimum(opens, closes))
    return bars.assign(open=opens, high=high, low=low, close=closes).round(5)


def promotable(version):
    return not check_promotion(version, force=True)["forced"]


def promotions(seeds, drift=0.0, long=0.5, tests=7, tested=TESTED):
    """How many users, each with a market and a home of their own, get a strategy with no skill promoted."""
    seen, count = barsmith.open_market(market_of(0)[:TRAINED], symbol=FREE), 0
    content = barsmith.publish(Follower(long=long), seen, name="coin", window=64).content
    for seed in seeds:
        with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, BARSMITH_HOME=home):
            model = register(Model(content), "coin", seen)
            count += gets_promoted(model, market_of(seed, drift, tested), seed, tests)
    return count


def gets_promoted(model, bars, seed, tests):
    """Tries after every test, and goes back to whatever looked best. Each habit suits some seeds."""
    rng, habit = np.random.default_rng(seed), [0, 1, 0, 2, 3][seed % 5]
    tests = 2 * tests - 2 if habit == 0 else tests  # short periods are quick, and give luck more chances
    cuts = np.linspace(TRAINED, len(bars), tests - 1).astype(int)
    best, first, stop = -np.inf, TRAINED, len(bars)
    for test in range(tests):
        if test < tests - 2:
            ranges = [
                (cuts[test], cuts[test + 1]),  # one period after another
                (TRAINED, TRAINED + int((len(bars) - TRAINED) / 1.5 ** (tests - 3 - test))),  # ever longer
                np.sort(rng.choice(cuts, 2, replace=False)),
                (TRAINED, len(bars)),  # the same bars, under other terms
            ]
            start, end = ranges[habit]
        else:
            start, end = first, stop
        options = OPTIONS[rng.integers(len(OPTIONS))] if habit >= 2 or test >= tests - 2 else {}
        result = barsmith.backtest(model, bars[:end], start=bars.index[start], **options)
        if result.verdict == "edge" and promotable(model.version):
            return True
        if (score := result.record.returns.sum() / (end - start) ** 0.5) > best:
            best, first, stop = score, start, end
    return promotable(model.version)
