from typing import TYPE_CHECKING, Any

import click

from barsmith.cli.study_options import resumable, study_options

if TYPE_CHECKING:
    from barsmith.evaluation.backtest import Backtest


@click.command("tune")
@click.option(
    "--search",
    multiple=True,
    metavar="KEY=VALUES",
    help="A setting to vary: LOW:HIGH, LOW:HIGH:log or A,B,C. Default: a few that often matter.",
)
@click.option("--trials", type=int, default=16, show_default=True, help="Settings to try.")
@click.option(
    "--holdout", type=float, default=0.2, show_default=True, help="The final share, never searched."
)
@study_options
def command(search: tuple[str, ...], **arguments: Any) -> "Backtest":
    """Search ALGORITHM's settings by walk-forward, and judge the best on a final, unseen period.

    After an interruption, the same command continues.
    """
    space = {key.strip(): values for key, _, values in (pair.partition("=") for pair in search)}
    with resumable():
        from barsmith.workflows.tune import tune

        return tune(search=space, **arguments)
