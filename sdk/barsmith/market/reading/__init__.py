"""Reading bars from whatever a trader has.

files, text, frames   a source becomes a table of cells, whose roles `columns` finds
times, dates, numbers cells become checked `rows`
repairs, zones, weeks rows become a clean `history` with a known clock, and `resampling` lengthens its bars
"""

from collections.abc import Iterable, Sequence
from os import PathLike

import numpy as np
import pandas as pd

from barsmith.errors import InputError
from barsmith.market.clocks import Clock, clock
from barsmith.market.reading.dates import ORDERS
from barsmith.market.reading.files import Name, file_tables
from barsmith.market.reading.frames import frame_table
from barsmith.market.reading.history import History, assemble
from barsmith.market.reading.repairs import usual_step
from barsmith.market.reading.rows import read_rows
from barsmith.market.reading.table import PRICES, Hints
from barsmith.market.reading.times import MICROS
from barsmith.market.timeframes import timeframe_name, timeframe_seconds

Source = Name | Iterable[Name] | pd.DataFrame | np.ndarray
COLUMNS = [*PRICES, "volume", "spread"]


def read_bars(
    source: Source,
    *,
    timezone: str | None = None,
    timeframe: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    columns: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Bars from a file, several files, a wildcard, a DataFrame or the MetaTrader5 package's rates.

    The result is oldest first, indexed by opening time on the source's own clock, with the columns open, high,
    low, close, volume and spread (in points). Its `attrs` hold `clock` (None if the source does not settle
    it), `clock_from`, `timeframe`, `source`, and `notes` on what was repaired, dropped or inferred.

    timezone: the source's clock, such as NY+7, UTC or Europe/Athens. It labels the times and never moves them.
    timeframe: build bars of this length, such as H1, from finer bars or ticks.
    date_order: dmy, mdy or ymd, for dates that can be read in two ways.
    decimal: point or comma, for prices that can be read in two ways.
    columns: the columns in order, for names that are not recognised.
    """
    if isinstance(source, pd.DataFrame) and _was_read(source) and _still_clean(source, timezone, timeframe):
        return source.copy(deep=False)
    history = read_history(
        source,
        timezone=timezone,
        timeframe=timeframe,
        date_order=date_order,
        decimal=decimal,
        columns=columns,
    )
    rows = history.rows
    if rows.ticks:
        raise InputError(
            f"{rows.source} holds ticks, not bars: choose the bars to build, as in --timeframe M5."
        )
    index = pd.DatetimeIndex((rows.micros // MICROS).view("datetime64[s]"), name="time", copy=False)
    own = isinstance(
        source, pd.DataFrame | np.ndarray
    )  # never share memory with the caller, or Arrow's read-only
    values = {
        role: column.copy() if own or not column.flags.writeable else column
        for role, column in rows.values.items()
    }
    bars = pd.DataFrame(values, index, COLUMNS, copy=False)
    bars.attrs = {
        "clock": history.clock and history.clock.name,
        "clock_from": history.clock_from,
        "timeframe": timeframe_name(history.bar),
        "source": rows.source,
        "notes": rows.notes,
    }
    return bars


def read_history(
    source: Source,
    *,
    timezone: str | None = None,
    timeframe: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    columns: str | Sequence[str] | None = None,
) -> History:
    """What `read_bars` finds, with its counts of repairs. Ticks stay ticks unless a timeframe is given."""
    given = clock(timezone) if timezone else None
    length = timeframe_seconds(timeframe) if timeframe else None
    hints = Hints(
        _choice("date order", date_order, ORDERS),
        _choice("decimal mark", decimal, ("point", "comma")),
        columns.split(",") if isinstance(columns, str) else columns,
    )
    if isinstance(source, np.ndarray):
        source = pd.DataFrame(source)
    if isinstance(source, pd.DataFrame):
        return _frame_history(source, hints, given, length)
    names = (
        [source] if isinstance(source, str | PathLike) or not isinstance(source, Iterable) else list(source)
    )
    if not all(isinstance(name, str | PathLike) for name in names):
        raise InputError(
            f"Bars come from a path, several paths or a DataFrame, not from {type(source).__name__}."
        )
    return assemble([read_rows(table, hints) for table in file_tables(names, hints)], given, length)


def _frame_history(frame: pd.DataFrame, hints: Hints, given: Clock | None, length: int | None) -> History:
    """A frame that came from here keeps its name, clock and notes, however it was cut or changed."""
    known = frame.attrs if _was_read(frame) else {}
    rows = read_rows(
        frame_table(known.get("source", "The DataFrame"), frame, Hints() if known else hints),
        Hints() if known else hints,
    )
    if known.get("clock_from") == "stated":
        rows.zone = known["clock"]
    inherited = clock(known["clock"]) if known.get("clock") and not given else None
    history = assemble([rows], given or inherited, length)
    if inherited:
        history.clock_from = known.get("clock_from")
    earlier = [note for note in known.get("notes", []) if inherited or not note.startswith("The clock")]
    rows.notes = list(dict.fromkeys(earlier + rows.notes))
    return history


def _was_read(frame: pd.DataFrame) -> bool:
    naive = isinstance(frame.index, pd.DatetimeIndex) and frame.index.tz is None
    return naive and frame.attrs.keys() >= {"clock", "timeframe", "source", "notes"}


def _still_clean(bars: pd.DataFrame, timezone: str | None, timeframe: str | None) -> bool:
    if timezone and clock(timezone).name != bars.attrs["clock"]:
        return False
    bar = timeframe_seconds(bars.attrs["timeframe"])
    if bars.empty or (timeframe and timeframe_seconds(timeframe) != bar):
        return False
    if list(bars.columns) != COLUMNS or (bars.dtypes != np.float64).any():
        return False
    if bars.index.dtype != "datetime64[s]" or bars.index.name != "time" or bars.index.hasnans:
        return False
    times = bars.index.to_numpy().view(np.int64)
    opens, highs, lows, closes, volume, spread = (bars[name].to_numpy() for name in COLUMNS)
    inside = (lows > 0) & (lows <= opens) & (lows <= closes) & (opens <= highs) & (closes <= highs)
    finite = all(column.min() >= 0 and column.max() < np.inf for column in (highs, volume, spread))
    spaced = (times[1:] > times[:-1]).all() and (len(times) < 5 or usual_step(times) == bar)
    return bool(inside.all() and finite and spaced)


def _choice(what: str, value: str | None, choices: Sequence[str]) -> str | None:
    if value is not None and value.lower() not in choices:
        raise InputError(f"Unknown {what} {value!r}: use {' or '.join(choices)}.")
    return value and value.lower()
