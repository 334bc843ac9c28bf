"""The MARKET options that commands share. They arrive as the keywords of `open_market`."""

from collections.abc import Callable
from typing import Any

import click

from barsmith.cli.bar_options import reading_options
from barsmith.market.terms import Terms

FLAGS = {"start": "--from", "end": "--to"}
METAVARS = {
    "DATE": "start end",
    "POINTS": "spread swap slippage max_spread",
    "MONEY": "commission deposit",
    "PERCENT": "stop_out daily_loss",
    "NAME": "symbol currency",
    "FILE": "conversion_bars",
    "hedging|netting": "account",
}


def market_options(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`--bars`, the options for reading them, and the named `Terms` (all of them by default)."""
    metavars = {name: metavar for metavar, held in METAVARS.items() for name in held.split()}

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        command = reading_options(command)
        for name, field in reversed(Terms.model_fields.items()):
            if not names or name in names:
                default = "" if field.default is None else f" Default: {field.default}."
                flag = FLAGS.get(name, f"--{name.replace('_', '-')}")
                option = click.option(
                    flag, name, metavar=metavars.get(name, "N"), help=f"{field.description}{default}"
                )
                command = option(command)
        return click.option(
            "--bars", required=True, multiple=True, metavar="FILE", help="A bar file; repeat for several."
        )(command)

    return decorate
