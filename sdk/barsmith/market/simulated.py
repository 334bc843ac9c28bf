"""Simulated hourly bars whose returns follow a signal. They say nothing about real markets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from barsmith.core.arrays import Array
from barsmith.core.errors import InputError

FIRST_PRICE, VOLATILITY, TICKS, LARGEST_SIGNAL = 1.1, 0.001, 16, 100


class Past(NamedTuple):
    """What is known when a bar opens."""

    returns: Array
    """Of the closed bars, oldest first, each divided by its volatility."""
    volumes: Array
    hour: int
    """Of the bar that opens."""


Signal = Callable[[Past], float]
"""A forecast of the next return. Its values should have a standard deviation of about 1."""


class Simulation:
    """Each return is `strength` times the signal, plus noise. The signal sees the last `history` bars."""

    def __init__(
        self, signal: Signal, strength: float, times: pd.DatetimeIndex, history: int, rng: np.random.Generator
    ) -> None:
        if not -1 <= strength <= 1:
            raise InputError(f"The strength is a correlation, so it must be from -1 to 1, not {strength}.")
        count, hours = len(times), times.hour.tolist()
        self.times, self.signals = times, np.zeros(count)
        self.returns = returns = rng.normal(size=count) * np.sqrt(1 - strength**2)
        self.walks = rng.normal(size=(count, TICKS)).cumsum(axis=1) / np.sqrt(TICKS)
        self.volumes = volumes = rng.integers(500, 3000, count).astype(float)
        for bar in range(history, count):
            value = signal(Past(returns[bar - history : bar], volumes[bar - history : bar], hours[bar]))
            if not abs(value) < LARGEST_SIGNAL:
                raise InputError(
                    f"The signal is {value:.3g} at bar {bar}, but its size should be about 1. "
                    "Scale it down, or lower the strength if it follows its own past returns."
                )
            self.signals[bar] = value
            returns[bar] += strength * value

    def bars(self, volatility: Array | float = VOLATILITY, spread: float = 0.0) -> pd.DataFrame:
        """Priced like EURUSD. Inside a bar, the price is a random walk that ends at the bar's return."""
        elapsed = np.arange(1, TICKS + 1) / TICKS
        inside = (self.walks + np.outer(self.returns - self.walks[:, -1], elapsed)).T * volatility
        opens = inside[-1].cumsum() - inside[-1]
        path = FIRST_PRICE * np.exp(np.vstack([opens, opens + inside]))
        prices = {"open": path[0], "high": path.max(axis=0), "low": path.min(axis=0), "close": path[-1]}
        bars = pd.DataFrame(prices, index=self.times).round(5).assign(volume=self.volumes, spread=spread)
        bars.attrs = {"clock": "NY+7", "timeframe": "H1", "source": "simulated EURUSD", "notes": []}
        return bars


def weekday_hours(start: str, days: int) -> pd.DatetimeIndex:
    hours = pd.date_range(start, periods=24 * days, freq="h", unit="s", name="time")
    return hours[hours.day_of_week < 5]


def simulated_bars(count: int = 12_000, *, strength: float = 0.2, seed: int = 0) -> pd.DataFrame:
    """Hourly bars priced like EURUSD, in which the move of the last two bars tends to reverse.

    `strength` is the correlation between that signal and the next return; 0 gives pure noise.
    """

    def reversion(past: Past) -> float:
        return -(past.returns[0] + past.returns[1]) / 2**0.5

    times = weekday_hours("2020-01-06", days=count // 17 + 8)[:count]
    return Simulation(reversion, strength, times, 2, np.random.default_rng(seed)).bars()
