from typing import TYPE_CHECKING, Any

import click

from barsmith.cli.market_options import market_options
from barsmith.cli.results import shows_result

if TYPE_CHECKING:
    from barsmith.evaluate.backtest import Backtest


@click.command("backtest")
@click.argument("model")
@market_options()
@shows_result
def command(**arguments: Any) -> "Backtest":
    """Trade bars with MODEL's exported file, and judge whether the result is more than luck.

    The verdict is in_sample, collapsed, too_few_trades, unproven or edge. It goes on record, and the
    test counts as a trial against every later result on the same bars.
    """
    from barsmith.evaluate.backtest import backtest

    return backtest(**arguments)
