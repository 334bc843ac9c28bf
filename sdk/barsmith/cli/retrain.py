from typing import TYPE_CHECKING, Any

import click

from barsmith.cli.market_options import reading_options
from barsmith.cli.recipe_options import device_option, plugin_option
from barsmith.cli.results import shows_result

if TYPE_CHECKING:
    from barsmith.evaluation.backtest import Backtest


@click.command("retrain")
@click.argument("name")
@click.option(
    "--bars", multiple=True, metavar="FILE", help="Holds the new bars. Default: the files last used."
)
@click.option("--to", "end", metavar="DATE", help="The end of the new bars, exclusive.")
@click.option("--conversion-bars", metavar="FILE", help="A newer file than the walk-forward was given.")
@reading_options
@device_option
@plugin_option
@shows_result
def command(**arguments: Any) -> "Backtest":
    """Extend NAME's walk-forward with new bars, and register a model trained on the latest.

    NAME@3 extends that version's, and a bare name the last. The recipe and the costs
    stay the same, so this counts as no new trial.
    """
    from barsmith.workflows.walkforward import retrain

    return retrain(**arguments)
