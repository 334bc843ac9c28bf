"""The daily rollover. Spreads widen then, so bid prices dip and recover, but that move cannot be traded."""

from typing import get_args

import numpy as np
from numpy.typing import NDArray

from barsmith.core.arrays import Mask
from barsmith.market.clocks import BROKER, Clock, Times
from barsmith.market.symbols import Symbol, Weekday
from barsmith.market.timeframes import DAY, HOUR, MINUTE

BEFORE, AFTER = 15 * MINUTE, 2 * HOUR  # from 23:45 to 02:00 on the broker's clock


def touches_rollover(times: Times, clock: Clock, length: int) -> Mask:
    """Whether any of the `length` seconds from each time lies in the rollover."""

    def meets(starts: Times) -> Mask:
        since_it_began = (clock.convert(starts, BROKER) + BEFORE) % DAY
        return (since_it_began < BEFORE + AFTER) | (since_it_began + length > DAY)

    met = meets(times)
    for start, end, late in clock.slips:
        slipped = (start <= times) & (times < end)
        met[slipped] |= meets(times[slipped] - late)
    return met


def opens_in_rollover(times: Times, clock: Clock) -> Mask:
    return touches_rollover(times, clock, 0)


def must_hold(times: Times, clock: Clock, timeframe: int) -> Mask:
    """Whether a strategy sends no orders at the open of these bars.

    Daily bars all open in the rollover, so they trade and pay its spread.
    """
    return opens_in_rollover(times, clock) & (timeframe < DAY)


def swap_nights(times: Times, clock: Clock, symbol: Symbol) -> NDArray[np.int64]:
    """The nights charged between each bar's open and the one before."""
    nights = np.ones(7, np.int64)  # Monday first
    if symbol.triple_swap_day != "none":
        nights[5:] = 0
        nights[get_args(Weekday).index(symbol.triple_swap_day)] = 3
    weeks, weekday = np.divmod(clock.convert(times, BROKER) // DAY + 3, 7)  # 1970 began on a Thursday
    so_far = weeks * nights.sum() + (nights.cumsum() - nights)[weekday]
    return np.diff(so_far, prepend=so_far[:1])
