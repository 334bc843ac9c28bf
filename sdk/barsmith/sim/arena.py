"""The simulator as agents meet it: observations and account features in, actions out."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from barsmith.account.simulator import Simulator
from barsmith.market.market import Market
from barsmith.policy.sizing import Sizing

Array = NDArray[np.float64]
FEWEST_LOT_STEPS = 25  # in a full position


def full_position(market: Market, sizing: Sizing, scales: Tensor) -> tuple[Tensor, Tensor]:
    """On the market's deposit: the lots of full exposure at each of these scales, and the money at risk."""
    deposit = torch.tensor([[market.terms.deposit]], dtype=torch.float64)
    return sizing.units(scales, deposit, torch.from_numpy(market.limits())[None])[:2]


def with_ample_deposit(market: Market, sizing: Sizing, scales: Tensor, *, near_own: bool = False) -> Market:
    """The market with a deposit at which the limits on lots do not shape what is learned.

    With `near_own` it stays the user's where that is workable, so that positions too small to trade show.
    """
    if not sizing.by_risk:
        return market
    _, _, min_lot, max_lot, *_ = market.limits()
    usual_lots = float(full_position(market, sizing, scales)[0].median())
    lots = float(min_lot * max_lot) ** 0.5
    if near_own:
        lots = min(lots, max(usual_lots, FEWEST_LOT_STEPS * float(min_lot)))
    deposit = market.terms.deposit * lots / usual_lots
    return replace(market, terms=market.terms.model_copy(update={"deposit": round(deposit, 2)}))


class Arena:
    """Episodes in lockstep. A *row* counts bars from `origin`, as in the session's tables."""

    def __init__(self, market: Market, sizing: Sizing, scales: Tensor, origin: int) -> None:
        self.simulator = Simulator(market, sizing=sizing.config)
        self.sizing, self.scales, self.origin = sizing, scales, origin
        self.first_row, self.stop_row = market.first - origin, len(market.bars) - origin

    def reset(self, rows: ArrayLike) -> None:
        self.simulator.reset(np.asarray(rows) + self.origin)

    @property
    def rows(self) -> NDArray[np.int64]:
        return self.rows_of(self.simulator.bar)

    def rows_of(self, bars: NDArray[np.int64]) -> NDArray[np.int64]:
        """A finished episode stays on the last row."""
        return np.minimum(bars - self.origin, self.stop_row - 1)

    def account(self, accounts: Array | None = None, rows: NDArray[np.int64] | None = None) -> Tensor:
        """The account features of each episode now, or of other accounts at other rows."""
        return self.sizing.account(*self._state(accounts, rows))

    def orders(self, action: Tensor) -> Array:
        return self.sizing(action, *self._state(None, None))[0].numpy()

    def _state(self, accounts: Array | None, rows: NDArray[np.int64] | None) -> tuple[Tensor, Tensor, Tensor]:
        rows = self.rows if rows is None else rows
        accounts = self.simulator.accounts if accounts is None else accounts
        limits = self.simulator.limits_at(rows + self.origin)
        return (
            torch.from_numpy(self.scales.numpy()[rows]),
            torch.from_numpy(accounts),
            torch.from_numpy(limits),
        )
