"""Saving a terminal's bars and symbol in the form that `train` reads, as Export.mq5 does."""

import json
import re
from pathlib import Path
from typing import NamedTuple, get_args

import pandas as pd

from barsmith.core.storage import write_atomically
from barsmith.market.symbols import Symbol, Weekday
from barsmith.market.timeframes import DAY
from barsmith.metatrader.terminal import Terminal, TerminalError, period_name


class Fetched(NamedTuple):
    bars_file: Path
    symbol_file: Path
    bars: int


def fetch(terminal: Terminal, timeframe: str, folder: Path, *, commission: float, count: int) -> Fetched:
    """The last `count` closed bars, or as many as the terminal keeps."""
    most = terminal.ask("terminal_info").maxbars - 1  # asking for more gives none at all
    rates = pd.DataFrame(terminal.rates(timeframe, 1, min(count, most)))
    if rates.empty:
        raise TerminalError(
            f"The terminal has no {timeframe} bars of {terminal.symbol} yet: try again shortly."
        )
    symbol = _symbol(terminal, float(rates["close"].iloc[-1]), commission)
    rates = rates.round(symbol.digits).astype({"time": "datetime64[s]"})
    stem = re.sub(r'[\\/:*?"<>|]', "_", terminal.symbol)
    fetched = Fetched(folder / f"{stem}_{period_name(timeframe)}.csv", folder / f"{stem}.toml", len(rates))
    entries = symbol.model_dump(exclude_none=True).items()
    write_atomically(fetched.bars_file, rates.to_csv(index=False, lineterminator="\n"))
    toml = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in entries)
    write_atomically(fetched.symbol_file, toml)
    return fetched


def _symbol(terminal: Terminal, price: float, commission: float) -> Symbol:
    info = terminal.specification()
    points = _points_per_swap(terminal, price)
    triple = dict(enumerate(get_args(Weekday), 1)).get(info.swap_rollover3days, "none")
    return Symbol.parse(
        {
            "name": terminal.symbol,
            "digits": info.digits,
            "contract_size": info.trade_contract_size,
            "base_currency": info.currency_base,
            "profit_currency": info.currency_profit,
            "spread": max(round(_mean_spread(terminal) / info.point, 1), 1.0),
            "commission": commission,
            "swap_long": None if points is None else round(points * info.swap_long, 6),
            "swap_short": None if points is None else round(points * info.swap_short, 6),
            "triple_swap_day": triple,
            "min_lot": info.volume_min,
            "max_lot": info.volume_max,
            "lot_step": info.volume_step,
            "stops_level": info.trade_stops_level,
        }
    )


def _mean_spread(terminal: Terminal) -> float:
    """Over the last day of ticks. A bar holds only its narrowest spread."""
    last = terminal.tick().time
    ticks = terminal.ask(
        "copy_ticks_range", terminal.symbol, last - DAY, last + 1, terminal.mt5.COPY_TICKS_INFO
    )
    spreads = (ticks["ask"] - ticks["bid"])[(ticks["bid"] > 0) & (ticks["ask"] >= ticks["bid"])]
    if not len(spreads):
        raise TerminalError(f"The terminal has no ticks of {terminal.symbol} yet: try again shortly.")
    return float(spreads.mean())


def _points_per_swap(terminal: Terminal, price: float) -> float | None:
    """The points in one unit of the broker's swap, or None if that is unknown."""
    mt5, info = terminal.mt5, terminal.specification()
    yearly = price / 100 / 360 / info.point
    base_price = 1.0 if info.currency_base == info.currency_profit else price
    modes = {
        mt5.SYMBOL_SWAP_MODE_DISABLED: 0.0,
        mt5.SYMBOL_SWAP_MODE_POINTS: 1.0,
        mt5.SYMBOL_SWAP_MODE_INTEREST_CURRENT: yearly,
        mt5.SYMBOL_SWAP_MODE_INTEREST_OPEN: yearly,
        mt5.SYMBOL_SWAP_MODE_CURRENCY_SYMBOL: base_price / info.trade_contract_size / info.point,
    }
    if point_value := terminal.point_value():
        modes[mt5.SYMBOL_SWAP_MODE_CURRENCY_DEPOSIT] = 1 / point_value
    return modes.get(info.swap_mode)
