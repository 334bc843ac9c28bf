"""A summary of the bars, for `data inspect`."""

from typing import Any

import numpy as np

from barsmith.market.clocks import Times, iso
from barsmith.market.timeframes import DAY, timeframe_name
from barsmith.readers.pipeline import AssembledBars

FRIDAY, SATURDAY, MONDAY = 1, 2, 4  # days after a Thursday, on which 1970 began
LISTED_GAPS = 5


def summarise(assembled: AssembledBars) -> dict[str, Any]:
    rows = assembled.rows
    opens, closes = (rows.values["bid" if rows.ticks else role] for role in ("open", "close"))
    first, last = (np.datetime64(int(micros), "us").item().isoformat() for micros in rows.micros[[0, -1]])
    times = rows.seconds
    gaps = np.array([], int) if rows.ticks else find_gaps(times, assembled.bar)
    longest = gaps[(times[gaps] - times[gaps + 1]).argsort(kind="stable")[:LISTED_GAPS]]
    adjusted = assembled.adjusted_until
    return {
        "source": rows.source,
        "kind": "ticks" if rows.ticks else "bars",
        "bars": len(times),
        "first_time": first,
        "last_time": last,
        "first_open": float(opens[0]) if assembled.first_open is None else assembled.first_open,
        "last_close": float(closes[-1]),
        "timeframe": None if rows.ticks else timeframe_name(assembled.bar),
        "clock": assembled.clock and assembled.clock.name,
        "clock_from": assembled.clock_from,
        "has_volume": not rows.ticks and bool(rows.values["volume"].any()),
        "median_spread": float(np.median(rows.values["spread"])) if rows.values["spread"].any() else None,
        "gaps": len(gaps),
        "longest_gaps": [{"after": iso(times[gap]), "before": iso(times[gap + 1])} for gap in longest],
        "duplicates": assembled.duplicates,
        "ohlc_violations": assembled.ohlc_violations,
        "coarse_bars": assembled.coarse_bars,
        "skipped_rows": rows.skipped,
        "adjusted_until": None if adjusted is None else iso(adjusted),
        "notes": rows.notes,
        "doubts": rows.doubts,
    }


def find_gaps(times: Times, bar: int) -> Times:
    """The bars after which others are missing, leaving out weekends and the pauses that come every day."""
    gaps = np.flatnonzero(np.diff(times) > 1.5 * bar)
    if bar > DAY or not gaps.size:
        return gaps
    lasts, firsts = times[gaps], times[gaps + 1]
    days = times[np.r_[True, np.diff(times // DAY) > 0]] // DAY
    weekend = np.isin(lasts // DAY % 7, (FRIDAY, SATURDAY)) & (firsts // DAY % 7 <= MONDAY)
    weekend &= (firsts - lasts > DAY) & (firsts - lasts < 4 * DAY)
    weekend &= np.mean(days % 7 == SATURDAY) < 0.1 or np.mean(days % 7 == SATURDAY + 1) < 0.1
    _, kind, repeats = np.unique(firsts % DAY, return_inverse=True, return_counts=True)
    lengths = firsts - lasts
    usual = np.array([np.median(lengths[kind == index]) for index in range(len(repeats))])
    pause = (repeats[kind] > max(1, len(days) / 25)) & (lengths < DAY) & (lengths <= usual[kind] + 900)
    return gaps[~weekend & ~(pause & (lengths - bar >= 900))]
