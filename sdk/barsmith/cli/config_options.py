"""A config's settings as options of their own, with its help and its checks."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import click
from pydantic import ValidationError

from barsmith.core.config import Config, reason_for
from barsmith.core.errors import InputError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
FLAGS = {"start": "--from", "end": "--to"}


def config_options(
    config: type[Config], names: Iterable[str] = (), metavars: Mapping[str, str] = {}
) -> Decorator:
    """For the named settings, or all. `metavars` maps a metavar to the names of its settings."""
    shown = {name: metavar for metavar, held in metavars.items() for name in held.split()}

    def checked(ctx: click.Context, option: click.Parameter, value: str | None) -> str | None:
        """Check the value now, so that an error names the option that the user typed."""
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

    def option(name: str) -> Decorator:
        default = config.model_fields[name].default
        text = config.help_for(name) + ("" if default is None else f" Default: {default}.")
        flag = FLAGS.get(name, f"--{name.replace('_', '-')}")
        return click.option(flag, name, metavar=shown.get(name, "N"), callback=checked, help=text)

    return stacked(*map(option, [*names] or config.model_fields))


def stacked(*decorators: Decorator) -> Decorator:
    """The same as these decorators written one above another."""
    return lambda command: reduce(lambda inner, decorator: decorator(inner), reversed(decorators), command)
