"""The options that choose an algorithm's parts and settings. They arrive as the keywords of `train`."""

from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any

import click

from barsmith.cli.config_options import config_options, stacked
from barsmith.core.config import Config
from barsmith.core.errors import InputError
from barsmith.core.text_files import read_toml
from barsmith.learn.catalog import catalog
from barsmith.learn.recipe import PART_KINDS, Recipe, RecipeOptions, nested

CHOICES = ("preset", *PART_KINDS)


def _load_plugins(ctx: click.Context, option: click.Parameter, files: tuple[str, ...]) -> tuple[str, ...]:
    for file in files:
        catalog().add_file(file)
    return files


plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE.py",
    callback=_load_plugins,
    help="Load a one-file plugin.",
)
device_option = click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True
)


def settings_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """`--config` and `--set` reach the command merged, as `settings`."""

    @click.option(
        "--config", type=click.Path(path_type=Path), metavar="FILE.toml", help="A file of settings."
    )
    @click.option("--set", "pairs", multiple=True, metavar="KEY=VALUE", help="A setting; wins over --config.")
    @plugin_option
    @wraps(command)
    def with_settings(config: Path | None, pairs: tuple[str, ...], **others: Any) -> Any:
        return command(settings=nested(read_toml(config) if config else {}, parse_pairs(pairs)), **others)

    return with_settings


part_options = config_options(RecipeOptions, [*CHOICES, "seed", "steps"], {"NAME": " ".join(CHOICES)})
recipe_options = stacked(part_options, device_option, settings_options)


def parse_pairs(pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair.strip().lstrip("="):
            raise InputError(f"--set takes KEY=VALUE, not {pair!r}.")
    return {key.strip(): value.strip() for key, _, value in (pair.partition("=") for pair in pairs)}


def describe_settings(recipe: Recipe) -> Iterator[tuple[str, str]]:
    """Each `key=default` that `--set` takes for this recipe, with its help."""
    yield from describe_config(recipe.trainer.config)
    for kind, choice in recipe.parts.items():
        yield from describe_config(choice.config, f"{kind}.")
    for name, choice in recipe.features.items():
        yield from describe_config(choice.config, f"feature.{name}.")


def describe_config(config: Config, prefix: str = "") -> Iterator[tuple[str, str]]:
    for name in type(config).model_fields:
        value = getattr(config, name)
        if isinstance(value, Config):
            yield from describe_config(value, f"{prefix}{name}.")
        else:
            typed = ",".join(map(str, value)) if isinstance(value, tuple) else "" if value is None else value
            typed = str(typed).lower() if isinstance(typed, bool) else typed
            yield f"{prefix}{name}={typed}", config.help_for(name)
