"""A config's settings as options of their own, with its help and its checks."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import click
from pydantic import ValidationError

from barsmith.core.config import Config, reason_for
from barsmith.core.errors import InputError

Command = Callable[..., Any]
FLAGS = {"start": "--from", "end": "--to"}


def config_options(
    config: type[Config], names: Iterable[str] = (), metavars: Mapping[str, str] = {}
) -> Callable[[Command], Command]:
    """For the named settings, or all. `metavars` lists, for each, the settings that show it."""
    shown = {name: metavar for metavar, held in metavars.items() for name in held.split()}

    def checked(ctx: click.Context, option: click.Parameter, value: str | None) -> str | None:
        """At once, and under the name that the user typed."""
        try:
            if value is not None:
                config.model_validate({option.name: value})
        except ValidationError as error:
            for problem in error.errors():
                if problem["loc"][:1] == (option.name,):
                    raise InputError(
                        f"{option.opts[0]} cannot be {value!r}: {reason_for(problem)}."
                    ) from None
        return value

    def decorate(command: Command) -> Command:
        for name in reversed([*names] or [*config.model_fields]):
            default = config.model_fields[name].default
            command = click.option(
                FLAGS.get(name, f"--{name.replace('_', '-')}"),
                name,
                metavar=shown.get(name, "N"),
                callback=checked,
                help=config.help_for(name) + ("" if default is None else f" Default: {default}."),
            )(command)
        return command

    return decorate
