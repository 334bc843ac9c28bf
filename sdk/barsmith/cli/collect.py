from typing import Any

import click
from pydantic_core import PydanticUndefined

import barsmith
from barsmith.cli.datasets import out_option, report_dataset
from barsmith.cli.market_options import market_options
from barsmith.cli.output import json_option
from barsmith.cli.recipe_options import settings_options
from barsmith.cli.wildcards import expanded
from barsmith.core.errors import InputError
from barsmith.learn.catalog import catalog
from barsmith.sim.settings import SourceConfig

SHORTCUTS = {"model": "--model", "histories": "--history", "episodes": "--episodes"}


class CollectCommand(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for name, part in catalog().parts("source").items():
            config = part.config or SourceConfig
            defaults = {key: field.default for key, field in config.model_fields.items() if key != "sizing"}
            settings = [
                (key if default in (None, PydanticUndefined) else f"{key}={default}", config.help_for(key))
                for key, default in defaults.items()
            ]
            with formatter.section(f"{name}: {part.help} Its settings"):
                formatter.write_dl(settings)


@click.command("collect", cls=CollectCommand)
@click.argument("source")
@out_option
@click.option("--model", metavar="MODEL", help="The version that trades, or whose density steers the search.")
@click.option(
    "--history",
    "histories",
    multiple=True,
    callback=expanded,
    metavar="FILE",
    help="A trade history; repeat for several.",
)
@click.option("--episodes", metavar="N", help="Default: enough to trade every bar ten times.")
@click.option("--preset", metavar="NAME", help="`article`: lots and points, and passes over the whole range.")
@click.option(
    "--algorithm",
    metavar="NAME",
    help="Take the sizing of this trainer, with the same --preset and settings.",
)
@market_options()
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same dataset.")
@settings_options
@json_option
def command(settings: dict[str, Any], as_json: bool, **arguments: Any) -> None:
    """Let SOURCE trade the bars, and write a dataset for `barsmith train --dataset`.

    --set takes the source's settings, and sizing.KEY.
    """
    settings |= {key: value for key in SHORTCUTS if (value := arguments.pop(key))}
    _check_shortcuts(arguments["source"], settings)
    report_dataset(barsmith.collect(settings=settings, **arguments), arguments["out"], as_json)


def _check_shortcuts(source: str, settings: dict[str, Any]) -> None:
    """So that an error names the option, not its setting."""
    fields = (catalog().get("source", source).config or SourceConfig).model_fields
    for key, option in SHORTCUTS.items():
        if key in settings and key not in fields:
            raise InputError(f"The source '{source}' takes no {option}.")
        if key not in settings and key in fields and fields[key].is_required():
            raise InputError(f"The source '{source}' needs {option}.")
