"""Markets with a known edge, to measure how much of that edge a trainer finds."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from barsmith.core.arrays import Array
from barsmith.core.errors import InputError
from barsmith.market.bars import Bars
from barsmith.market.market import Market
from barsmith.market.simulated import VOLATILITY, Past, Signal, Simulation, weekday_hours
from barsmith.market.symbols import find_symbol
from barsmith.market.terms import Terms

HISTORY, TEST_YEAR, SPREAD = 256, 2019, 6.0
REGIME_SIZE, REGIME_HALF_LIFE = 0.25, 200  # the standard deviation of log volatility; bars
LARGEST_MOVE = np.log(4)


def _decay(half_life: int, count: int) -> Array:
    """Weights, oldest first, whose sum over white noise has a standard deviation of 1."""
    weights = np.exp2(np.arange(-count, 0) / half_life)
    return weights / np.sqrt(weights @ weights)


def _channel(past: Past) -> float:
    """From 1.5 at the lowest close of the last day to -1.5 at the highest."""
    closes = past.returns[-24:].cumsum()
    low, high = closes.min(), closes.max()
    return 1.5 * (high + low - 2 * closes[-1]) / (high - low)


def _streak(past: Past) -> float:
    """Against five bars in one direction, which happens once in 16 bars."""
    return {0: 4.0, 5: -4.0}.get(int((past.returns[-5:] > 0).sum()), 0.0)


TREND = _decay(60, HISTORY)
KINDS: dict[str, Signal] = {
    "noise": lambda past: 0.0,
    "drift": lambda past: 1.0,
    "reversion": lambda past: -0.5 * past.returns[-4:].sum(),
    "session": lambda past: 2**0.5 * np.cos((past.hour - 11) * np.pi / 12),
    "momentum": lambda past: float(TREND @ past.returns),
    "channel": _channel,
    "streak": _streak,
    "by-volume": lambda past: past.returns[-1] * (1 if past.volumes[-1] >= 1750 else -1),  # the median volume
    "xor": lambda past: np.sign(past.returns[-1] * past.returns[-3]),
}
WEAK = {"momentum": 0.03, "channel": 0.045, "session": 0.03, "streak": 0.045}
"""Strengths at which the reference rule has a Sharpe ratio of about 1.5 to 3."""


class Tested(Protocol):
    """The part of a backtest's result that capture needs."""

    @property
    def bars(self) -> pd.DataFrame: ...
    @property
    def figures(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class PlantedMarket:
    bars: pd.DataFrame
    signals: Array
    """The signal's value when each bar opened."""

    def period(self, start: str | None = None, end: str | None = None) -> Market:
        """The bars between two dates, as EURUSD whose only cost is the spread."""
        terms = Terms.parse({"start": start, "end": end, "spread": SPREAD, "commission": 0, "swap": 0})
        bars = Bars.of(self.bars)
        first = bars.position(terms.start) if terms.start else 0
        stop = bars.position(terms.end) if terms.end else len(bars)
        return Market(bars[:stop], first, find_symbol("EURUSD"), terms)

    @cached_property
    def training(self) -> Market:
        return self.period(end=f"{TEST_YEAR}-01-01")

    @cached_property
    def test(self) -> Market:
        return self.period(start=f"{TEST_YEAR}-01-01")

    @cached_property
    def reference_sharpe(self) -> float:
        """On the test years, of a rule that holds one unit in the signal's direction and pays the spread."""
        bars, side = self.bars.iloc[self.test.first :], np.sign(self.signals[self.test.first :])
        costs = abs(np.diff(side, prepend=0)) / 2 * SPREAD * self.test.symbol.point
        profits = side * (bars["close"] - bars["open"]).to_numpy() - costs
        return float(self.test.bars_a_year**0.5 * profits.mean() / profits.std()) if side.any() else 0.0

    def capture(self, result: Tested) -> float:
        """The Sharpe ratio of a backtest on `test`, divided by the reference rule's."""
        return capture([self], [result])


def capture(markets: Iterable[PlantedMarket], results: Iterable[Tested]) -> float:
    """The sum of the backtests' Sharpe ratios divided by the sum of the rule's. Staying flat counts as 0."""
    found = possible = 0.0
    for market, result in zip(markets, results, strict=True):
        if not np.array_equal(result.bars.index, market.bars.index[market.test.first :]):
            raise InputError("Capture needs a backtest of all the test years: backtest(model, market.test).")
        found, possible = found + result.figures["sharpe"], possible + market.reference_sharpe
    if possible <= 0:
        raise InputError("There is no edge to capture: the reference rule earns nothing after costs.")
    return found / possible


def planted_market(kind: str | Signal, strength: float, *, seed: int = 0, years: int = 4) -> PlantedMarket:
    """Hourly bars with calm and volatile periods: `years` for training, and as many for the test.

    `kind` is a name in `KINDS`, or your own function of the last 256 bars. `strength` is the correlation
    between that signal and the next return.
    """
    signal = KINDS.get(kind) if isinstance(kind, str) else kind
    if signal is None:
        raise InputError(f"Unknown kind {kind!r}: choose from {', '.join(KINDS)}, or pass a function.")
    if not 1 <= years <= 40:
        raise InputError(f"A planted market has 1 to 40 years for training, not {years}.")
    rng, times = np.random.default_rng(seed), weekday_hours(f"{TEST_YEAR - years}", days=2 * 366 * years)
    simulation = Simulation(signal, strength, times[times.year < TEST_YEAR + years], HISTORY, rng)
    weights = _decay(REGIME_HALF_LIFE, 10 * REGIME_HALF_LIFE)
    regimes = np.correlate(rng.normal(size=len(simulation.times) + len(weights) - 1), weights)
    volatility = VOLATILITY * np.exp(REGIME_SIZE * regimes)
    # Years of drift would lead to prices that cannot be EURUSD's, so such a market gets smaller bars.
    volatility *= min(1, LARGEST_MOVE / abs(np.cumsum(volatility * simulation.returns)).max())
    return PlantedMarket(simulation.bars(volatility, SPREAD), simulation.signals)
