"""A made-up market with a planted edge, for the demo and for tests. It says nothing about real markets."""

import numpy as np
import pandas as pd


def simulated_bars(count: int = 12_000, *, strength: float = 0.2, seed: int = 0) -> pd.DataFrame:
    """Hourly bars priced like EURUSD, in which a move tends to be undone over the next two bars.

    `strength` is the correlation between that pull and the next return; 0 gives pure noise.
    """
    rng = np.random.default_rng(seed)
    hours = pd.date_range("2020-01-06", periods=count * 7 // 5 + 168, freq="h", unit="s", name="time")
    times = hours[hours.day_of_week < 5][:count]
    moves = rng.normal(size=count) * np.sqrt(1 - strength**2)
    for bar in range(2, count):
        moves[bar] -= strength * (moves[bar - 1] + moves[bar - 2]) / np.sqrt(2)
    volatility, steps = 0.001, 16
    wander = rng.normal(size=(count, steps)).cumsum(axis=1) / np.sqrt(steps)
    share = np.arange(1, steps + 1) / steps
    inside = wander + share * (moves - wander[:, -1])[:, None]
    opens = moves.cumsum() - moves
    path = 1.1 * np.exp(volatility * np.column_stack([opens, opens[:, None] + inside]))
    prices = {"open": path[:, 0], "high": path.max(axis=1), "low": path.min(axis=1), "close": path[:, -1]}
    bars = pd.DataFrame(prices, index=times).round(5)
    bars = bars.assign(volume=rng.integers(500, 3000, count).astype(float), spread=0.0)
    bars.attrs = {"clock": "NY+7", "timeframe": "H1", "source": "simulated EURUSD", "notes": []}
    return bars
