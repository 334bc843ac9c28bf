from typing import TYPE_CHECKING, Any

import click

from barsmith.cli.market_options import market_options
from barsmith.cli.results import shows_result

if TYPE_CHECKING:
    from barsmith.evaluation.backtest import Backtest


@click.command("backtest")
@click.argument("model")
@market_options()
@shows_result
def command(**arguments: Any) -> "Backtest":
    """Trade bars with MODEL's exported file, and judge whether the result is more than luck.

    Costs and the account default to those that the model was trained with.

    The verdict is in_sample, collapsed, too_few_trades, unproven or edge. The result goes on record for
    good: promotion reads every test of a version, and each is a trial against others on the same bars.
    """
    from barsmith.evaluation.backtest import backtest

    return backtest(**arguments)
