"""Repairs of common faults in bar files. Each repair leaves a note."""

import numpy as np

from barsmith.core.errors import InputError
from barsmith.core.formatting import counted
from barsmith.market.clocks import Times, iso
from barsmith.market.timeframes import DAY, HOUR, UNITS, timeframe_name
from barsmith.readers.columns import ADVICE
from barsmith.readers.rows import ParsedRows
from barsmith.readers.table import MICROS, OHLC, sample_rows

LONG_RUN = 100


def drop_duplicates(rows: ParsedRows) -> int:
    """Keeps the last of rows with the same time: an earlier one may have been saved before its bar closed."""
    repeats = np.flatnonzero(rows.micros[1:] == rows.micros[:-1])
    if not repeats.size:
        return 0
    differ = np.any([rows.values[role][repeats] != rows.values[role][repeats + 1] for role in OHLC], axis=0)
    opens = rows.values["open"]
    unrelated = np.abs(np.log(opens[repeats] / opens[repeats + 1])) > 0.1
    clashes = repeats[differ]
    if len(clashes) > max(3, 0.05 * len(rows.micros)) or np.count_nonzero(unrelated) > 3:
        raise InputError(
            f"{rows.source} has {counted(len(clashes), 'repeated time')} with different prices, the first at "
            f"{_time(rows, clashes[0])}: it mixes symbols or feeds, or has lost its times of day."
        )
    detail = f"; {len(clashes):,} had other prices, and the later row was kept" if clashes.size else ""
    dropped = counted(len(repeats), "duplicate row")
    rows.notes.append(f"Dropped {dropped}, the first at {_time(rows, repeats[0])}{detail}.")
    rows.keep(np.r_[rows.micros[1:] != rows.micros[:-1], True])
    return len(repeats)


def drop_coarse_start(rows: ParsedRows) -> int:
    """Where its history has no finer bars, MetaTrader starts an export with daily or hourly ones."""
    dropped = 0
    for length, name, least in ((DAY, "daily", 2), (HOUR, "hourly", 24)):
        if len(rows.micros) < least + 10 or np.diff(rows.micros[: least + 1]).min() < length * MICROS:
            continue
        count = int((np.diff(rows.micros) < length * MICROS).argmax())
        coarse, rest = np.split(rows.seconds, [count])
        if count and not (coarse % length).any() and len(rest) > 10 and usual_step(rest) < length:
            bars = counted(count, f"{name} bar")
            rows.notes.append(f"Dropped {bars} before {_time(rows, count)}, where finer bars begin.")
            rows.keep(slice(count, None))
            dropped += count
    return dropped


def widen_ranges(rows: ParsedRows) -> int:
    opens, highs, lows, closes = (rows.values[role] for role in OHLC)
    outside = np.flatnonzero((opens > highs) | (closes > highs) | (opens < lows) | (closes < lows))
    if not outside.size:
        return 0
    if len(outside) > max(3, len(opens) / 2):
        raise InputError(f"In {rows.source} most bars open or close outside their high and low: {ADVICE}.")
    prices = np.stack([rows.values[role][outside] for role in OHLC])
    if (wild := (prices.max(0) > 2 * highs[outside]) | (prices.min(0) < lows[outside] / 2)).any():
        row = outside[wild.argmax()]
        shown = ", ".join(f"{role} {rows.values[role][row]:g}" for role in OHLC)
        raise InputError(f"{rows.source} has a mistyped price in the bar of {_time(rows, row)}: {shown}.")
    for role, edge in (("high", prices.max(0)), ("low", prices.min(0))):
        rows.values[role] = rows.values[role].copy()
        rows.values[role][outside] = edge
    rows.notes.append(
        f"Widened the high or low of {counted(len(outside), 'bar')} to hold the open and close, "
        f"the first at {_time(rows, outside[0])}."
    )
    return len(outside)


def move_to_openings(rows: ParsedRows, bar: int) -> None:
    if bar >= DAY:
        raise InputError(
            f"{rows.source} holds bars of a day or more, which keep their dates: leave out --stamped."
        )
    rows.micros = rows.micros - bar * MICROS
    rows.notes.append("Moved each bar's time from its close to its open.")


def note_jumps(rows: ParsedRows) -> None:
    """Only a note: such jumps can be real, as in a crash or a new coin."""
    highs, lows = rows.values["high"], rows.values["low"]
    doubled = lows * 1.9
    jumps = highs > doubled
    jumps[1:] |= (highs[1:] > doubled[:-1]) | (highs[:-1] > doubled[1:])
    if count := int(np.count_nonzero(jumps)):
        rows.notes.append(
            f"The price about doubles or halves in {counted(count, 'bar')}, the first at "
            f"{_time(rows, int(jumps.argmax()))}: check for a split, a mistyped price or another symbol."
        )
        if not rows.lists_actions:
            _doubt_splits(rows, np.flatnonzero(jumps[1:]) + 1)


def _doubt_splits(rows: ParsedRows, jumps: Times) -> None:
    """A split is a lasting jump between two days, by a whole factor."""
    opens, closes, days = rows.values["open"], rows.values["close"], rows.seconds // DAY
    gaps = opens[jumps] / closes[jumps - 1]
    factors = np.maximum(gaps, 1 / gaps)
    whole = (factors > 1.5) & (np.abs(factors / factors.round() - 1) < 0.05)
    around = closes[(jumps + 1).clip(max=len(closes) - 1)] / closes[(jumps - 2).clip(0)]
    lasting = np.abs(np.log(around / gaps)) < 0.35
    if (splits := jumps[whole & lasting & (days[jumps] != days[jumps - 1])]).size:
        rows.doubts.append(
            f"{rows.source} seems to hold a split at {_time(rows, splits[-1])}: use a file with an adjusted "
            "close or a column of splits, or cut the file there."
        )


def usual_step(times: Times) -> int:
    """The length of a bar: the shortest step that is about as common as any."""
    picks = sample_rows(len(times) - 1, 20_000)
    steps = times[picks + 1] - times[picks]
    steps = np.where((steps >= 28 * DAY) & (steps <= 33 * DAY), UNITS["MN"], steps)
    lengths, counts = np.unique(steps, return_counts=True)
    return int(lengths[(2 * counts >= counts.max()).argmax()])


def check_spacing(rows: ParsedRows, bar: int) -> None:
    steps, name = np.diff(rows.micros), timeframe_name(bar)
    early = np.flatnonzero(steps < (bar if bar < DAY else bar * 11 // 20) * MICROS)
    late = np.flatnonzero(steps > bar * MICROS * 3 // 2)
    if len(early) > max(3, 0.2 * len(steps)) or len(late) > 0.95 * len(steps):
        raise InputError(f"{rows.source} mixes timeframes, or its bars are not of one length in time.")
    if early.size:
        shorter = f"{counted(len(early), 'bar')} shorter than {name}"
        rows.notes.append(f"Kept {shorter}, the first at {_time(rows, early[0])}.")
    if (runs := np.flatnonzero(late[LONG_RUN:] - late[:-LONG_RUN] == LONG_RUN)).size:
        rows.notes.append(f"From {_time(rows, late[runs[0]])} a long run of bars is sparser than {name}.")


def _time(rows: ParsedRows, row: int) -> str:
    return iso(rows.micros[row] // MICROS)
