from pathlib import Path
from typing import Any

import click

from barsmith.cli.datasets import out_option, report_dataset
from barsmith.cli.market_options import market_options
from barsmith.cli.output import json_option
from barsmith.cli.recipe_options import parse_pairs, plugin_option
from barsmith.cli.wildcards import expanded
from barsmith.core.errors import InputError
from barsmith.core.text_files import read_toml
from barsmith.learn.catalog import catalog
from barsmith.learn.recipe import nested
from barsmith.sim.settings import SourceConfig

SHORTCUTS = {"model": "--model", "histories": "--history", "episodes": "--episodes"}


class CollectCommand(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for name, part in catalog().parts("source").items():
            config = part.config or SourceConfig
            settings = [
                (
                    key if field.is_required() or field.default is None else f"{key}={field.default}",
                    config.help_for(key),
                )
                for key, field in config.model_fields.items()
                if key != "sizing"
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
@market_options()
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same dataset.")
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE.toml", help="Settings from a file.")
@click.option(
    "--set", "pairs", multiple=True, metavar="KEY=VALUE", help="A setting of the source, or sizing.KEY."
)
@plugin_option
@json_option
def command(config: Path | None, pairs: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Let SOURCE trade the bars, and write a dataset for `barsmith train --dataset`."""
    from barsmith.workflows.collect import collect

    named = {key: value for key in SHORTCUTS if (value := arguments.pop(key))}
    settings = nested(read_toml(config) if config else {}, parse_pairs(pairs), named)
    _check_shortcuts(arguments["source"], settings)
    report_dataset(collect(settings=settings, **arguments), arguments["out"], as_json)


def _check_shortcuts(source: str, settings: dict[str, Any]) -> None:
    """In the words of the options, which are not the settings' names."""
    fields = (catalog().get("source", source).config or SourceConfig).model_fields
    for key, option in SHORTCUTS.items():
        if key in settings and key not in fields:
            raise InputError(f"The source '{source}' takes no {option}.")
        if key not in settings and key in fields and fields[key].is_required():
            raise InputError(f"The source '{source}' needs {option}.")
