"""Clocks with daylight saving. A time is int64 seconds since 1970 in a clock's local time."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from barsmith.core.errors import InputError
from barsmith.market.timeframes import DAY, HOUR, MINUTE, WEEK

Times = NDArray[np.int64]
SHIFTED_ZONE = re.compile(r"(?P<zone>UTC|GMT|NY)(?:(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?")
FIRST_DAY, LAST_DAY = 0, 47482  # 1970 to 2100; earlier and later times use the nearest offset


class Slip(NamedTuple):
    """A clock error in a file: from `start` to `end`, its weeks open and close `late` seconds too late."""

    start: int
    end: int
    late: int


@dataclass(frozen=True)
class Clock:
    """A time zone, optionally shifted: `UTC`, `UTC+2`, `Europe/Athens`, or `NY+7` as most brokers use."""

    name: str
    zone: str
    shift: int = 0
    slips: tuple[Slip, ...] = field(default=(), compare=False)
    """Periods in which a file's times are off this clock. The rollover guard then covers both times."""

    def __str__(self) -> str:
        return self.name

    def from_utc(self, times: Times) -> Times:
        changes, offsets = _offsets(self.zone)
        return times + offsets[changes.searchsorted(times, side="right")] + self.shift

    def to_utc(self, times: Times) -> Times:
        """An hour that daylight saving repeats is read as its first occurrence."""
        changes, offsets = _offsets(self.zone)
        local = times - self.shift
        return local - offsets[(changes + offsets[:-1]).searchsorted(local, side="right")]

    def convert(self, times: Times, to: "Clock") -> Times:
        """The same instants as read on another clock."""
        if self.zone == to.zone:
            return times + (to.shift - self.shift)
        return to.from_utc(self.to_utc(times))


@lru_cache(maxsize=256)
def clock(name: str) -> Clock:
    if found := SHIFTED_ZONE.fullmatch(name.replace(" ", "").upper()):
        hours, minutes = int(found["hours"] or 0), int(found["minutes"] or 0)
        if hours <= 14 and minutes < 60:
            base, zone = ("NY", "America/New_York") if found["zone"] == "NY" else ("UTC", "UTC")
            shift = (hours * HOUR + minutes * MINUTE) * (-1 if found["sign"] == "-" else 1)
            label = f"{found['sign']}{hours}{f':{minutes:02}' if minutes else ''}" if shift else ""
            return Clock(base + label, zone, shift)
    try:
        zone = _zone_names().get(name.replace("\\", "/").strip(" .").lower(), name)
        return Clock(zone, ZoneInfo(zone).key)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"Unknown time zone {name!r}: use NY+7 (most MetaTrader brokers), UTC, UTC+2 "
            "or a name such as Europe/Athens."
        ) from None


@cache
def _zone_names() -> dict[str, str]:
    """By lower-case name. Windows finds a zone's file in any letter case, but Linux does not."""
    return {name.lower(): name for name in files("tzdata").joinpath("zones").read_text("utf-8").split()}


@cache
def _offsets(name: str) -> tuple[Times, Times]:
    """The UTC instants at which a zone's offset changes, and the offset before, between and after them."""
    zone = ZoneInfo(name)

    def offset(instant: int) -> int:
        gap = datetime.fromtimestamp(instant, zone).utcoffset()
        return int(gap.total_seconds()) if gap else 0

    changes, offsets = [], [offset(DAY)]
    for start in range((FIRST_DAY + 1) * DAY, LAST_DAY * DAY, WEEK):
        if (after := offset(start + WEEK)) != offsets[-1]:
            week = range(start, start + WEEK + 1)
            changes.append(week[bisect_left(week, True, key=lambda instant: offset(instant) == after)])
            offsets.append(after)
    return np.array(changes, np.int64), np.array(offsets, np.int64)


UTC = clock("UTC")
BROKER = clock("NY+7")
"""Midnight on this clock is the daily rollover, 17:00 in New York."""


def iso(time: int) -> str:
    return str(np.datetime64(int(time), "s"))


def typed(instant: datetime, clock: Clock) -> str:
    """As `--from` and `--to` take it for a file on this clock."""
    time = iso(clock.from_utc(np.array([int(instant.timestamp())]))[0])
    return time.removesuffix(":00").removesuffix("T00:00")


@lru_cache(maxsize=256)
def time_on(zone: Clock, utc: int) -> int:
    return int(zone.from_utc(np.array([utc]))[0])
