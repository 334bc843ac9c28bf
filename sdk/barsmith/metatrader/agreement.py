"""Whether a model decides on a broker's bars as it does on the feed that it was trained on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barsmith.core.arrays import Array
from barsmith.core.errors import InputError
from barsmith.market import rollover
from barsmith.market.market import Market
from barsmith.registry.model import Model
from barsmith.signature import TARGET_LOTS, flat_account

MAX_BARS = 5000  # the latest that both feeds have


class Agreement(NamedTuple):
    bars: int
    """The number of bars on which a flat account would trade on either feed."""
    same_direction: float
    """The share of those on which it would trade the same way on both."""

    def __str__(self) -> str:
        if not self.bars:
            return "The model stays flat on both feeds, so there are no decisions to compare."
        return (
            f"Decisions agree on {self.same_direction:.1%} of the {self.bars:,} bars on which a flat account "
            "would trade on either feed."
        )


def agreement(model: Model, broker: Market, training: Market) -> Agreement:
    markets = [market.warmed_up(model.card.window) for market in (broker, training)]
    tradable = [_outside_rollover(market) for market in markets]
    shared, *rows = np.intersect1d(
        markets[0].bars.utc[tradable[0]], markets[1].bars.utc[tradable[1]], return_indices=True
    )
    if not len(shared):
        raise InputError(
            f"No bar of {broker.bars.source} opens at the same instant as one of {training.bars.source}."
        )
    ours, theirs = (
        _directions(model, market, bars[found[-MAX_BARS:]])
        for market, bars, found in zip(markets, tradable, rows, strict=True)
    )
    trading = (ours != 0) | (theirs != 0)
    count = int(trading.sum())
    return Agreement(count, float((ours == theirs)[trading].mean()) if count else float("nan"))


def _outside_rollover(market: Market) -> NDArray[np.int64]:
    bars = market.bars
    return market.range[~rollover.must_hold(bars.times, bars.clock, bars.timeframe)[market.range]]


def _directions(model: Model, market: Market, bars: NDArray[np.int64]) -> Array:
    accounts = np.tile(flat_account(market.terms.deposit), (len(bars), 1))
    limits = np.tile(market.limits(), (len(bars), 1))
    orders = model.act(model.encode(market.bars, bars), np.arange(len(bars)), accounts, limits).orders
    buy, sell = orders[:, TARGET_LOTS].T
    return np.asarray(np.sign(buy - sell))
