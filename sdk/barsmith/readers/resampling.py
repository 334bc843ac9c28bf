"""Longer bars from shorter ones or from ticks, cut as MetaTrader cuts them, on the file's own clock."""

import numpy as np

from barsmith.core.errors import InputError
from barsmith.market.clocks import Times, iso
from barsmith.market.timeframes import DAY, UNITS, WEEK, timeframe_name
from barsmith.readers.rows import ParsedRows
from barsmith.readers.table import MICROS, OHLC

SUNDAY = 3 * DAY
AGGREGATIONS = {"high": np.maximum, "low": np.minimum, "volume": np.add, "spread": np.minimum}


def resample(rows: ParsedRows, bar: int, length: int) -> None:
    """`bar` is the present length of a bar in seconds, and 0 for ticks."""
    times = rows.seconds
    name, present = timeframe_name(length), f"{timeframe_name(bar)} bars" if bar else "ticks"
    opens = _opening(times, length)
    if bar and (length < bar or (_opening(times + bar - 1, length) != opens).any()):
        raise InputError(f"{rows.source} holds {present}, which do not fit into {name} bars.")
    starts = np.flatnonzero(np.r_[True, opens[1:] != opens[:-1]])
    values = rows.values
    if rows.ticks:
        prices = dict.fromkeys(OHLC, values["bid"])
        values = prices | {"volume": np.ones(len(times)), "spread": values["spread"]}
    built = {role: aggregate.reduceat(values[role], starts) for role, aggregate in AGGREGATIONS.items()}
    built |= {"open": values["open"][starts], "close": values["close"][np.r_[starts[1:], len(times)] - 1]}
    rows.micros, rows.values = opens[starts] * MICROS, {role: built[role] for role in values}
    rows.notes.append(f"Built {name} bars from {present}.")
    if bar and times[0] > opens[0] + (DAY if length >= WEEK else 0):
        rows.notes.append(f"The first {name} bar holds prices from {iso(times[0])} only.")
    end = times[-1:] + bar
    if length >= WEEK and end[0] % WEEK == SUNDAY - DAY and not ((times // DAY - 2) % 7 == 0).any():
        end += 2 * DAY  # a market that never trades on Saturday has finished its week on Friday
    if _opening(end, length)[0] == opens[-1]:
        if len(starts) == 1:
            raise InputError(f"{rows.source} is too short for one finished {name} bar.")
        rows.keep(slice(-1))
        rows.notes.append(f"Dropped the unfinished bar of {iso(opens[-1])}.")


def _opening(times: Times, length: int) -> Times:
    if length % UNITS["MN"] == 0:
        months = times.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
        months -= months % (length // UNITS["MN"])
        return months.astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)
    return times - (times - (SUNDAY if length % WEEK == 0 else 0)) % length
