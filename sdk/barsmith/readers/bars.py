"""Reading bars from whatever a trader has."""

from collections.abc import Iterable, Mapping
from io import IOBase
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from barsmith.core.errors import InputError
from barsmith.market.clocks import Clock, clock, iso
from barsmith.market.timeframes import timeframe_name, timeframe_seconds
from barsmith.market.weeks import Weeks
from barsmith.readers.files import Name, file_tables, frame_table
from barsmith.readers.options import ReadOptions
from barsmith.readers.pipeline import AssembledBars, assemble
from barsmith.readers.repairs import usual_step
from barsmith.readers.rows import read_rows
from barsmith.readers.table import OHLC
from barsmith.readers.zones import is_ruled_out

COLUMNS = [*OHLC, "volume", "spread"]
ABOUT_THE_CLOCK = "The clock"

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
    parts = [read_rows(table, options) for table in tables]
    return assemble(parts, given, length, at_close=options.stamped == "close")


def _names(source: object) -> list[Name]:
    names: list[Any] = [source]
    if isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping | IOBase):
        names = list(source)
    if not all(isinstance(name, str | PathLike) for name in names):
        raise InputError(f"Bars come from a path, several paths or a DataFrame, not {type(source).__name__}.")
    return names


def to_frame(assembled: AssembledBars) -> pd.DataFrame:
    rows = assembled.rows
    if rows.ticks:
        raise InputError(f"{rows.source} holds ticks: choose the bars to build, as in --timeframe M5.")
    index = pd.DatetimeIndex(rows.seconds.view("datetime64[s]"), name="time", copy=False)
    # Read-only columns are copied, since their memory belongs to Arrow or to the caller.
    columns = {name: np.require(rows.values[name], requirements="W") for name in COLUMNS}
    bars = pd.DataFrame(columns, index, copy=False)
    bars.attrs = {
        "clock": assembled.clock.name if assembled.clock else None,
        "clock_from": assembled.clock_from,
        "timeframe": timeframe_name(assembled.bar),
        "source": rows.source,
        "adjusted_until": None if assembled.adjusted_until is None else iso(assembled.adjusted_until),
        "notes": rows.notes,
        "doubts": rows.doubts,
    }
    return bars


def was_read(frame: pd.DataFrame) -> bool:
    naive = isinstance(frame.index, pd.DatetimeIndex) and frame.index.tz is None
    return naive and frame.attrs.keys() >= {"clock", "timeframe", "source", "notes"}


def is_ready(bars: pd.DataFrame, options: ReadOptions) -> bool:
    """Whether a frame that was read before is still clean, and is what is asked for."""
    bar = timeframe_seconds(bars.attrs["timeframe"])
    if options.timezone and clock(options.timezone).name != bars.attrs["clock"]:
        return False
    if options.timeframe and timeframe_seconds(options.timeframe) != bar:
        return False
    if bars.empty or list(bars.columns) != COLUMNS or (bars.dtypes != np.float64).any():
        return False
    if bars.index.dtype != "datetime64[s]" or bars.index.name != "time" or bars.index.hasnans:
        return False
    times = bars.index.to_numpy().view(np.int64)
    opens, highs, lows, closes, volume, spread = (bars[name].to_numpy() for name in COLUMNS)
    inside = (lows > 0) & (lows <= opens) & (lows <= closes) & (opens <= highs) & (closes <= highs)
    finite = all(column.min() >= 0 and column.max() < np.inf for column in (highs, volume, spread))
    spaced = (times[1:] > times[:-1]).all() and (len(times) < 3 or usual_step(times) == bar)
    return bool(inside.all() and finite and spaced) and _clock_is_checked(bars.attrs, Weeks.of(times, bar))


def _clock_is_checked(known: dict[Any, Any], weeks: Weeks) -> bool:
    """A program may have moved the index, or changed the clock in `attrs`."""
    if not known["clock"] or any(doubt.startswith(ABOUT_THE_CLOCK) for doubt in known.get("doubts", ())):
        return True
    return not is_ruled_out(weeks, clock(known["clock"]), known.get("clock_from"))


def read_again(bars: pd.DataFrame, given: Clock | None, length: int | None) -> AssembledBars:
    """A frame that was read before keeps its name, clock and notes, however it was cut or changed."""
    known = bars.attrs
    rows = read_rows(frame_table(known["source"], bars, ReadOptions()), ReadOptions())
    rows.lists_actions |= "doubts" in known  # it has already been checked for splits
    stated = known.get("clock_from") == "stated"
    rows.zone = known["clock"] if stated else None
    inherited = clock(known["clock"]) if known["clock"] and not (given or stated) else None
    assembled = assemble([rows], given or inherited, length)
    if inherited:
        assembled.clock_from = known.get("clock_from")
    if until := known.get("adjusted_until"):
        assembled.adjusted_until = int(pd.Timestamp(until).timestamp())
    for lines, earlier in ((rows.notes, known["notes"]), (rows.doubts, known.get("doubts", ()))):
        kept = [line for line in earlier if not (given and line.startswith(ABOUT_THE_CLOCK))]
        lines[:] = dict.fromkeys(kept + lines)
    return assembled
