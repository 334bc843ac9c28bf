"""An exported model trades a market bar by bar, and sees its own position at each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from barsmith.account import feed
from barsmith.account.simulator import Simulator
from barsmith.core.arrays import Array
from barsmith.market.market import Market
from barsmith.registry.model import Model
from barsmith.signature import ACCOUNT_COLUMNS, ORDER_COLUMNS, Outputs

Decide = Callable[[int, Array, Array], Outputs]
"""Takes a bar's number, and the accounts and limits for that bar and the next ones. It may answer fewer."""
REACH = 24  # bars that a call decides, for each bar that a recent call got right
MOST_AHEAD = 512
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
    """Each bar's change as a share of the equity before it. The worst return is -1."""
    before = equity[:-1]
    return np.divide(np.diff(equity), before, out=np.zeros(len(before)), where=before > 0).clip(min=-1)


def trade(market: Market, decide: Decide) -> Record:
    """The decisions that one call per bar would give, in far fewer calls.

    Each call decides many bars, from a guess of the account at each. Decisions are kept up to the first wrong
    guess, and the others give the next guesses. These soon become exact, since lots and prices are rounded.
    """
    simulator, count = Simulator(market, log=True), len(market)
    limits, accounts = simulator.limits_at(market.range), simulator.accounts.repeat(count + 1, axis=0)
    orders, (support, wanted, equity) = np.empty((count, len(ORDER_COLUMNS))), np.empty((3, count))
    done, guessed, pace = 0, 0, 1.0
    while done < count:
        stop = min(done + round(REACH * pace), done + MOST_AHEAD, count)
        accounts[guessed:stop] = accounts[guessed]
        decision = decide(market.first + done, accounts[done:stop], limits[done:stop])
        guessed = done + len(decision.orders)
        ahead = slice(done, guessed)
        orders[ahead], support[ahead] = decision.orders, decision.support
        wanted[ahead] = decision.extras[:, 0]
        following, _ = simulator.step_along(orders[ahead], support[ahead], keep=False)
        right = (following[:-1] == accounts[done + 1 : guessed]).all(axis=1)
        settled = slice(done, done + 1 + int(right.cumprod().sum()))
        accounts[done + 1 : guessed + 1] = following
        _, equity[settled] = simulator.step_along(orders[settled], support[settled])
        done, pace = settled.stop, 0.8 * pace + 0.2 * (settled.stop - done)
    times = pd.DatetimeIndex(market.bars.times[market.first :].astype("datetime64[s]"), name="time")
    held = dict(zip(ACCOUNT_COLUMNS, accounts[1:].T, strict=True))
    bars = pd.DataFrame(orders, times, ORDER_COLUMNS).assign(
        support=support,
        wanted_lots=wanted,
        position=(held["buy_lots"] - held["sell_lots"]).round(8),
        equity=equity,
    )
    return Record(market, simulator.deals(), bars)


def decisions_of(model: Model, market: Market) -> Decide:
    """Encodes each window once, many at a time, and leaves only the account half in the loop."""
    first = max(market.first, model.card.window)
    faulty = feed.faulty(market.bars, first, model.card.window, model.card.sizing)

    @lru_cache(maxsize=1)
    def encoded(start: int) -> Array:
        return model.encode(market.bars, np.arange(start, min(start + BARS_A_CHUNK, len(market.bars))))

    def decide(bar: int, accounts: Array, limits: Array) -> Outputs:
        row = (bar - market.first) % BARS_A_CHUNK
        states = encoded(bar - row)[row : row + len(accounts)]
        count = len(states)
        outputs = model.act(states, np.arange(count), accounts[:count], limits[:count])
        feed.without_opening(outputs.orders, accounts[:count], faulty[bar - first :][:count])
        return outputs

    return decide
