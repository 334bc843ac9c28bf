"""The commands that end in a verdict: `backtest`, `walkforward`, `retrain` and `tune`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

import barsmith
from barsmith.cli.config_options import config_options, stacked
from barsmith.cli.market_options import market_options, reading_options
from barsmith.cli.output import INTERRUPTED, note
from barsmith.cli.recipe_options import device_option, plugin_option, recipe_options
from barsmith.cli.results import shows_result
from barsmith.workflows.folds import FoldPlan
from barsmith.workflows.search_space import Search
from barsmith.workflows.workers import Workers

study_options = stacked(
    click.argument("algorithm"),
    click.option("--name", required=True, help="The model that gets a new version."),
    click.option("--folds", type=int, metavar="N", help="Test periods. Default: 4, or 2 in a search."),
    click.option("--anchored/--rolling", help=FoldPlan.help_for("anchored")),
    config_options(FoldPlan, ["train_bars", "purge"]),
    config_options(Workers, ["jobs", "ray"], {"ADDRESS": "ray"}),
    market_options(),
    recipe_options,
    shows_result,
)


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        note("Stopped. The finished models are kept: run the same command to continue.")
        sys.exit(INTERRUPTED)


@click.command()
@click.argument("model")
@market_options()
@shows_result
def backtest(**arguments: Any) -> Any:
    """Trade bars with MODEL's exported file, and judge whether the result is more than luck.

    Costs and the account default to those that the model was trained with.

    The verdict is in_sample, collapsed, too_few_trades, unproven or edge. The result stays on record:
    promotion reads every test of a version, and each test is a trial against others on the same bars.
    """
    return barsmith.backtest(**arguments)


@click.command()
@study_options
def walkforward(**arguments: Any) -> Any:
    """Train ALGORITHM on the past and test it on what follows, fold by fold.

    The tests are joined and judged as one. A final model, trained on the latest bars, is registered
    and carries that verdict. After an interruption, the same command continues.
    """
    with resumable():
        return barsmith.walkforward(**arguments)


@click.command()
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
def retrain(**arguments: Any) -> Any:
    """Extend NAME's walk-forward with new bars, and register a model trained on the latest.

    NAME@3 goes on from that version. The recipe and the costs stay the same, so
    this is not a new trial.
    """
    return barsmith.retrain(**arguments)


@click.command()
@click.option(
    "--search",
    multiple=True,
    metavar="KEY=VALUES",
    help="A setting to vary: LOW:HIGH, LOW:HIGH:log or A,B,C. Default: a few that often matter.",
)
@config_options(Search, metavars={"SHARE": "holdout"})
@study_options
def tune(search: tuple[str, ...], **arguments: Any) -> Any:
    """Search ALGORITHM's settings by walk-forward, and judge the best on a final, unseen period.

    After an interruption, the same command continues.
    """
    space = {key.strip(): values for key, _, values in (pair.partition("=") for pair in search)}
    with resumable():
        return barsmith.tune(search=space, **arguments)
