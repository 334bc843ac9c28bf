"""Which of a date's three fields is the day, which the month and which the year."""

import numpy as np

from barsmith.core.arrays import Mask
from barsmith.core.errors import InputError
from barsmith.market.clocks import Times
from barsmith.market.timeframes import DAY
from barsmith.readers.table import MICROS, Table

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
ORDERS = ("ymd", "dmy", "mdy")
NAMED_MONTH = 100  # added to a month that was spelt out, so that it can be neither a day nor a year
NO_DATE = 0
YEARS = (1700, 2100)


def pack(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> Times:
    return first * np.int64(10**8) + (second * 10**4 + third)


def to_midnights(table: Table, packed: Times, order: str | None) -> tuple[Times, Mask]:
    """Microseconds since 1970, and which rows hold a real date. If two orders fit, that is an error."""
    starts = np.flatnonzero(np.r_[True, packed[1:] != packed[:-1]])
    readings = {name: _read(packed[starts], name) for name in ORDERS}
    fits = {name: np.count_nonzero(real) for name, (_, real) in readings.items()}
    plain = np.sum([real for _, real in readings.values()], axis=0) == 1
    if order is not None and not (fits[order] == 0 and plain.all()):
        names = [order]
    else:
        best = {name: readings[name] for name in ORDERS if fits[name] == max(fits.values())}
        names = _orders_with_slow_year(best)
    days, real = readings[names[0]]
    for other in names[1:]:
        if (differs := np.flatnonzero(real & (readings[other][0] != days))).size:
            first, second = (
                np.datetime64(int(readings[name][0][differs[0]]), "D") for name in (names[0], other)
            )
            problem = f"may be {first} or {second}: pass --date-order {names[0]} or --date-order {other}"
            raise table.error_at(starts[differs[0]], "time", problem)
    lengths = np.diff(starts, append=len(packed))
    return (days * DAY * MICROS).repeat(lengths), real.repeat(lengths)


def check_swaps(source: str, micros: Times) -> None:
    """A program that guesses each date by itself turns 2 January into 1 February, but not 13 January."""
    times = micros.astype("datetime64[us]")
    months, days = times.astype("datetime64[M]"), times.astype("datetime64[D]")
    month, day = months.astype(np.int64) % 12, (days - months).astype(np.int64)
    other_month = months + (day - month).astype("timedelta64[M]")
    swapped = np.where(day < 12, other_month + month.astype("timedelta64[D]"), days)

    def runs_one_way(dates: np.ndarray) -> bool:
        return bool((dates[1:] >= dates[:-1]).all() or (dates[1:] <= dates[:-1]).all())

    if len(np.unique(days)) > 12 and runs_one_way(swapped) and not runs_one_way(days):
        raise InputError(
            f"In {source} day and month are swapped up to the 12th of each month, "
            f"as in {days[(swapped != days).argmax()]}: use the file as it was first exported."
        )


def _read(packed: Times, order: str) -> tuple[Times, Mask]:
    first, second, third = packed // 10**8, packed // 10**4 % 10**4, packed % 10**4
    fields = dict(zip(order, (first, second, third), strict=True))
    # A full year in front is always followed by the month, whatever the other rows look like.
    year, month, day = (
        np.where(first > 999, iso, fields[name])
        for name, iso in zip("ymd", (first, second, third), strict=True)
    )
    year = np.where(year < 69, year + 2000, np.where(year < 100, year + 1900, year))
    month = month % NAMED_MONTH * (month < 2 * NAMED_MONTH)
    months = (year - 1970) * 12 + month - 1
    start, end = np.array([months, months + 1], "datetime64[M]").astype("datetime64[D]").astype(np.int64)
    real = (year >= YEARS[0]) & (year < YEARS[1]) & (month >= 1) & (month <= 12)
    real &= (day >= 1) & (day <= end - start)
    return np.where(real, start + day - 1, 0), real


def _orders_with_slow_year(readings: dict[str, tuple[Times, Mask]]) -> list[str]:
    """In 240801, 240802, 240805 the year is the field that does not change in each row."""
    steps = {}
    for name, (days, real) in readings.items():
        distinct = np.unique(days[real])
        steps[name] = np.median(np.diff(distinct)) if len(distinct) > 2 else 0
    return [name for name in readings if steps[name] < 365] or list(readings)
