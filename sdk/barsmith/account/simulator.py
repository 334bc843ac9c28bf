"""Accounts that trade one market in lockstep. Collection, training, validation and backtests all use it."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barsmith.account import feed, records
from barsmith.account.settings import SizingConfig
from barsmith.account.steps import replay_all, step_all, step_along, step_through_rollover
from barsmith.core.arrays import Array, Mask
from barsmith.core.errors import InputError
from barsmith.market.market import Market
from barsmith.signature import EQUITY, ORDER_COLUMNS, SIDES, TICK_VALUE, flat_account

if TYPE_CHECKING:
    import pandas as pd

MAX_DEALS_PER_BAR = 6  # on average: each side opens once, closes that later, and closes a part
STEPS_PER_TASK = 50_000
DEFAULT_WINDOW = 256
NOT_FINITE = "The strategy gave an order that is not a finite number."
NO_LOG = np.empty(0, records.DEAL)


class Simulator:
    """Each account waits at the open of its own bar, having seen only the bars before it.

    `accounts` and `limits` are what the artifact takes; `step` takes the orders that it gives.
    Given the `sizing` of those orders, it opens nothing on a faulty feed, as an exported model does.
    """

    def __init__(
        self,
        market: Market,
        starts: ArrayLike | None = None,
        *,
        log: bool = False,
        sizing: SizingConfig | None = None,
    ) -> None:
        self.market = market
        self._tape, self._rules = records.tape(market), records.rules(market)
        if sizing:
            window = min(market.first, DEFAULT_WINDOW)
            self._tape["faulty"][market.first :] = feed.faulty(market.bars, market.first, window, sizing)
        self._logging, self._decisions = log, np.flatnonzero(self._tape["hold"] == 0)
        self._limits = market.limits()
        self._tick_values = self._tape["rate"] * market.symbol.point * market.symbol.contract_size
        self.reset([market.first] if starts is None else starts)

    def reset(self, starts: ArrayLike) -> None:
        """Fresh accounts, one at each of these bars."""
        count = len(np.asarray(starts))
        assert count == 1 or not self._logging, "deals are logged for one account"
        self._state = np.zeros(count, records.ACCOUNT)
        self._log = np.empty(MAX_DEALS_PER_BAR * len(self.market), records.DEAL) if self._logging else NO_LOG
        self._full_support = np.ones(count)
        self.bar: NDArray[np.int64] = self._state["bar"]
        self.accounts: Array = np.tile(flat_account(self.market.terms.deposit), (count, 1))
        self._place(np.arange(count), starts)

    def restart(self, which: ArrayLike, starts: ArrayLike) -> None:
        """Replace some accounts with fresh ones."""
        rows = np.asarray(which)
        self._state[rows] = np.zeros((), records.ACCOUNT)
        self._place(rows, starts)

    def _place(self, rows: NDArray[np.int64], starts: ArrayLike) -> None:
        bars = np.asarray(starts)
        if bars.size and not 0 <= bars.min() <= bars.max() < len(self._tape):
            raise InputError("An episode must start on one of the market's bars.")
        self._state["balance"][rows], self._state["day"][rows] = self.market.terms.deposit, -(2**62)
        self.bar[rows] = bars
        self.accounts = self.accounts.copy()
        self.accounts[rows] = flat_account(self.market.terms.deposit)

    @property
    def finished(self) -> Mask:
        return self.bar >= len(self._tape)

    @property
    def limits(self) -> Array:
        return self.limits_at(self.bar)

    def limits_at(self, bars: NDArray[np.int64]) -> Array:
        limits = np.empty((len(bars), len(self._limits)))
        limits[:] = self._limits
        limits[:, TICK_VALUE] = self._tick_values.take(bars, mode="clip")
        return limits

    def step(self, orders: Array, support: Array | None = None) -> Array:
        """Trade one bar. Returns each account's equity at that bar's close."""
        orders = _checked(orders, self._state.shape)
        support = self._full_support if support is None else support
        assert len(support) == len(orders)
        self.accounts, at_close = self.accounts.copy(), self.accounts[:, EQUITY].copy()
        step_all(self._state, self._rules, self._tape, orders, support, self._log, self.accounts, at_close)
        return at_close

    def step_along(self, orders: Array, support: Array, *, keep: bool = True) -> tuple[Array, Array]:
        """Trade a single account's next bars. Returns its columns after each, and its equity at each close.

        With `keep=False` the account is not changed, and a value that is not finite counts as 0.
        """
        assert len(self._state) == 1 and self.bar[0] + len(support) <= len(self._tape)
        orders = _checked(orders if keep else np.where(np.isfinite(orders), orders, 0), support.shape)
        observed, at_close = np.empty((len(orders), self.accounts.shape[1])), np.empty(len(orders))
        state, log = self._state_and_log(keep)
        step_along(state, self._rules, self._tape, orders, support, log, observed, at_close)
        if keep:
            self.accounts = observed[-1:]
        return observed, at_close

    def until_next_decision(self, orders: Array, *, keep: bool = True) -> tuple[Array, NDArray[np.int64]]:
        """Trade one bar and any rollover bars after it. Returns the accounts and each one's next bar.

        With `keep=False` the accounts are not changed, so many orders can be priced from one state.
        """
        state, log = self._state_and_log(keep)
        orders, observed = _checked(orders, state.shape), np.empty_like(self.accounts)
        step_through_rollover(state, self._rules, self._tape, orders, log, observed)
        if keep:
            self.accounts = observed
        return observed, state["bar"].copy()

    def _state_and_log(self, keep: bool) -> tuple[NDArray[np.void], NDArray[np.void]]:
        """The accounts' state and the log; without `keep`, a copy and no log."""
        if keep:
            return self._state, self._log
        # Copied as bytes, which is many times quicker than field by field.
        return self._state.view(np.uint8).copy().view(records.ACCOUNT), NO_LOG

    def next_decision(self, bars: ArrayLike) -> NDArray[np.int64]:
        """The first bar, at or after each of these, that does not open in the rollover."""
        return np.asarray(self._decisions.take(self._decisions.searchsorted(np.asarray(bars)), mode="clip"))

    def replay(self, orders: Array) -> Array:
        """Trade `orders[account, bar]` in parallel. Returns closing equities; `accounts` is not updated."""
        orders = _shaped(orders, (len(self._state), orders.shape[1]))
        if (self.bar + orders.shape[1] > len(self._tape)).any():
            raise InputError("There are more orders than bars left in the market.")
        at_close = np.empty(orders.shape[:2])

        def replay(rows: slice) -> bool:
            state = self._state[rows]
            return bool(replay_all(state, self._rules, self._tape, orders[rows], self._log, at_close[rows]))

        # Python threads: numba's would share OpenMP with torch, and change torch's number of threads.
        each = max(1, STEPS_PER_TASK // max(1, orders.shape[1]))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            if not all(pool.map(replay, (slice(k, k + each) for k in range(0, len(orders), each)))):
                raise InputError(NOT_FINITE)
        return at_close

    def deals(self) -> "pd.DataFrame":
        """The logged deals as the Strategy Tester lists them. `time` is the open of the deal's bar."""
        import pandas as pd

        log = self._log[: self._state["deals"][0]]
        return pd.DataFrame(
            {
                "time": self._tape["time"][log["bar"]].astype("datetime64[s]"),
                "position": log["ticket"],
                "type": np.array(SIDES)[log["side"] ^ log["closing"]],
                "direction": np.array(["in", "out"])[log["closing"]],
                "lots": log["lots"].round(8),
                "price": log["price"].round(self.market.symbol.digits + 2),
                **{name: log[name].round(2) + 0.0 for name in ("commission", "swap", "profit", "balance")},
                "reason": np.array(records.REASONS)[log["reason"]],
            }
        )


def _shaped(orders: Array, rows: tuple[int, ...]) -> Array:
    orders = np.ascontiguousarray(orders, np.float64)
    if orders.shape != (*rows, len(ORDER_COLUMNS)):
        raise InputError(f"Orders have the shape {orders.shape}, not {(*rows, len(ORDER_COLUMNS))}.")
    return orders


def _checked(orders: Array, rows: tuple[int, ...]) -> Array:
    orders = _shaped(orders, rows)
    if not math.isfinite(orders.sum()):
        raise InputError(NOT_FINITE)
    return orders
