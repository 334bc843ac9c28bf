"""Wildcards in parameters that take several files, which Windows shells leave to the program."""

import click

from barsmith.core.storage import matching


def expanded(ctx: click.Context, parameter: click.Parameter, patterns: tuple[str, ...]) -> tuple[str, ...]:
    """A click callback. A pattern that matches nothing stays, for the command to report."""
    return tuple(file for pattern in patterns for file in matching(pattern) or [pattern])
