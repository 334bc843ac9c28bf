"""The MARKET options that commands share. They arrive as the keywords of `open_market`."""

import click

from barsmith.cli.config_options import Decorator, config_options, stacked
from barsmith.market.terms import Terms
from barsmith.readers.options import ReadOptions

METAVARS = {
    "DATE": "start end",
    "POINTS": "spread swap slippage max_spread",
    "MONEY": "commission deposit",
    "PERCENT": "stop_out daily_loss",
    "NAME": "symbol currency timeframe",
    "NAMES": "columns",
    "ZONE": "timezone",
    "dmy|mdy|ymd": "date_order",
    "point|comma": "decimal",
    "open|close": "stamped",
    "FILE": "conversion_bars",
    "hedging|netting": "account",
}
reading_options = config_options(ReadOptions, metavars=METAVARS)


def market_options(*names: str) -> Decorator:
    """`--bars`, the options for reading them, and the named `Terms` (all of them by default)."""
    bars = click.option(
        "--bars", required=True, multiple=True, metavar="FILE", help="A bar file; repeat for several."
    )
    return stacked(bars, config_options(Terms, names, METAVARS), reading_options)
