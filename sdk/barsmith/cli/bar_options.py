"""The options of every command that reads a bar file. Their names are `read_bars`' keywords."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
READING_KEYS = ("timezone", "timeframe", "date_order", "decimal", "columns", "stamped")
OPTIONS = (
    click.option(
        "--timezone",
        metavar="ZONE",
        help="The file's clock: NY+7, UTC, UTC+2, Europe/Athens... Default: what the file states or shows.",
    ),
    click.option("--timeframe", metavar="NAME", help="Build bars such as H1 from finer bars or ticks."),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
        help="How dates such as 01/02/03 are written, where the file does not show it.",
    ),
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"], case_sensitive=False),
        help="The decimal mark in prices such as 1,234, where the file does not show it.",
    ),
    click.option(
        "--columns",
        metavar="NAMES",
        help="The file's columns in order, where they are not recognised: time,open,high,low,close,-,volume.",
    ),
    click.option(
        "--stamped",
        type=click.Choice(["open", "close"], case_sensitive=False),
        help="Which end of a bar its time marks: close for NinjaTrader and TradeStation. Default: open.",
    ),
)


def reading_options(command: Command) -> Command:
    for option in reversed(OPTIONS):
        command = option(command)
    return command
