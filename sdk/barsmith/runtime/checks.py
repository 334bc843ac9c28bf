"""Validation of requests and outputs. Each check tests a whole batch, and finds the row only on failure."""

from functools import lru_cache

import numpy as np

from barsmith import signature as col
from barsmith.account.feed import LONGEST_CLOSURE
from barsmith.core.arrays import Array
from barsmith.core.errors import BarsmithError, InputError
from barsmith.market.clocks import LAST_DAY, Clock, Times, clock, iso
from barsmith.market.symbols import same_symbol
from barsmith.market.timeframes import DAY, MINUTE, timeframe_name, timeframe_seconds
from barsmith.runtime.question import Question
from barsmith.signature import ACCOUNT_COLUMNS, BAR_COLUMNS, LIMIT_COLUMNS, Outputs

CLOCK_TOLERANCE = 5 * MINUTE
LONG_WEEKEND = 6 * DAY  # with Christmas or Easter

HUGE, TINY = 1e18, 1e-12
MIN_POSITION = (0, -HUGE, -HUGE, 0, 0)
MIN_ACCOUNT = np.array([TINY, *MIN_POSITION, *MIN_POSITION])
MIN_LIMITS = np.array([TINY, TINY, TINY, TINY, TINY, 0])


class OutputError(BarsmithError):
    """A model's answer cannot be traded on."""


@lru_cache(maxsize=4096)
def checked_clock(our_symbol: str, our_timeframe: str, symbol: str, timeframe: str, zone: str) -> Clock:
    """The request's clock, after checking that its symbol and timeframe are the model's."""
    if not (symbol and timeframe and zone):
        raise InputError("A request must name its symbol, timeframe and clock, such as EURUSD, H1 and NY+7.")
    if not same_symbol(our_symbol, symbol):
        raise InputError(f"This model trades {our_symbol}, but the request's symbol is {symbol!r}.")
    if timeframe_seconds(timeframe) != timeframe_seconds(our_timeframe):
        raise InputError(
            f"This model trades {our_timeframe} bars, but the request's timeframe is {timeframe}."
        )
    return clock(zone)


def check_times(times: Times, timeframe: int) -> None:
    """[windows, bars], on the request's own clock, since converted times may repeat an hour."""
    if times.min() < -LAST_DAY * DAY or times.max() > LAST_DAY * DAY:
        raise InputError("The bars' times must be seconds since 1970, within the years 1840 to 2100.")
    steps = times[:, 1:] - times[:, :-1]
    if steps.size and steps.min() <= 0:
        if steps.max() < 0:
            raise InputError("The bars are newest first: send the oldest first.")
        fault = "repeated" if steps.min() == 0 else "out of order"
        raise InputError(f"The bar of {iso(times[:, 1:].item(steps.argmin()))} is {fault}.")
    # Gaps are ordinary, and months and some days differ in length.
    usual = (steps >= timeframe - timeframe // 10) & (steps <= timeframe + timeframe // 10)
    if usual.sum(axis=1).min() < steps.shape[1] // 5:
        raise InputError(
            f"This model's timeframe is {timeframe_name(timeframe)}, but these bars are spaced like "
            f"{timeframe_name(int(np.median(steps)))}."
        )


def check_bars(bars: Array, times: Times, plausible: tuple[float, float]) -> None:
    """[windows, bars, BAR_COLUMNS]. NaN fails every comparison, and so needs no test of its own."""
    rows = bars.reshape(-1, len(BAR_COLUMNS))
    opens, highs, lows, closes, volumes = rows.T
    valid = (lows <= np.minimum(opens, closes)) & (np.maximum(opens, closes) <= highs)
    valid &= (lows > 0) & (volumes >= 0) & (highs + volumes < HUGE)
    if not valid.all():
        row = valid.argmin()
        fault = "impossible" if np.isfinite(rows[row]).all() else "not finite"
        shown = ", ".join(f"{name} {value:g}" for name, value in zip(BAR_COLUMNS, rows[row], strict=True))
        raise InputError(f"The prices or volume of the bar of {iso(times.item(row))} are {fault}: {shown}.")
    for close in bars[:, -1, col.CLOSE].tolist():
        if not plausible[0] <= close <= plausible[1]:
            raise InputError(f"Prices near {close:g} cannot be those of this model's symbol.")


def check_accounts(accounts: Array, limits: Array) -> None:
    _check_range(accounts, MIN_ACCOUNT, ACCOUNT_COLUMNS, "account")
    _check_range(limits, MIN_LIMITS, LIMIT_COLUMNS, "limit")
    sides = accounts[:, col.POSITIONS].reshape(len(accounts), len(col.SIDES), -1)
    if ((sides != 0) & (accounts[:, col.HELD_LOTS, None] == 0)).any():
        raise InputError("An impossible account: a side with no lots has a profit or a stop.")
    if (limits[:, col.MIN_LOT] > limits[:, col.MAX_LOT]).any():
        raise InputError("An impossible limit: min_lot is above max_lot.")


def _check_range(table: Array, minimum: Array, columns: tuple[str, ...], kind: str) -> None:
    valid = (table >= minimum) & (table < HUGE)
    if not valid.all():
        row, column = divmod(int(valid.argmin()), len(columns))
        where = f" (row {row + 1})" if len(table) > 1 else ""
        raise InputError(f"An impossible {kind}{where}: {columns[column]} is {table[row, column]:g}.")


def check_outputs(outputs: Outputs, limits: Array) -> None:
    orders, support, extras = outputs
    lots, slack = orders[:, col.TARGET_LOTS], limits[:, col.LOT_STEP, None] * 1e-5
    smallest, largest = limits[:, col.MIN_LOT, None], limits[:, col.MAX_LOT, None]
    allowed = (lots == 0) | ((lots + slack >= smallest) & (lots - slack <= largest))
    finite = np.isfinite(orders.sum() + support.sum() + extras.sum())
    if not (finite and allowed.all() and orders.min() >= 0):
        raise OutputError(
            "The model's answer was not finite or not within the limits sent, so it is withheld."
        )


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
