from typing import TYPE_CHECKING, Any

import click

from barsmith.cli.study_options import resumable, study_options

if TYPE_CHECKING:
    from barsmith.evaluation.backtest import Backtest


@click.command("walkforward")
@study_options
def command(**arguments: Any) -> "Backtest":
    """Train ALGORITHM on the past and test it on what follows, fold by fold.

    The tests are joined and judged as one. A final model, trained on the latest bars, is registered
    and carries that verdict. After an interruption, the same command continues.
    """
    with resumable():
        from barsmith.workflows.walkforward import walkforward

        return walkforward(**arguments)
