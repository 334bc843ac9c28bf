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


def market_of(rows, start="2024-01-09 10:00", symbol="EURUSD", **terms):
    return open_market(frame_of(rows, start), symbol=symbol, **FREE | terms)
