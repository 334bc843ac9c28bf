"""What a broker says about a symbol: built in for common pairs and metals, from a TOML file otherwise."""

import math
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from barsmith.core.config import Config
from barsmith.core.errors import InputError
from barsmith.core.text_files import read_toml

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday"]
Currency = Annotated[str, BeforeValidator(lambda code: code.upper() if isinstance(code, str) else code)]
ROLLOVER_WIDENING = 5


class Symbol(Config):
    name: str = Field(min_length=1, max_length=64)
    digits: int = Field(ge=0, le=10)
    """Decimals in a price; a point is one in the last of them."""
    contract_size: float = Field(gt=0)
    profit_currency: Currency = Field(pattern=r"^[A-Z]{3,5}$")
    base_currency: Currency = ""
    spread: float = Field(gt=0)
    """Points. The least spread charged in ordinary hours, whatever the file says."""
    rollover_spread: float | None = Field(default=None, gt=0)
    """Points. The least spread around the daily rollover; five times `spread` if not given."""
    commission: float = Field(default=0, ge=0)
    """Deposit currency per lot, in and out together."""
    swap_long: float | None = None
    """Points per night with MetaTrader's sign, so a charge is negative."""
    swap_short: float | None = None
    triple_swap_day: Weekday | Literal["none"] = "wednesday"
    """The night that is charged for the weekend; "none" where all seven nights are charged."""
    min_lot: float = Field(default=0.01, gt=0)
    max_lot: float = Field(default=500, gt=0)
    lot_step: float = Field(default=0.01, gt=0)
    stops_level: float = Field(default=0, ge=0)
    """Points. The least distance from the price to a stop."""

    @property
    def point(self) -> float:
        return float(10.0**-self.digits)


# Rough dollar values. They check that bars fit a symbol, and replace a missing conversion rate with a note.
DOLLARS = {
    "EUR": 1.1,
    "GBP": 1.3,
    "AUD": 0.7,
    "NZD": 0.65,
    "USD": 1.0,
    "CAD": 0.75,
    "CHF": 1.1,
    "JPY": 0.0075,
}
MAJOR_SPREADS = {"EURUSD": 12, "USDJPY": 14, "GBPUSD": 15, "AUDUSD": 14, "USDCAD": 18, "USDCHF": 17}
MAJOR_SPREADS |= {"NZDUSD": 18, "EURGBP": 17, "EURJPY": 20, "EURCHF": 20}
CROSS_SPREAD = 30
OTHERS = {  # digits, contract size, spread, lowest and highest plausible price
    "XAU": (2, 100, 30, 200, 50_000),
    "XAG": (3, 5000, 30, 3, 900),
    "BTC": (2, 1, 3000, 100, 10_000_000),
    "ETH": (2, 1, 300, 5, 500_000),
}


def _built_in() -> dict[str, tuple[Symbol, float, float]]:
    found = {}
    currencies = list(DOLLARS)  # in the order in which the market quotes them
    for rank, base in enumerate(currencies):
        for quote in currencies[rank + 1 :]:
            symbol = Symbol.model_construct(
                name=base + quote,
                digits=3 if quote == "JPY" else 5,
                contract_size=100_000.0,
                base_currency=base,
                profit_currency=quote,
                spread=float(MAJOR_SPREADS.get(base + quote, CROSS_SPREAD)),
            )
            usual = DOLLARS[base] / DOLLARS[quote]
            found[symbol.name] = (symbol, usual / 8, usual * 8)
    for base, (digits, contract_size, spread, lowest, highest) in OTHERS.items():
        symbol = Symbol.model_construct(
            name=f"{base}USD",
            digits=digits,
            contract_size=float(contract_size),
            base_currency=base,
            profit_currency="USD",
            spread=float(spread),
            triple_swap_day="wednesday" if base.startswith("X") else "none",
            max_lot=100.0,
        )
        found[symbol.name] = (symbol, lowest, highest)
    return found


BUILT_IN = _built_in()


def plausible_prices(symbol: Symbol) -> tuple[float, float]:
    """The lowest and the highest. Only built-in symbols have bounds."""
    built_in, lowest, highest = BUILT_IN.get(symbol.name, (None, 0, 0))
    return (lowest, highest) if built_in == symbol else (0, math.inf)


def same_symbol(ours: str, theirs: str) -> bool:
    """True for a broker's spelling of our symbol: EURUSD.m, EURUSDm, #EURUSD, eur/usd."""
    ours, theirs = (re.sub(r"[^A-Z0-9]", "", name.upper()) for name in (ours, theirs))
    shorter, longer = sorted((ours, theirs), key=len)
    # Short tickers must match whole: GOOG is not GOOGL.
    is_part = len(shorter) >= 5 and shorter in longer and not longer[len(shorter) :].isdigit()
    return ours == theirs or is_part


def symbol_named_in(text: str) -> Symbol | None:
    """The one built-in symbol that a file's name mentions."""
    letters = re.sub(r"[_/ -]", "", text.upper())
    named = [symbol for name, (symbol, _, _) in BUILT_IN.items() if name in letters]
    return named[0] if len(named) == 1 else None


def names_a_file(symbol: str) -> bool:
    """Notepad may add .txt, and EURUSD.toml.txt must not be taken for the built-in EURUSD."""
    return symbol.lower().endswith((".toml", ".txt"))


def find_symbol(name: str) -> Symbol:
    """A built-in symbol, or the one that a TOML file describes."""
    if names_a_file(name):
        values = read_toml(Path(name))
        try:
            return Symbol.parse(values)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    if symbol := symbol_named_in(name):
        return symbol
    raise InputError(
        f"Unknown symbol {name!r}: describe it in a TOML file (name, digits, contract_size, "
        "profit_currency, spread) and pass --symbol FILE.toml."
    )
