"""Reading bars from whatever a trader has.

1. `files`, `text`, `lines` and `frames` make a `table`; `head`, `columns` and `names` find what is where.
2. `times`, `dates` and `numbers` turn the cells into checked `rows`.
3. `history` takes them through `adjusting`, `joining` (with `rebasing`), `repairs`, the clock (`zones`) and
   `resampling`.
4. `result` makes the DataFrame, and `summary` the report.
"""

from collections.abc import Iterable, Mapping, Sequence
from io import IOBase
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from barsmith.errors import InputError
from barsmith.market.clocks import clock
from barsmith.market.reading.dates import ORDERS
from barsmith.market.reading.files import Name, file_tables
from barsmith.market.reading.frames import frame_table
from barsmith.market.reading.history import History, assemble
from barsmith.market.reading.result import is_ready, read_again, to_frame, was_read
from barsmith.market.reading.rows import read_rows
from barsmith.market.reading.table import Hints
from barsmith.market.timeframes import timeframe_seconds

Source = Name | Iterable[Name] | pd.DataFrame | np.ndarray


def read_bars(
    source: Source,
    *,
    timezone: str | None = None,
    timeframe: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    columns: str | Sequence[str] | None = None,
    stamped: str | None = None,
) -> pd.DataFrame:
    """Bars from a file, several files, a wildcard, a DataFrame or the MetaTrader5 package's rates.

    The result is oldest first, indexed by opening time on the source's own clock, with the columns open,
    high, low, close, volume and spread (in points). Its `attrs` hold `clock` (None if the source does not
    settle it), `clock_from`, `timeframe`, `source`, `notes` on what was repaired, dropped or inferred, and
    `doubts` about what could not be mended. Dividends and splits have scaled the prices
    up to `adjusted_until`.

    timezone: the source's clock, such as NY+7, UTC or Europe/Athens. It labels times and never moves them.
    timeframe: build bars of this length, such as H1, from finer bars or ticks.
    date_order: dmy, mdy or ymd, for dates that can be read in two ways.
    decimal: point or comma, for prices that can be read in two ways.
    columns: the columns in order, for names that are not recognised.
    stamped: close, for a source that gives each bar the time at which it ends.
    """
    if isinstance(source, pd.DataFrame) and was_read(source) and is_ready(source, timezone, timeframe):
        return source.copy(deep=False)
    return to_frame(read_history(source, timezone, timeframe, date_order, decimal, columns, stamped))


def read_history(
    source: Source,
    timezone: str | None = None,
    timeframe: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    columns: str | Sequence[str] | None = None,
    stamped: str | None = None,
) -> History:
    """What `read_bars` finds, with its counts of repairs. Ticks stay ticks unless a timeframe is given."""
    given = clock(timezone) if timezone else None
    length = timeframe_seconds(timeframe) if timeframe else None
    hints = Hints(
        _choice("date order", date_order, ORDERS),
        _choice("decimal mark", decimal, ("point", "comma")),
        columns.split(",") if isinstance(columns, str) else columns,
    )
    at_close = _choice("stamp", stamped, ("open", "close")) == "close"
    if isinstance(source, pd.DataFrame) and was_read(source):
        return read_again(source, given, length)
    if isinstance(source, pd.DataFrame) or (isinstance(source, np.ndarray) and source.ndim in (1, 2)):
        tables = iter([frame_table("The DataFrame", pd.DataFrame(source), hints)])
    else:
        tables = file_tables(_names(source), hints)
    return assemble([read_rows(table, hints) for table in tables], given, length, at_close)


def _names(source: object) -> list[Name]:
    names: list[Any] = [source]
    if isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping | IOBase):
        names = list(source)
    if not all(isinstance(name, str | PathLike) for name in names):
        raise InputError(f"Bars come from a path, several paths or a DataFrame, not {type(source).__name__}.")
    return names


def _choice(what: str, value: str | None, choices: Sequence[str]) -> str | None:
    if value is not None and value.lower() not in choices:
        raise InputError(f"Unknown {what} {value!r}: use {' or '.join(choices)}.")
    return value and value.lower()
