"""An exported model trading a market bar by bar, with its own position fed back to it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from barsmith.artifact.model import Model
from barsmith.market.market import Market
from barsmith.signature import ACCOUNT_COLUMNS, ORDER_COLUMNS, Outputs
from barsmith.sim.simulator import Simulator

Array = NDArray[np.float64]
Decide = Callable[[int, Array, Array], Outputs]
"""Given the number of the bar that is opening, one account and its limits."""
BARS_A_CHUNK = 4096  # market states held at once


@dataclass(frozen=True)
class Record:
    market: Market
    deals: pd.DataFrame
    bars: pd.DataFrame
    """Per bar: the orders at its open, `support`, `wanted_lots`, `position` (signed lots held as the
    next bar opens) and `equity` at its close."""

    @cached_property
    def equity(self) -> Array:
        """The deposit, then the equity at each close."""
        return np.concatenate([[self.market.terms.deposit], self.bars["equity"].to_numpy()])

    @cached_property
    def returns(self) -> Array:
        return returns_of(self.equity)


def returns_of(equity: Array) -> Array:
    """Each bar's change as a share of the equity before it. A ruined account has lost all, and no more."""
    before = equity[:-1]
    return np.divide(np.diff(equity), before, out=np.zeros(len(before)), where=before > 0).clip(min=-1)


def trade(market: Market, decide: Decide) -> Record:
    simulator = Simulator(market, log=True)
    limits = simulator.limits_at(market.range)
    orders, accounts = (
        np.empty((len(market), len(ORDER_COLUMNS))),
        np.empty((len(market), len(ACCOUNT_COLUMNS))),
    )
    support, wanted, equity = np.empty((3, len(market)))
    for row in range(len(market)):
        decision = decide(market.first + row, simulator.accounts, limits[row : row + 1])
        equity[row] = simulator.step(decision.orders, decision.support)[0]
        orders[row], accounts[row] = decision.orders, simulator.accounts
        support[row], wanted[row] = decision.support[0], decision.extras[0, 0]
    times = pd.DatetimeIndex(market.bars.times[market.first :].astype("datetime64[s]"), name="time")
    held = dict(zip(ACCOUNT_COLUMNS, accounts.T, strict=True))
    bars = pd.DataFrame(orders, times, ORDER_COLUMNS).assign(
        support=support,
        wanted_lots=wanted,
        position=(held["buy_lots"] - held["sell_lots"]).round(8),
        equity=equity,
    )
    return Record(market, simulator.deals(), bars)


def decisions_of(model: Model, market: Market) -> Decide:
    """Encodes each window once, many at a time, and leaves only the account half in the loop."""
    chunk, states, only = -1, np.empty(0), np.zeros(1, np.int64)

    def decide(bar: int, accounts: Array, limits: Array) -> Outputs:
        nonlocal chunk, states
        wanted, row = divmod(bar - market.first, BARS_A_CHUNK)
        if wanted != chunk:
            start = bar - row
            chunk, states = (
                wanted,
                model.encode(market.bars, np.arange(start, min(start + BARS_A_CHUNK, len(market.bars)))),
            )
        return model.act(states[row : row + 1], only, accounts, limits)

    return decide
