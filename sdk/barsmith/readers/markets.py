"""From a user's bars and options to a `Market`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from barsmith.core.arrays import Array
from barsmith.core.errors import InputError
from barsmith.market.bars import Bars
from barsmith.market.clocks import iso
from barsmith.market.conversion import needs_rate
from barsmith.market.market import Market
from barsmith.market.symbols import (
    Symbol,
    find_symbol,
    names_a_file,
    plausible_prices,
    same_symbol,
    symbol_named_in,
)
from barsmith.market.terms import Terms
from barsmith.readers.bars import read_bars
from barsmith.readers.options import ReadOptions
from barsmith.signature import PRICES


def open_market(bars: Any, *, expected: Symbol | None = None, **options: Any) -> Market:
    """Read `bars` (a file, several, a DataFrame or a Market) under `Terms` and `read_bars`' options.

    `expected` is the symbol of the model that will trade them.
    """
    if isinstance(bars, Market):
        return bars
    reading = ReadOptions.take(options)
    terms = Terms.parse({key: value for key, value in options.items() if value is not None})
    frame = read_bars(bars, **dict(reading))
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
    prices = series.values[:stop, PRICES]
    if until := frame.attrs.get("adjusted_until"):  # adjusted prices have any digits
        real = series.values[frame.index > until, PRICES]
        prices = real if len(real) else prices[-1:]
    if (digits := _checked_digits(symbol, prices[-1000:])) != symbol.digits:
        series = replace(series, spread=series.spread * 10.0 ** (symbol.digits - digits))
        notes += (f"The bars have {digits} digits; points here are {symbol.name}'s, of {symbol.point:g}.",)
    rates, doubts = None, tuple(frame.attrs.get("doubts", ()))
    if terms.conversion_bars and needs_rate(symbol, terms):
        rates = _rates(terms.conversion_bars, series)
    return Market(series[:stop], first, symbol, terms, notes=notes, doubts=doubts, conversion_bars=rates)


def _rates(path: Path, like: Bars) -> Bars:
    frame = read_bars(path)
    frame.attrs["clock"] = frame.attrs["clock"] or like.clock.name
    return Bars.of(frame)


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


def _checked_digits(symbol: Symbol, prices: Array) -> int:
    """The bars' digits, checked against the symbol's. Feeds may differ by one digit, or not round at all."""
    sample = prices.ravel()[-4000:]
    candidates = range(max(6, symbol.digits + 2))
    exact = (digits for digits in candidates if np.allclose(sample, sample.round(digits), rtol=1e-12, atol=0))
    digits = next(exact, symbol.digits) if len(np.unique(sample)) > 50 else symbol.digits
    if abs(digits - symbol.digits) > 1:
        raise InputError(
            f"These bars have {digits} digits but {symbol.name} has {symbol.digits}: "
            "check --symbol, or describe your broker's symbol in a TOML file."
        )
    lowest, highest = plausible_prices(symbol)
    if not lowest <= (price := float(np.median(sample))) <= highest:
        raise InputError(f"Prices near {price:g} cannot be {symbol.name}: check --symbol.")
    return digits
