"""The account simulator as a vector environment: many episodes that take their steps together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from barsmith.account.simulator import Simulator
from barsmith.core.arrays import Array
from barsmith.market.market import Market
from barsmith.policy.sizing import Sizing
from barsmith.signature import MAX_LOT, MIN_LOT
from barsmith.sim.rewards import Outcome

RowNumbers = NDArray[np.int64]
FEWEST_LOT_STEPS = 25  # in a full position


@dataclass(frozen=True)
class State:
    """Episodes at the moment of a decision. Every array has one row per episode."""

    sizing: Sizing
    rows: RowNumbers
    scales: Tensor
    accounts: Array
    limits: Array

    @cached_property
    def account(self) -> Tensor:
        """The account features that a policy reads."""
        return self.sizing.account(*self.inputs)

    def orders(self, action: Tensor) -> Array:
        return self.sizing(action, *self.inputs)[0].numpy()

    @property
    def inputs(self) -> tuple[Tensor, Tensor, Tensor]:
        """The scales, accounts and limits, as the methods of `Sizing` take them."""
        return self.scales, torch.from_numpy(self.accounts), torch.from_numpy(self.limits)


class Step(NamedTuple):
    """One action of each episode, between the states at this decision and at the next."""

    before: State
    action: Tensor
    after: State

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.before.accounts, self.after.accounts, self.before.sizing.config.risk)

    @property
    def bars_held(self) -> RowNumbers:
        return (self.after.rows - self.before.rows).clip(1)


class VectorEnvironment:
    """Episodes on the range of `market`. A *row* counts bars from the bar `origin`, as feature tables do."""

    def __init__(self, market: Market, sizing: Sizing, scales: Tensor, origin: int) -> None:
        self.simulator = Simulator(market, sizing=sizing.config)
        self.sizing, self.scales, self.origin = sizing, scales, origin
        self.first_row, self.stop_row = market.first - origin, len(market.bars) - origin

    def reset(self, rows: ArrayLike) -> None:
        """Start one episode, with a fresh account, at each of these rows."""
        self.simulator.reset(np.asarray(rows) + self.origin)

    def restart(self, episodes: RowNumbers, rows: ArrayLike) -> None:
        """As `reset`, for some of the episodes."""
        self.simulator.restart(episodes, np.asarray(rows) + self.origin)

    @property
    def rows(self) -> RowNumbers:
        """Where each episode is. A finished one stays on the last row."""
        return self._rows_of(self.simulator.bar)

    def rows_at(self, shares: Array) -> RowNumbers:
        """The rows that lie these shares, from 0 to 1, of the way through the range."""
        return self.first_row + (shares * (self.stop_row - self.first_row - 1)).astype(np.int64)

    def next_decision(self, rows: ArrayLike) -> RowNumbers:
        """The first row, at or after each of these, whose bar does not open in the rollover."""
        return self._rows_of(self.simulator.next_decision(np.asarray(rows) + self.origin))

    def state(self) -> State:
        return self._state(self.simulator.accounts, self.simulator.bar)

    def account(self) -> Tensor:
        """The account features of each episode."""
        return self.state().account

    def step(self, orders: Array, *, keep: bool = True, every_bar: bool = False) -> State:
        """Trade until the next decision, which is after any rollover. With `every_bar`, trade one bar.

        With `keep=False` the result is only computed, and the episodes stay where they are.
        """
        if not every_bar:
            return self._state(*self.simulator.until_next_decision(orders, keep=keep))
        assert keep, "a single bar cannot be undone"
        self.simulator.step(orders)
        return self.state()

    def _rows_of(self, bars: RowNumbers) -> RowNumbers:
        return np.minimum(bars - self.origin, self.stop_row - 1)

    def _state(self, accounts: Array, bars: RowNumbers) -> State:
        rows = self._rows_of(bars)
        scales = torch.from_numpy(self.scales.numpy()[rows])
        return State(self.sizing, rows, scales, accounts, self.simulator.limits_at(rows + self.origin))


def full_position(market: Market, sizing: Sizing, scales: Tensor) -> tuple[Tensor, Tensor]:
    """With the market's deposit: the lots of full exposure at each of these scales, and the money at risk."""
    deposit = torch.tensor([[market.terms.deposit]], dtype=torch.float64)
    return sizing.units(scales, deposit, torch.from_numpy(market.limits())[None])[:2]


def with_ample_deposit(market: Market, sizing: Sizing, scales: Tensor, *, near_own: bool = False) -> Market:
    """The market with a deposit at which the smallest and the largest lot do not affect what is learned.

    `near_own` keeps the user's deposit if it is workable, so that validation notices positions that are too
    small to trade.
    """
    if not sizing.by_risk:
        return market
    min_lot, max_lot = market.limits()[[MIN_LOT, MAX_LOT]].tolist()
    usual_lots = float(full_position(market, sizing, scales)[0].median())
    lots = (min_lot * max_lot) ** 0.5
    if near_own:
        lots = min(lots, max(usual_lots, FEWEST_LOT_STEPS * min_lot))
    deposit = market.terms.deposit * lots / usual_lots
    return replace(market, terms=market.terms.model_copy(update={"deposit": round(deposit, 2)}))
