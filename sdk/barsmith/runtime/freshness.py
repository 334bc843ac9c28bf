"""Whether a request's bars are current. Nothing opens on bars that are stale or not yet closed."""

from functools import lru_cache

import numpy as np

from barsmith.account.feed import LONGEST_CLOSURE
from barsmith.market.clocks import Clock, iso
from barsmith.market.timeframes import DAY, MINUTE
from barsmith.runtime.question import Question

CLOCK_TOLERANCE = 5 * MINUTE
LONG_WEEKEND = 6 * DAY  # with Christmas or Easter


@lru_cache(maxsize=256)
def time_on(zone: Clock, utc: int) -> int:
    return int(zone.from_utc(np.array([utc]))[0])


def age_fault(question: Question, last: int, timeframe: int, now: int) -> str:
    """Why nothing may open after the bar that opened at `last`, or "". Times are on the request's clock."""
    opening, now = question.opening_time or last + timeframe, question.now or now
    if opening - last > timeframe + LONGEST_CLOSURE:
        return f"bars are missing between {iso(last)} and {iso(opening)}"
    if question.history:
        return ""
    shortest = timeframe - timeframe // 10 if timeframe >= DAY else timeframe  # days and months vary
    closing = min(opening, last + shortest)
    if closing - last < timeframe // 2 or closing > now + min(CLOCK_TOLERANCE, timeframe // 2):
        return f"the bar of {iso(last)} has not closed yet"
    # With no opening time, a closed market and a stopped feed look the same.
    if now > opening + timeframe + (CLOCK_TOLERANCE if question.opening_time else LONG_WEEKEND):
        return f"the last bar, of {iso(last)}, is stale; to ask about the past, set `history`"
    return ""
