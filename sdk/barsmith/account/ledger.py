"""The broker's accounting: positions, deals, profit and margin, to the cent."""

import math
from typing import Any

from numba import njit

from barsmith.account.orders import BUY, SELL, TINY
from barsmith.account.records import SIGNAL
from barsmith.signature import AGEING_SECONDS, EQUITY, POSITION_COLUMNS

Record = Any  # a row of one of the types in `records`
# Nothing here allocates, so reference counting is off. `_nrt` is private to numba, but without it a step
# takes a fifth more CPU time.
compiled: Any = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]


@compiled
def cents(money: float) -> float:
    return math.copysign(math.floor(abs(money) * 100 + 0.5 + TINY), money) / 100


@compiled
def price_value(rules: Record, bar: Record, price: float) -> float:
    """What one lot gains, in the deposit currency, from a move of 1.0 that ends at `price`."""
    return float(rules.contract_size * (1 / price if rules.by_own_price else bar.rate))


@compiled
def profit(rules: Record, bar: Record, side: int, lots: float, opened_at: float, price: float) -> float:
    move = price - opened_at if side == BUY else opened_at - price
    return float(cents(move * lots * price_value(rules, bar, price)))


@compiled
def margin_per_lot(rules: Record, bar: Record) -> float:
    return float(bar.open * price_value(rules, bar, bar.open) / rules.leverage)


@compiled
def equity(account: Record, rules: Record, bar: Record, bid: float, spread: float) -> float:
    total = account.balance
    for side in (BUY, SELL):
        price = bid if side == BUY else bid + spread
        for k in range(account.count[side]):
            total += profit(rules, bar, side, account.lots[side, k], account.price[side, k], price)
            total += account.swap[side, k]
    return float(total)


@compiled
def observe(account: Record, rules: Record, bar: Record, bid: float, row: Any) -> None:
    """Fill `row` with what an EA would read from its terminal, in the order of `ACCOUNT_COLUMNS`."""
    row[EQUITY] = equity(account, rules, bar, bid, bar.spread)
    for side in (BUY, SELL):
        price = bid if side == BUY else bid + bar.spread
        floating = aged = 0.0
        for k in range(account.count[side]):
            gain = profit(rules, bar, side, account.lots[side, k], account.price[side, k], price)
            floating += gain
            aged += gain - abs(gain) * (bar.time - account.time[side, k]) / AGEING_SECONDS
        at = EQUITY + 1 + side * len(POSITION_COLUMNS)
        row[at], row[at + 1], row[at + 2] = account.held[side], floating, aged
        row[at + 3], row[at + 4] = account.take[side], account.stop[side]


@compiled
def open_lots(
    account: Record, rules: Record, bar: Record, side: int, lots: float, price: float, log: Any
) -> None:
    k = account.count[side]
    if rules.hedging or k == 0:
        account.opened += 1
        account.count[side] += 1
        account.lots[side, k], account.price[side, k], account.swap[side, k] = lots, price, 0.0
        account.time[side, k], account.ticket[side, k] = bar.time, account.opened
    else:
        k = 0
        account.lots[side, k] += lots
        account.price[side, k] += (price - account.price[side, k]) * lots / account.lots[side, k]
    account.held[side] += lots
    commission = -cents(rules.commission * lots)
    account.balance += commission
    _log_deal(account, log, side, False, SIGNAL, account.ticket[side, k], lots, price, commission, 0.0, 0.0)


@compiled
def close_lots(
    account: Record, rules: Record, bar: Record, side: int, lots: float, price: float, reason: int, log: Any
) -> None:
    """Close the oldest positions first, the last of them in part."""
    tolerance, closed = TINY * rules.lot_step, 0
    while lots > tolerance and closed < account.count[side]:
        size = account.lots[side, closed]
        part = size if lots > size - tolerance else lots
        swap = cents(account.swap[side, closed] * part / size)
        gain = profit(rules, bar, side, part, account.price[side, closed], price)
        account.balance += gain + swap
        ticket = account.ticket[side, closed]
        _log_deal(account, log, side, True, reason, ticket, part, price, 0.0, swap, gain)
        account.lots[side, closed] -= part
        account.swap[side, closed] -= swap
        account.held[side] -= part
        lots -= part
        closed += part == size
    account.count[side] -= closed
    for k in range(account.count[side] if closed else 0):
        account.lots[side, k] = account.lots[side, k + closed]
        account.price[side, k] = account.price[side, k + closed]
        account.time[side, k] = account.time[side, k + closed]
        account.ticket[side, k] = account.ticket[side, k + closed]
        account.swap[side, k] = account.swap[side, k + closed]
    if account.count[side] == 0:
        account.held[side] = account.take[side] = account.stop[side] = 0.0


@compiled
def charge_swap(account: Record, rules: Record, bar: Record) -> None:
    for side in (BUY, SELL):
        for k in range(account.count[side] if bar.swap[side] else 0):
            swap = bar.swap[side] * account.lots[side, k] * price_value(rules, bar, bar.open)
            account.swap[side, k] += cents(swap)


@compiled
def _log_deal(
    account: Record,
    log: Any,
    side: int,
    closing: bool,
    reason: int,
    ticket: int,
    lots: float,
    price: float,
    commission: float,
    swap: float,
    gain: float,
) -> None:
    if account.deals < len(log):
        deal = log[account.deals]
        deal.bar, deal.ticket = account.bar, ticket
        deal.side, deal.closing, deal.reason = side, closing, reason
        deal.lots, deal.price, deal.balance = lots, price, account.balance
        deal.commission, deal.swap, deal.profit = commission, swap, gain
    account.deals += 1
