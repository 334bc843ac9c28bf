"""Reading bars from whatever a trader has."""

from collections.abc import Iterable, Mapping, Sequence
from io import IOBase
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from barsmith.core.errors import InputError
from barsmith.market.clocks import clock
from barsmith.market.timeframes import timeframe_seconds
from barsmith.readers.assembling import AssembledBars, assemble
from barsmith.readers.dates import ORDERS
from barsmith.readers.files import Name, file_tables
from barsmith.readers.frames import frame_table
from barsmith.readers.result import is_ready, read_again, to_frame, was_read
from barsmith.readers.rows import read_rows
from barsmith.readers.table import Hints

BarSource = Name | Iterable[Name] | pd.DataFrame | np.ndarray


def read_bars(
    source: BarSource,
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
    return to_frame(assemble_bars(source, timezone, timeframe, date_order, decimal, columns, stamped))


def assemble_bars(
    source: BarSource,
    timezone: str | None = None,
    timeframe: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    columns: str | Sequence[str] | None = None,
    stamped: str | None = None,
) -> AssembledBars:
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
