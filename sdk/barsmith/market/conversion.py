"""The value of a symbol's profit currency in the deposit currency, bar by bar."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from barsmith.core.arrays import Array
from barsmith.core.errors import InputError
from barsmith.market.bars import Bars
from barsmith.market.clocks import iso
from barsmith.market.symbols import DOLLARS, Symbol, symbol_named_in
from barsmith.market.terms import Terms
from barsmith.market.timeframes import WEEK
from barsmith.signature import CLOSE, OPEN


class Conversion(NamedTuple):
    rates: Array | float
    by_own_price: bool
    """USDJPY on a dollar account: each deal converts at its own price."""
    label: str


def needs_rate(symbol: Symbol, terms: Terms) -> bool:
    return terms.currency not in (symbol.profit_currency, symbol.base_currency)


def conversion(bars: Bars, symbol: Symbol, terms: Terms, first: int, series: Bars | None) -> Conversion:
    profit, deposit = symbol.profit_currency, terms.currency
    if profit == deposit:
        return Conversion(1.0, False, "")
    if symbol.base_currency == deposit:
        return Conversion(1 / bars.values[:, OPEN], True, f"{profit} converts at the symbol's own price.")
    if terms.conversion_bars and series:
        rates = _from_series(terms.conversion_bars, series, bars, profit, deposit, first)
        return Conversion(rates, False, f"{profit} converts by {terms.conversion_bars.name}.")
    if terms.conversion_rate:
        label = f"{profit} converts at a constant {terms.conversion_rate:g} {deposit}."
        return Conversion(terms.conversion_rate, False, label)
    if profit in DOLLARS and deposit in DOLLARS:
        rate = DOLLARS[profit] / DOLLARS[deposit]
        label = f"{profit} converts at an assumed constant {rate:.4g} {deposit}; --conversion-bars is exact."
        return Conversion(rate, False, label)
    raise InputError(
        f"Profit is in {profit} and the deposit in {deposit}: pass --conversion-bars or --conversion-rate."
    )


def _from_series(path: Path, series: Bars, bars: Bars, profit: str, deposit: str, first: int) -> Array:
    pair = symbol_named_in(path.name)
    direct, inverse = profit + deposit, deposit + profit
    names = [pair.name] if pair else [name for name in (direct, inverse) if name in path.name.upper()]
    if names not in ([direct], [inverse]):
        raise InputError(f"The name of {path.name} must say whether it holds {direct} or {inverse}.")
    opened, wanted = series.utc, bars.utc
    latest = (opened.searchsorted(wanted, side="right") - 1).clip(0)
    age = wanted - opened[latest]
    if (uncovered := np.flatnonzero((age[first:] < 0) | (age[first:] > WEEK + series.timeframe))).size:
        raise InputError(f"{path.name} has no rate for {iso(bars.times[first + uncovered[0]])}.")
    # A bar's close is known only once it has ended.
    prices = np.where(age >= series.timeframe, series.values[latest, CLOSE], series.values[latest, OPEN])
    return prices if names == [direct] else 1 / prices
