"""Small simulated markets, and ways to write them."""

import numpy as np
import pandas as pd
import pytest

from barsmith import read_bars
from barsmith.core.errors import InputError

PRICES = ["open", "high", "low", "close"]


def market(start="2024-01-08", periods=300, freq="h", price=1.1, digits=5, times=None):
    """Weekday bars of a random walk, as `read_bars` should return them."""
    if times is None:
        times = pd.date_range(start, periods=2 * periods + 7, freq=freq)
        times = times[times.day_of_week < 5][:periods]
    rng = np.random.default_rng(0)
    path = price * np.exp(rng.normal(0, 1e-3, len(times) + 1).cumsum())
    opens, closes, wicks = path[:-1], path[1:], price * rng.uniform(0, 1e-3, (2, len(times)))
    columns = {
        "open": opens,
        "high": np.maximum(opens, closes) + wicks[0],
        "low": np.minimum(opens, closes) - wicks[1],
        "close": closes,
        "volume": rng.integers(1, 9000, len(times)),
        "spread": rng.integers(0, 20, len(times)),
    }
    return pd.DataFrame(
        columns, pd.DatetimeIndex(times, name="time", freq=None).as_unit("s"), dtype=float
    ).round(digits)


def export_lines(bars):
    """The lines of a MetaTrader 5 export."""
    lines = ["<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>"]
    for time, *prices, volume, spread in bars.itertuples():
        cells = [
            f"{time:%Y.%m.%d\t%H:%M:%S}",
            *(f"{price:.5f}" for price in prices),
            f"{volume:.0f}\t0\t{spread:.0f}",
        ]
        lines.append("\t".join(cells))
    return lines


def assert_same(found, expected, columns=slice(None)):
    pd.testing.assert_frame_equal(
        found.loc[:, columns], expected.loc[:, columns], check_freq=False, rtol=1e-12
    )


def refusal(source, **options):
    with pytest.raises(InputError) as caught:
        read_bars(source, **options)
    return str(caught.value)
