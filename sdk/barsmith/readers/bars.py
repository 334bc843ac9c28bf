"""Reading bars from whatever a trader has."""

from collections.abc import Iterable, Mapping
from io import IOBase
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from barsmith.core.errors import InputError
from barsmith.market.clocks import clock
from barsmith.market.timeframes import timeframe_seconds
from barsmith.readers.files import Name, file_tables
from barsmith.readers.frames import frame_table
from barsmith.readers.options import ReadOptions
from barsmith.readers.pipeline import AssembledBars, assemble
from barsmith.readers.result import is_ready, read_again, to_frame, was_read
from barsmith.readers.rows import read_rows

BarSource = Name | Iterable[Name] | pd.DataFrame | np.ndarray


def read_bars(source: BarSource, **options: Any) -> pd.DataFrame:
    """Bars from a file, several files, a wildcard, a DataFrame or the MetaTrader5 package's rates.

    The result is oldest first, indexed by opening time on the source's own clock, with the columns open,
    high, low, close, volume and spread (in points). Its `attrs` hold `clock` (None if the source does not
    settle it), `clock_from`, `timeframe`, `source`, `notes` on what was repaired, dropped or inferred, and
    `doubts` about what could not be repaired. Prices up to `adjusted_until` are adjusted for
    dividends and splits.

    `options` are the fields of `ReadOptions`: timezone, timeframe, date_order, decimal, columns and stamped.
    """
    reading = ReadOptions.parse(options)
    if isinstance(source, pd.DataFrame) and was_read(source) and is_ready(source, reading):
        return source.copy(deep=False)
    return to_frame(assemble_bars(source, reading))


def assemble_bars(source: BarSource, options: ReadOptions) -> AssembledBars:
    """What `read_bars` finds, with its counts of repairs. Ticks stay ticks unless a timeframe is given."""
    given = clock(options.timezone) if options.timezone else None
    length = timeframe_seconds(options.timeframe) if options.timeframe else None
    if isinstance(source, pd.DataFrame) and was_read(source):
        return read_again(source, given, length)
    if isinstance(source, pd.DataFrame) or (isinstance(source, np.ndarray) and source.ndim in (1, 2)):
        tables = iter([frame_table("The DataFrame", pd.DataFrame(source), options)])
    else:
        tables = file_tables(_names(source), options)
    return assemble(
        [read_rows(table, options) for table in tables], given, length, options.stamped == "close"
    )


def _names(source: object) -> list[Name]:
    names: list[Any] = [source]
    if isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping | IOBase):
        names = list(source)
    if not all(isinstance(name, str | PathLike) for name in names):
        raise InputError(f"Bars come from a path, several paths or a DataFrame, not {type(source).__name__}.")
    return names
