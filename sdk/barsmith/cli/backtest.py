from typing import Any

import click

from barsmith.cli.market_options import market_options
from barsmith.cli.output import json_option, note, report, table


@click.command("backtest")
@click.argument("model")
@market_options()
@json_option
def command(model: str, as_json: bool, **market: Any) -> None:
    """Trade bars with MODEL's exported file: decide on closed bars, fill at the next open."""
    from barsmith.evaluate.backtest import backtest

    result = backtest(model, **market)
    note("\n".join(result.record.market.describe()))
    summary = result.figures | {"verdict": result.verdict}
    report(summary, table(summary.items()), as_json)
