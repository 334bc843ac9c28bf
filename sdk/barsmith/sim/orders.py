"""From a target to orders. The EA's MQL5 is the only copy of this function, and is tested against it."""

import math

from numba import njit

BUY, SELL = 0, 1
TINY = 1e-6  # of a point or a lot step: absorbs the error of binary fractions


@njit(cache=True, inline="always")
def plan_side(
    side: int,
    target: tuple[float, float, float],
    held: tuple[float, float, float],
    bid: float,
    ask: float,
    room: float,
    limits: tuple[float, float, float, float, float],
) -> tuple[float, float, float]:
    """The lots to add (or, if negative, close) on one side, and that side's take-profit and stop-loss.

    `target` is lots, take-profit distance and stop-loss distance; `held` is lots and the two prices.
    `room` is the most that may be added: what margin allows, or 0 when a guard forbids opening.
    `limits` is point, min lot, max lot, lot step and stops level.
    """
    lots, take_distance, stop_distance = target
    held_lots, take, stop = held
    point, min_lot, max_lot, lot_step, stops_level = limits
    lots = min(lots, max_lot)
    if lots < min_lot - TINY * lot_step:
        return -held_lots, 0.0, 0.0

    sign = 1.0 if side == BUY else -1.0
    entry, closing = (ask, bid) if side == BUY else (bid, ask)
    nearest = (max(stops_level, 1.0) - TINY) * point
    wanted_take = math.floor((entry + sign * take_distance) / point + 0.5) * point
    if take_distance <= 0 or wanted_take <= 0:
        take = 0.0
    elif sign * (wanted_take - closing) >= nearest:
        take = wanted_take
    wanted_stop = math.floor((entry - sign * stop_distance) / point + 0.5) * point
    allowed = stop_distance > 0 and wanted_stop > 0 and sign * (closing - wanted_stop) >= nearest
    if allowed and (stop == 0 or sign * (wanted_stop - stop) > 0):  # a stop only tightens
        stop = wanted_stop

    change = lots - held_lots
    if change > 0:
        unprotected = stop_distance > 0 and stop == 0
        too_near = (stop > 0 and sign * (closing - stop) < nearest) or (
            take > 0 and sign * (take - closing) < nearest
        )
        change = 0.0 if unprotected or too_near else min(change, max(room, 0.0))
    change = math.copysign(math.floor(abs(change) / lot_step + TINY) * lot_step, change)
    if abs(change) < min_lot - TINY * lot_step:
        change = 0.0
    return (change, take, stop) if held_lots + change > 0 else (change, 0.0, 0.0)


@njit(cache=True, inline="always")
def net_lots(buy: float, sell: float) -> tuple[float, float]:
    """A netting account holds only the difference."""
    return max(buy - sell, 0.0), max(sell - buy, 0.0)
