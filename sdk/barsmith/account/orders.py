"""From a target to a bar's orders, for the simulator and the bridge. Goals.mqh and Plan.mqh are the EA's."""

import math

from numba import njit

BUY, SELL = 0, 1
TINY = 1e-6  # of a point or a lot step: absorbs the error of binary fractions
MAX_POSITIONS = 32
"""On one side of a hedging account. Nothing is added to a side that has this many."""
ALLOWED, WIDE_SPREAD, LOW_SUPPORT, BLOCKED = range(4)
"""Whether a position may open or grow, and if not, which guard forbids it."""

Triple = tuple[float, float, float]
Limits = tuple[float, float, float, float, float]


@njit(cache=True, inline="always")
def plan_bar(
    targets: tuple[Triple, Triple],
    held: tuple[Triple, Triple],
    positions: tuple[int, int],
    limits: Limits,
    netted: bool,
    bid: float,
    spread: float,
    max_spread: float,
    support: float,
    min_support: float,
    blocked: bool,
    equity: float,
    margin_per_lot: float,
) -> tuple[Triple, Triple, int]:
    """`plan_side` for the buy side and the sell side, under the guards and the margin; and the guards' state.

    `positions` counts each side's open positions. A `netted` account cannot hold both sides at once.
    Spreads are in price units. `blocked` is the caller's own reason to open nothing, such as a faulty feed.
    """
    if not spread_allows(spread, max_spread, limits[0]):
        guard = WIDE_SPREAD
    elif not support >= min_support:  # NaN too
        guard = LOW_SUPPORT
    else:
        guard = BLOCKED if blocked else ALLOWED
    most = 0.0
    if guard == ALLOWED:  # opposite positions share their margin, so each side may use all of it
        most = equity / margin_per_lot if margin_per_lot > 0 else math.inf
    (buy, sell), ask = targets, bid + spread
    buy_lots, sell_lots = net_lots(buy[0], sell[0]) if netted else (buy[0], sell[0])
    buy_room = most - held[0][0] if positions[0] < MAX_POSITIONS else 0.0
    sell_room = most - held[1][0] if positions[1] < MAX_POSITIONS else 0.0
    buy_plan = plan_side(BUY, (buy_lots, buy[1], buy[2]), held[BUY], bid, ask, buy_room, limits)
    sell_plan = plan_side(SELL, (sell_lots, sell[1], sell[2]), held[SELL], bid, ask, sell_room, limits)
    return buy_plan, sell_plan, guard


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
        near_stop = stop > 0 and sign * (closing - stop) < nearest
        near_take = take > 0 and sign * (take - closing) < nearest
        change = 0.0 if unprotected or near_stop or near_take else min(change, max(room, 0.0))
    change = math.copysign(tradable(abs(change), min_lot, lot_step), change)
    return (change, take, stop) if held_lots + change > 0 else (change, 0.0, 0.0)


@njit(cache=True, inline="always")
def tradable(lots: float, min_lot: float, lot_step: float) -> float:
    """Rounded down to whole steps, or 0 if that is under the smallest lot."""
    stepped = math.floor(lots / lot_step + TINY) * lot_step
    return stepped if stepped >= min_lot - TINY * lot_step else 0.0


@njit(cache=True, inline="always")
def spread_allows(spread: float, max_spread: float, point: float) -> bool:
    return spread <= max_spread + TINY * point


@njit(cache=True, inline="always")
def net_lots(buy: float, sell: float) -> tuple[float, float]:
    """A netting account holds only the difference."""
    return max(buy - sell, 0.0), max(sell - buy, 0.0)
