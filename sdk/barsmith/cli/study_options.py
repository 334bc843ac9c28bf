"""The options that `walkforward` and `tune` share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from barsmith.cli.config_options import config_options
from barsmith.cli.market_options import market_options
from barsmith.cli.output import note
from barsmith.cli.recipe_options import recipe_options
from barsmith.cli.results import shows_result
from barsmith.cli.train import INTERRUPTED
from barsmith.workflows.workers import Workers

OPTIONS = [
    click.argument("algorithm"),
    click.option("--name", required=True, help="The model that gets a new version."),
    click.option(
        "--folds", type=int, metavar="N", help="Test periods. Default: 4 in a walk-forward, 2 in a search."
    ),
    click.option(
        "--train-bars", type=int, metavar="N", help="Bars that each model trains on. Default: half."
    ),
    click.option(
        "--anchored/--rolling", help="Train from the range's start, or on the latest bars (default)."
    ),
    click.option("--purge", type=int, metavar="N", help="Bars left out before each test. Default: 24."),
    config_options(Workers, ["jobs", "ray"], {"ADDRESS": "ray"}),
    market_options(),
    recipe_options,
    shows_result,
]


def study_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        note("Stopped. The finished models are kept: run the same command to continue.")
        sys.exit(INTERRUPTED)
