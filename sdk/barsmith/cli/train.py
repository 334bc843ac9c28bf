import sys
from typing import Any

import click

import barsmith
from barsmith.cli.market_options import market_options
from barsmith.cli.output import INTERRUPTED, json_option, note, report_version
from barsmith.cli.recipe_options import CHOICES, describe_settings, recipe_options
from barsmith.learn.catalog import catalog
from barsmith.learn.recipe import Recipe


class TrainCommand(click.Command):
    """`--help` lists the algorithms, or the settings of the one that is named."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if set(args) & set(ctx.help_option_names):
            ctx.meta["typed"] = self.make_parser(ctx).parse_args(list(args))[0]
        return super().parse_args(ctx, args)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        typed: dict[str, Any] = {
            key: value for key, value in ctx.meta.get("typed", {}).items() if isinstance(value, str | list)
        }
        for file in typed.get("plugins", ()):
            catalog().add_file(file)
        if algorithm := typed.get("algorithm"):
            recipe = Recipe.resolve(algorithm, **{kind: typed[kind] for kind in CHOICES if kind in typed})
            with formatter.section(f"Settings of {algorithm}, for --set or --config"):
                formatter.write_dl(list(describe_settings(recipe)))
        else:
            with formatter.section("Algorithms (`barsmith train ALGORITHM --help` lists its settings)"):
                formatter.write_dl([(name, part.help) for name, part in catalog().parts("trainer").items()])


@click.command("train", cls=TrainCommand)
@click.argument("algorithm")
@click.option("--name", required=True, help="The model that gets a new version.")
@market_options()
@recipe_options
@click.option(
    "--dataset", metavar="DATASET", help="Learn from collected experience, with no new interaction."
)
@click.option("--init", metavar="MODEL", help="Start from a version's weights and settings.")
@click.option("--resume", is_flag=True, help="Continue the run that this command began.")
@json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Train ALGORITHM, export it and register the next version. Ctrl-C saves the run."""
    try:
        version = barsmith.train(**arguments).version
    except KeyboardInterrupt as stop:
        note(f"{stop.args[0] if stop.args else 'Stopped.'} Run the same command with --resume to continue.")
        sys.exit(INTERRUPTED)
    report_version(version, as_json)
