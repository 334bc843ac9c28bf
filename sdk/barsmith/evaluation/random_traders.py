"""Traders with no skill: each sends a strategy's own orders, at times that do not depend on the prices."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from barsmith.account import feed
from barsmith.core.arrays import Array
from barsmith.evaluation.trading import Record
from barsmith.market.market import Market
from barsmith.runtime.card import Card
from barsmith.signature import TARGET_LOTS

Sources = NDArray[np.int64]


@dataclass(frozen=True)
class RandomTraders:
    sharpes: Array
    """Per bar, of each trader."""
    rows: NDArray[np.int64]
    """The bars of the range at which `equity` is kept."""
    equity: Array
    """[trader, row]"""
    turnover: float
    """The lots that their orders ask to trade, as a multiple of the strategy's."""


def retimed(sides: Array, traders: int, at_once: int) -> Iterator[Sources]:
    """[trader, bar]: the bar of the strategy whose order each trader sends.

    The long, flat and short periods keep their order, and each side keeps its share of the time. So turnover
    and direction match. Each period gets a random length, and then all are shifted. A shift alone could
    repeat the timing of a strategy that trades by the time of day.
    """
    rng, count = np.random.default_rng(0), len(sides)
    edges = np.concatenate([[0], np.flatnonzero(np.diff(sides)) + 1, [count]])
    lengths, side = np.diff(edges), sides[edges[:-1]].astype(np.int64) + 1
    spare = np.bincount(side, lengths - 1)[side]
    middles = np.arange(count) + 0.5
    for done in range(0, traders, at_once):
        sources = np.empty((min(at_once, traders - done), count), np.int64)
        for row in sources:
            weights = (lengths - 0.999) * rng.exponential(size=len(lengths))
            stretched = 1 + spare * weights / np.bincount(side, weights)[side]
            source = np.interp(middles, np.concatenate([[0], stretched.cumsum()]), edges)
            shift = rng.integers(count)
            row[shift:], row[:shift] = source[: count - shift], source[count - shift :]
        yield sources


class RiskOrders:
    """A strategy's orders as shares of a full position and multiples of the ATR, to send at any other bar.

    With the strategy's own lots, a trader would risk too much in volatile periods, and score worse for it.
    """

    def __init__(self, record: Record, orders: Array, card: Card) -> None:
        market, symbol, sizing = record.market, record.market.symbol, card.sizing
        self.atr = _usable_atr(market, card)
        rates = np.broadcast_to(market.conversion.rates, len(market.bars))[market.first :]
        lots_per_money = sizing.risk / (sizing.min_stop * self.atr * symbol.contract_size * rates)
        self.full, self.band, self.symbol = market.terms.deposit * lots_per_money, sizing.band, symbol

        lots, own_full = orders[:, TARGET_LOTS], (record.equity[:-1].clip(1e-9) * lots_per_money)[:, None]
        wanted = (record.bars["wanted_lots"].to_numpy()[:, None] * [1, -1]).clip(0)
        # Each trader rounds for itself, so it starts from the lots before rounding, unless a guard cut them.
        rounded = (lots > 0) & (np.abs(wanted - lots) <= sizing.band * own_full + symbol.lot_step)
        self.relative = orders / self.atr[:, None]
        self.relative[:, TARGET_LOTS] = (np.where(rounded, wanted, lots) / own_full).clip(max=1)

    def at(self, sources: Sources) -> Array:
        """[trader, bar, ORDER_COLUMNS], sized for the deposit."""
        orders = self.relative.take(sources, axis=0)
        _size(orders, self.full, self.atr, self.band, self.symbol.min_lot, self.symbol.lot_step)
        return orders


def _usable_atr(market: Market, card: Card) -> Array:
    """As each bar opens. Over frozen bars it keeps its last value, or lots would be far too large."""
    period = min(card.sizing.atr_period, card.window - 1)
    ranges = feed.true_ranges(market.bars.values[market.first - period - 1 : -1])
    atr = np.convolve(ranges, np.ones(period) / period, "valid").clip(market.symbol.point)
    usable = ~feed.faulty(market.bars, market.first, card.window, card.sizing)
    return atr[np.maximum.accumulate(np.where(usable, np.arange(len(atr)), usable.argmax()))]


@njit(cache=True, nogil=True)
def _size(orders: Array, full: Array, atr: Array, band: float, min_lot: float, lot_step: float) -> None:
    """In place, with the rounding and the band that `Sizing` has."""
    for trader in range(len(orders)):
        for side in (0, 3):  # each side's columns are its lots, then its two distances
            lots = 0.0
            for bar in range(len(full)):
                order = orders[trader, bar]
                wanted = order[side] * full[bar]
                if wanted == 0:
                    lots = 0.0
                elif not (0 < lots <= full[bar] and abs(wanted - lots) < band * full[bar]):
                    lots = max(math.floor(wanted / lot_step + 1e-6) * lot_step, min_lot)
                order[side] = lots
                order[side + 1] *= atr[bar]
                order[side + 2] *= atr[bar]
