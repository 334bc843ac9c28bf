"""What a result is compared with: its own orders at other costs, buy and hold, and random traders."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from barsmith.account.simulator import Simulator
from barsmith.core.arrays import Array
from barsmith.evaluation.random_traders import RandomTraders, RiskOrders, retimed
from barsmith.evaluation.trading import Record, returns_of
from barsmith.market.market import Market
from barsmith.registry.deflated_sharpe import sharpe
from barsmith.runtime.card import Card
from barsmith.signature import OPEN, ORDER_COLUMNS, TARGET_LOTS, TICK_VALUE

RANDOM_TRADERS = 200
ORDERS_AT_ONCE = 2**18
CURVE_POINTS = 500
AMPLE_DEPOSIT = 1e11  # no margin call or daily loss interrupts a baseline


class Baselines:
    """Each curve is like `Record.equity`: the deposit, then the equity at each close."""

    def __init__(self, record: Record, card: Card | None = None) -> None:
        """`card` says how the strategy chose its lots. Without it they are taken to be fixed."""
        self.card = card
        self.record, self.market, self.deposit = record, record.market, record.market.terms.deposit

    @cached_property
    def orders(self) -> Array:
        """The strategy's orders, without what the support guard refused to open."""
        bars = self.record.bars
        orders = np.column_stack([bars[column].to_numpy() for column in ORDER_COLUMNS])
        refused = bars["support"].to_numpy() < self.market.terms.min_support
        held = np.maximum(bars["position"].to_numpy()[refused, None] * [1, -1], 0)
        orders[refused, TARGET_LOTS] = np.minimum(orders[refused, TARGET_LOTS], held)
        return orders

    @cached_property
    def sides(self) -> Array:
        """1, 0 or -1: the side that the strategy asked for at each bar."""
        return np.sign(_net_lots(self.orders))

    def at_costs(self, scale: float) -> Array:
        """The same orders, with spread, commission, slippage and swap charges multiplied."""
        equity = _simulator(self.market, cost_scale=scale).replay(self.orders[None])
        return np.concatenate([[self.deposit], equity[0]])

    @cached_property
    def buy_and_hold(self) -> Array:
        """The deposit's worth of the symbol, without leverage, paying the same spread and swap."""
        market, symbol = self.market, self.market.symbol
        lot_value = (
            market.bars.values[market.first, OPEN] * market.limits(market.first)[TICK_VALUE] / symbol.point
        )
        # A round position is traded and then scaled, since the deposit seldom buys a whole number of steps.
        orders = np.zeros((1, len(market), len(ORDER_COLUMNS)))
        orders[..., ORDER_COLUMNS.index("buy_lots")] = lots = min(100 * symbol.min_lot, symbol.max_lot)
        profit = _with_ample_deposit(market, max_lots=None).replay(orders)[0] - AMPLE_DEPOSIT
        return self.deposit * (1 + np.concatenate([[0.0], profit]) / (lots * lot_value))

    @cached_property
    def random(self) -> RandomTraders:
        count, card = len(self.market), self.card
        by_risk = RiskOrders(self.record, self.orders, card) if card and card.sizing.mode == "risk" else None
        simulator = _with_ample_deposit(self.market)
        equity = np.maximum(self.record.equity[:-1], self.deposit / 1000)
        rows = np.unique(np.linspace(0, count - 1, CURVE_POINTS).astype(np.int64))
        sharpes, curves, traded = [], [], 0.0
        for sources in retimed(self.sides, RANDOM_TRADERS, max(2, ORDERS_AT_ONCE // count)):
            orders = by_risk.at(sources) if by_risk else self.orders.take(sources, axis=0)
            simulator.reset(np.zeros(len(sources), np.int64))
            profit = np.diff(simulator.replay(orders), prepend=AMPLE_DEPOSIT)
            returns = (profit / (self.deposit if by_risk else equity[sources])).clip(min=-1)
            sharpes.append(sharpe(returns))
            curves.append(self.deposit * (1 + returns).cumprod(axis=1)[:, rows])
            traded += _lots_traded(orders)
        own = _lots_traded(by_risk.at(np.arange(count)[None]) if by_risk else self.orders)
        turnover = traded / RANDOM_TRADERS / own if own else 1.0
        return RandomTraders(np.concatenate(sharpes), rows, np.concatenate(curves), turnover)

    def outcome(self, equity: Array) -> dict[str, float]:
        return {
            "net_profit": round(float(equity[-1] - self.deposit), 2),
            "sharpe": float(sharpe(returns_of(equity)) * np.sqrt(self.market.bars_a_year)),
        }


def _net_lots(orders: Array) -> Array:
    return orders[..., TARGET_LOTS] @ [1.0, -1.0]


def _lots_traded(orders: Array) -> float:
    return float(np.abs(np.diff(_net_lots(orders), prepend=0)).sum())


def _simulator(market: Market, **changes: Any) -> Simulator:
    """Known orders need no warm-up, so a month after years of history costs only a month."""
    return Simulator(replace(market, bars=market.bars[market.first :], first=0, **changes))


def _with_ample_deposit(market: Market, **terms: Any) -> Simulator:
    return _simulator(market, terms=market.terms.model_copy(update={"deposit": AMPLE_DEPOSIT, **terms}))
