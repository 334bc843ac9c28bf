"""From a target to a bar's orders, for the simulator and the bridge. The EA's MQL5 is the only copy."""

import math

from numba import njit

BUY, SELL = 0, 1
TINY = 1e-6  # of a point or a lot step: absorbs the error of binary fractions
MAX_POSITIONS = 32
"""On one side of a hedging account. A full side is not added to."""

Triple = tuple[float, float, float]
Limits = tuple[float, float, float, float, float]


@njit(cache=True, inline="always")
def plan_bar(
    targets: tuple[Triple, Triple],
    held: tuple[Triple, Triple],
    positions: tuple[int, int],
    netted: bool,
    bid: float,
    ask: float,
    most: float,
    limits: Limits,
) -> tuple[Triple, Triple]:
    """`plan_side` for the buy side and the sell side. `positions` counts each side's open positions.

    `netted` is for an account that cannot hold both sides at once. A side may grow to `most` lots: what
    the margin allows, which opposite positions share, or 0 when a guard forbids opening.
    """
    buy, sell = targets
    buy_lots, sell_lots = net_lots(buy[0], sell[0]) if netted else (buy[0], sell[0])
    buy_room = most - held[0][0] if positions[0] < MAX_POSITIONS else 0.0
    sell_room = most - held[1][0] if positions[1] < MAX_POSITIONS else 0.0
    return (
        plan_side(BUY, (buy_lots, buy[1], buy[2]), held[0], bid, ask, buy_room, limits),
        plan_side(SELL, (sell_lots, sell[1], sell[2]), held[1], bid, ask, sell_room, limits),
    )


@njit(cache=True, inline="always")
def plan_side(
    side: int, target: Triple, held: Triple, bid: float, ask: float, room: float, limits: Limits
) -> Triple:
    """The lots to add (or, if negative, close) on one side, and that side's take-profit and stop-loss.

    `target` is lots, take-profit distance and stop-loss distance; `held` is lots and the two prices.
    `room` is the most that may be added.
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
