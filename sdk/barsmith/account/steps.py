"""One bar for one account: orders at the open, stops inside the bar, then the gap to the next open."""

import math
from typing import Any

from barsmith.account.ledger import (
    Record,
    charge_swap,
    close_lots,
    compiled,
    equity,
    margin_per_lot,
    observe,
    open_lots,
    price_value,
)
from barsmith.account.orders import BUY, SELL, TINY, plan_bar
from barsmith.account.records import DAILY_LOSS, END, SIGNAL, STOP_LOSS, STOP_OUT, TAKE_PROFIT


@compiled
def step(account: Record, rules: Record, tape: Any, orders: Any, support: float, log: Any) -> float:
    """Trade the bar that is opening and return the equity at its close. The last bar closes everything."""
    bar = tape[account.bar]
    _trade(account, rules, bar, orders, support, log)
    _move(account, rules, bar, bar.low, bar.high, bar.stop_spread, False, log)
    if account.bar + 1 == len(tape):
        _close_all(account, rules, bar, bar.close, bar.spread, END, log)
    at_close = equity(account, rules, bar, bar.close, bar.spread)
    account.bar += 1
    if account.bar < len(tape):
        bar = tape[account.bar]
        if account.count[BUY] or account.count[SELL]:
            charge_swap(account, rules, bar)
            _move(account, rules, bar, bar.open, bar.open, bar.spread, True, log)
    return float(at_close)


@compiled
def _trade(account: Record, rules: Record, bar: Record, orders: Any, support: float, log: Any) -> None:
    bid, ask = bar.open, bar.open + bar.spread
    equity_now = equity(account, rules, bar, bid, bar.spread)
    if account.day != bar.day:
        account.day, account.day_floor, account.stopped = bar.day, equity_now * (1 - rules.daily_loss), False
    if account.stopped or equity_now <= account.day_floor:
        _end_day(account, rules, bar, bid, bar.spread, log)
        return
    if bar.hold:
        return

    buy, sell, _ = plan_bar(
        ((orders[0], orders[1], orders[2]), (orders[3], orders[4], orders[5])),
        (
            (account.held[BUY], account.take[BUY], account.stop[BUY]),
            (account.held[SELL], account.take[SELL], account.stop[SELL]),
        ),
        (account.count[BUY], account.count[SELL]),
        (rules.point, rules.min_lot, rules.max_lot, rules.lot_step, rules.stops_level),
        netted=not rules.hedging,
        bid=bid,
        spread=bar.spread,
        max_spread=rules.max_spread,
        support=support,
        min_support=rules.min_support,
        blocked=bar.faulty != 0,
        equity=equity_now,
        margin_per_lot=margin_per_lot(rules, bar),
    )
    buying, selling = ask + rules.slippage, bid - rules.slippage
    first = BUY if buy[0] < 0 else SELL  # close before opening
    for side in (first, 1 - first):
        change, take, stop = buy if side == BUY else sell
        if change > 0:
            open_lots(account, rules, bar, side, change, buying if side == BUY else selling, log)
        elif change < 0:
            close_lots(account, rules, bar, side, -change, selling if side == BUY else buying, SIGNAL, log)
        account.take[side], account.stop[side] = take, stop


@compiled
def _move(
    account: Record, rules: Record, bar: Record, low: float, high: float, spread: float, gap: bool, log: Any
) -> None:
    """Move the bid to `low` and `high`, the losing one first. A gap fills at the open, not at the level."""
    for side in (BUY, SELL):
        if account.count[side] == 0:
            continue
        sign, offset = (1.0, 0.0) if side == BUY else (-1.0, spread)
        worst, best = (low, high) if side == BUY else (high + offset, low + offset)
        take, stop, near = account.take[side], account.stop[side], TINY * rules.point
        stopped = stop > 0 and sign * (worst - stop) <= near
        if stopped and not gap:
            worst = stop
        lots, net = account.held[side], account.held[side] - account.held[1 - side]
        floor = rules.stop_out * lots * margin_per_lot(rules, bar)
        equity_now = equity(account, rules, bar, worst - offset, spread) if net >= 0 else math.inf
        if equity_now <= account.day_floor and not gap and (floor <= account.day_floor or net == 0):
            bid = _bid_at_daily_loss(account, rules, bar, worst - offset, spread)
            if stopped and abs(bid + offset - worst) <= near:  # the broker's stop fills first
                close_lots(account, rules, bar, side, lots, worst - sign * rules.slippage, STOP_LOSS, log)
            _end_day(account, rules, bar, bid, spread, log)
            return
        shortfall = floor - equity_now if net > 0 else -1.0
        if shortfall >= 0 and not (stopped and gap):
            # Close at the price where the stop-out level was reached, between the open and the worst price.
            to_open = max(sign * (bar.open + offset - worst), 0.0)
            back = min(shortfall / (net * price_value(rules, bar, worst)), to_open)
            close_lots(account, rules, bar, side, lots, worst + sign * (back - rules.slippage), STOP_OUT, log)
        elif stopped:
            close_lots(account, rules, bar, side, lots, worst - sign * rules.slippage, STOP_LOSS, log)
        elif take > 0 and sign * (best - take) >= -near:
            close_lots(account, rules, bar, side, lots, best if gap else take, TAKE_PROFIT, log)


@compiled
def _bid_at_daily_loss(account: Record, rules: Record, bar: Record, worst: float, spread: float) -> float:
    """The first bid, in whole points from the open to `worst`, at which the day's loss reaches its limit."""
    point = math.copysign(rules.point, worst - bar.open)
    safe, reached = -1, math.ceil((worst - bar.open) / point - TINY)
    while reached - safe > 1:
        middle = (safe + reached) // 2
        if equity(account, rules, bar, bar.open + middle * point, spread) <= account.day_floor:
            reached, worst = middle, bar.open + middle * point
        else:
            safe = middle
    return worst


@compiled
def _end_day(account: Record, rules: Record, bar: Record, bid: float, spread: float, log: Any) -> None:
    account.stopped = True
    _close_all(account, rules, bar, bid, spread, DAILY_LOSS, log)


@compiled
def _close_all(
    account: Record, rules: Record, bar: Record, bid: float, spread: float, reason: int, log: Any
) -> None:
    close_lots(account, rules, bar, BUY, account.held[BUY], bid - rules.slippage, reason, log)
    close_lots(account, rules, bar, SELL, account.held[SELL], bid + spread + rules.slippage, reason, log)


@compiled
def step_all(
    accounts: Any, rules: Any, tape: Any, orders: Any, support: Any, log: Any, observed: Any, at_close: Any
) -> None:
    """Trade one bar for each account that has bars left, and write its account columns to `observed`."""
    for index in range(len(accounts)):
        account = accounts[index]
        if account.bar < len(tape):
            at_close[index] = step(account, rules[0], tape, orders[index], support[index], log)
            bar = tape[min(account.bar, len(tape) - 1)]
            observe(account, rules[0], bar, bar.open, observed[index])


@compiled
def step_along(
    accounts: Any, rules: Any, tape: Any, orders: Any, support: Any, log: Any, observed: Any, at_close: Any
) -> None:
    """As `step_all`, but each row is the next bar of a single account."""
    for row in range(len(orders)):
        step_all(accounts, rules, tape, orders[row:], support[row:], log, observed[row:], at_close[row:])


@compiled
def step_through_rollover(accounts: Any, rules: Any, tape: Any, orders: Any, log: Any, observed: Any) -> None:
    """As `step_all`, but each account goes on to the next bar at which it may trade."""
    for index in range(len(accounts)):
        account, start = accounts[index], accounts[index].bar
        while account.bar < len(tape) and (account.bar == start or tape[account.bar].hold):
            step(account, rules[0], tape, orders[index], 1.0, log)
        bar = tape[min(account.bar, len(tape) - 1)]
        observe(account, rules[0], bar, bar.open, observed[index])


@compiled
def replay_all(accounts: Any, rules: Any, tape: Any, orders: Any, log: Any, at_close: Any) -> bool:
    """Whole episodes whose orders are known in advance. False if an order is not a finite number."""
    for index in range(len(accounts)):
        for row in range(orders.shape[1]):
            order = orders[index, row]
            if not math.isfinite(order[0] + order[1] + order[2] + order[3] + order[4] + order[5]):
                return False
            at_close[index, row] = step(accounts[index], rules[0], tape, order, 1.0, log)
    return True
