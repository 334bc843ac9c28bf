import click

from barsmith.cli.models import aliases, listing, moving


@click.group("models", commands=[*listing.COMMANDS, *aliases.COMMANDS, *moving.COMMANDS])
def command() -> None:
    """List, promote, roll back, verify and move versions. MODEL is NAME, NAME@3 or NAME@ALIAS."""
