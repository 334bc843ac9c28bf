"""Spread and swap for each bar. A file's spread is the bar's minimum, so it is raised to a floor."""

from dataclasses import dataclass

import numpy as np

from barsmith.core.arrays import Array
from barsmith.market import rollover
from barsmith.market.clocks import Clock, Times
from barsmith.market.symbols import ROLLOVER_WIDENING, Symbol
from barsmith.market.terms import Terms

ASSUMED_SWAP = 0.025 / 360  # of the price, each night, on both sides


@dataclass(frozen=True)
class Costs:
    symbol: Symbol
    terms: Terms

    @property
    def spread(self) -> float:
        return self.symbol.spread if self.terms.spread is None else self.terms.spread

    @property
    def rollover_spread(self) -> float:
        floor = self.symbol.rollover_spread or ROLLOVER_WIDENING * self.symbol.spread
        return max(floor, 2 * self.spread)

    @property
    def max_spread(self) -> float:
        return self.rollover_spread if self.terms.max_spread is None else self.terms.max_spread

    @property
    def commission(self) -> float:
        return self.symbol.commission if self.terms.commission is None else self.terms.commission

    def spreads(self, recorded: Array, times: Times, clock: Clock, timeframe: int) -> tuple[Array, Array]:
        """In points: the spread at each bar's open, and the spread for stops inside the bar."""
        ordinary = np.maximum(recorded, self.spread) if self.terms.spread is None else self.spread
        wide = np.maximum(recorded, self.rollover_spread)
        return (
            np.where(rollover.opens_in_rollover(times, clock), wide, ordinary),
            np.where(rollover.touches_rollover(times, clock, timeframe), wide, ordinary),
        )

    def nightly_swap(self, prices: Array) -> Array:
        """In points, for a buy and a sell at each price; a charge is negative."""
        swap = np.empty((len(prices), 2))
        for side, stated in enumerate((self.symbol.swap_long, self.symbol.swap_short)):
            if self.terms.swap is not None:  # people type a charge with either sign
                stated = -abs(self.terms.swap)
            swap[:, side] = -ASSUMED_SWAP * prices / self.symbol.point if stated is None else stated
        return swap
