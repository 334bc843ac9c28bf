"""A market: bars, a symbol, a range to trade, and the terms on which it is traded."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from barsmith.core.arrays import Array
from barsmith.core.errors import InputError
from barsmith.market.bars import Bars
from barsmith.market.clocks import iso
from barsmith.market.conversion import Conversion, conversion
from barsmith.market.costs import Costs
from barsmith.market.symbols import Symbol
from barsmith.market.terms import Terms
from barsmith.market.timeframes import DAY, WEEK
from barsmith.signature import CLOSE, TICK_VALUE

YEAR = 365.25 * DAY


@dataclass(frozen=True)
class Market:
    bars: Bars
    """Ends where the range ends, so nothing later can leak in."""
    first: int
    """The first bar that may be traded."""
    symbol: Symbol
    terms: Terms
    cost_scale: float = 1.0
    """Multiplies every cost, to show how much a result depends on costs."""
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    """Reasons not to trust the bars, each with a remedy. A result on such bars shows no edge."""
    conversion_bars: Bars | None = None
    """The bars of the file that `terms.conversion_bars` names."""

    def __len__(self) -> int:
        return len(self.bars) - self.first

    @property
    def range(self) -> NDArray[np.int64]:
        return np.arange(self.first, len(self.bars))

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.symbol, self.terms)

    @cached_property
    def conversion(self) -> Conversion:
        return conversion(self.bars, self.symbol, self.terms, self.first, self.conversion_bars)

    @cached_property
    def period(self) -> tuple[int, int]:
        """From the first traded bar's open to the last one's close, in UTC."""
        return int(self.bars.utc[self.first]), int(self.bars.utc[-1]) + self.bars.timeframe

    @cached_property
    def bars_a_year(self) -> float:
        """From whole weeks of the latest bars, so that weekends count however short the range is."""
        start = min(self.period[0], self.period[1] - 28 * DAY)
        weeks = max(1, (self.period[1] - max(start, int(self.bars.utc[0]))) // WEEK)
        count = len(self.bars) - int(self.bars.utc.searchsorted(self.period[1] - weeks * WEEK))
        return count * YEAR / (weeks * WEEK)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in (self.bars.values, self.bars.utc, self.bars.spread):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def between(self, first: int, stop: int) -> "Market":
        """The same market, trading bars `first` to `stop - 1`. Bar indices do not change."""
        return replace(self, bars=self.bars[:stop], first=first)

    def warmed_up(self, window: int, least: int = 1) -> "Market":
        """Starts no earlier than the first bar with `window` closed bars before it."""
        first = max(self.first, window)
        if len(self.bars) - first < least:
            raise InputError(
                f"Too few bars: this needs {window} for warm-up and then {least} in the range, but "
                f"{self.bars.source} has {self.first} before the range and {len(self)} in it."
            )
        return replace(self, first=first)

    def limits(self, bar: int = -1) -> Array:
        """The symbol's limits at a bar's open, in the order of `LIMIT_COLUMNS`."""
        symbol = self.symbol
        rate = np.broadcast_to(self.conversion.rates, len(self.bars))[bar]
        max_lot = min(symbol.max_lot, self.terms.max_lots or np.inf)
        tick_value = symbol.point * symbol.contract_size * rate
        return np.array(
            [symbol.point, tick_value, symbol.min_lot, max_lot, symbol.lot_step, symbol.stops_level]
        )

    def describe(self) -> list[str]:
        """What is traded and what it costs, in points and in money."""
        costs, money = self.costs, self.terms.currency
        point = self.limits()[TICK_VALUE]
        buy, sell = costs.nightly_swap(self.bars.values[-1:, CLOSE])[0] * point + 0.0
        assumed = self.terms.swap is None and None in (self.symbol.swap_long, self.symbol.swap_short)
        at_least = "at least " if self.terms.spread is None else ""
        lines = [
            f"{self.symbol.name}: {len(self):,} bars from {iso(self.bars.times[self.first])} "
            f"to {iso(self.bars.times[-1])} ({self.bars.clock}).",
            f"Costs per lot: spread {at_least}{costs.spread:g} points ({costs.spread * point:.2f} {money}), "
            f"{costs.rollover_spread:g} at the rollover; commission {costs.commission:.2f} {money}; "
            f"{'assumed ' if assumed else ''}swap {buy:.2f} long and {sell:.2f} short a night.",
            self.conversion.label,
            *self.notes,
            *self.doubts,
        ]
        return [line for line in lines if line]
