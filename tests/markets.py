"""Tiny hand-made markets."""

import numpy as np
import pandas as pd

from barsmith import open_market

FREE = {"spread": 0, "commission": 0, "swap": 0}


def frame_of(rows, start="2024-01-09 10:00", clock="NY+7", freq="h", timeframe="H1"):
    """`rows` are (open, high, low, close), or one price for a bar that does not move."""
    rows = [[row] * 4 if np.isscalar(row) else row for row in rows]
    times = pd.date_range(start, periods=len(rows), freq=freq, unit="s", name="time")
    frame = pd.DataFrame(rows, times, ["open", "high", "low", "close"], dtype=float).assign(
        volume=1.0, spread=0.0
    )
    frame.attrs = {"clock": clock, "timeframe": timeframe, "source": "made up", "notes": []}
    return frame


def with_frozen(bars, stop, count, points=0):
    """`bars`, in which the `count` bars before number `stop` move by no more than `points`."""
    bars, prices = bars.copy(), ["open", "high", "low", "close"]
    moves = np.random.default_rng(0).integers(0, points + 1, count) * 1e-5
    level = bars["open"].iloc[stop]
    still = level + moves[:, None] * [0, 1, 0, 1]
    bars.loc[bars.index[stop - count : stop], prices] = still.round(5)
    earlier = bars.index[: stop - count]
    bars.loc[earlier, prices] = (bars.loc[earlier, prices] + level - bars.loc[earlier[-1], "close"]).round(5)
    return bars


def market_of(rows, start="2024-01-09 10:00", symbol="EURUSD", **terms):
    return open_market(frame_of(rows, start), symbol=symbol, **FREE | terms)
