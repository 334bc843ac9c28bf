"""Reading bars."""

from os import PathLike

import pandas as pd


def read_bars(source: str | PathLike[str] | pd.DataFrame, *, timezone: str | None = None) -> pd.DataFrame:
    """Oldest first, indexed by opening time on the file's own clock."""
    if isinstance(source, pd.DataFrame):
        return source
    table = pd.read_csv(source, sep="\t")
    times = pd.to_datetime(table["<DATE>"] + " " + table["<TIME>"], format="%Y.%m.%d %H:%M:%S")
    names = {"<OPEN>": "open", "<HIGH>": "high", "<LOW>": "low", "<CLOSE>": "close"}
    names |= {"<TICKVOL>": "volume", "<SPREAD>": "spread"}
    bars = table[list(names)].rename(columns=names).astype(float)
    bars.index = pd.DatetimeIndex(times, name="time").as_unit("s")
    bars.attrs = {"clock": timezone or "NY+7", "timeframe": "H1", "source": str(source), "notes": []}
    return bars
