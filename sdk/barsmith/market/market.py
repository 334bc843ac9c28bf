"""A market: bars, a symbol, a range to trade, and the terms on which it is traded."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from barsmith.errors import InputError
from barsmith.market.bars import Bars
from barsmith.market.clocks import iso
from barsmith.market.conversion import Conversion, conversion
from barsmith.market.costs import Costs
from barsmith.market.symbols import (
    BUILT_IN,
    Symbol,
    find_symbol,
    names_a_file,
    same_symbol,
    symbol_named_in,
)
from barsmith.market.terms import Terms
from barsmith.market.timeframes import DAY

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
    """Multiplies every cost, to ask what a result owes to them."""
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    """Reasons not to trust the bars, each with its cure. A result on such bars shows no edge."""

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
        return conversion(self.bars, self.symbol, self.terms, self.first)

    @cached_property
    def period(self) -> tuple[int, int]:
        """From the first traded bar's open to the last one's close, in UTC."""
        return int(self.bars.utc[self.first]), int(self.bars.utc[-1]) + self.bars.timeframe

    @cached_property
    def bars_a_year(self) -> float:
        """From whole weeks of the latest bars, so that weekends count however short the range is."""
        start = min(self.period[0], self.period[1] - 28 * DAY)
        week = 7 * DAY
        weeks = max(1, (self.period[1] - max(start, int(self.bars.utc[0]))) // week)
        count = len(self.bars) - int(self.bars.utc.searchsorted(self.period[1] - weeks * week))
        return count * YEAR / (weeks * week)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in (self.bars.values, self.bars.utc, self.bars.spread):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def between(self, first: int, stop: int) -> "Market":
        """The same market, trading bars `first` to `stop - 1`. Bars keep their numbers."""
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

    def limits(self, bar: int = -1) -> NDArray[np.float64]:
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
        point = self.limits()[1]
        buy, sell = costs.nightly_swap(self.bars.values[-1:, 3])[0] * point + 0.0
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


def open_market(bars: Any, *, expected: Symbol | None = None, **options: Any) -> Market:
    """Read `bars` (a file, several, a DataFrame or a Market) under `Terms` and `read_bars`' options.

    `expected` is the symbol of the model that will trade them.
    """
    if isinstance(bars, Market):
        return bars
    from barsmith.market.reading import read_bars

    given = {key: value for key, value in options.items() if value is not None}
    reading = {key: given.pop(key) for key in read_bars.__kwdefaults__ or () if key in given}
    terms = Terms.parse(given)
    frame = read_bars(bars, **reading)
    series = Bars.of(frame)
    symbol = _symbol(terms, series.source, expected)
    first = series.position(terms.start) if terms.start else 0
    stop = series.position(terms.end) if terms.end else len(series)
    if stop <= first:
        raise InputError(
            f"No bars lie between {terms.start or 'the start'} and {terms.end or 'the end'}: "
            f"{series.source} runs from {iso(series.times[0])} to {iso(series.times[-1])}."
        )
    notes = tuple(frame.attrs["notes"])
    prices = series.values[:stop, :4]
    if until := frame.attrs.get("adjusted_until"):  # adjusted prices have any digits
        real = series.values[frame.index > until, :4]
        prices = real if len(real) else prices[-1:]
    if (digits := _checked_digits(symbol, prices[-1000:])) != symbol.digits:
        series = replace(series, spread=series.spread * 10.0 ** (symbol.digits - digits))
        notes += (f"The bars have {digits} digits; points here are {symbol.name}'s, of {symbol.point:g}.",)
    return Market(
        series[:stop], first, symbol, terms, notes=notes, doubts=tuple(frame.attrs.get("doubts", ()))
    )


def _symbol(terms: Terms, source: str, expected: Symbol | None) -> Symbol:
    symbol = terms.symbol
    if isinstance(symbol, str):
        is_expected = expected and not names_a_file(symbol) and same_symbol(expected.name, symbol)
        symbol = expected if is_expected else find_symbol(symbol)
    if symbol is None:
        named = symbol_named_in(source)
        symbol = expected if expected and (not named or same_symbol(expected.name, named.name)) else named
    if symbol is None:
        raise InputError(f"The name of {source} does not say which symbol it holds: pass --symbol.")
    if expected and not same_symbol(expected.name, symbol.name):
        raise InputError(f"This model trades {expected.name}, but these bars are {symbol.name}.")
    return symbol


def _checked_digits(symbol: Symbol, prices: NDArray[np.float64]) -> int:
    """The bars' digits, unless they cannot be this symbol's. Feeds differ by one, and some do not round."""
    sample = prices.ravel()[-4000:]
    exact = (
        d
        for d in range(max(6, symbol.digits + 2))
        if np.allclose(sample, sample.round(d), rtol=1e-12, atol=0)
    )
    digits = next(exact, symbol.digits) if len(np.unique(sample)) > 50 else symbol.digits
    if abs(digits - symbol.digits) > 1:
        raise InputError(
            f"These bars have {digits} digits but {symbol.name} has {symbol.digits}: "
            "check --symbol, or describe your broker's symbol in a TOML file."
        )
    known, lowest, highest = BUILT_IN.get(symbol.name, (None, 0, 0))
    if known == symbol and not lowest <= (price := float(np.median(sample))) <= highest:
        raise InputError(f"Prices near {price:g} cannot be {symbol.name}: check --symbol.")
    return digits
