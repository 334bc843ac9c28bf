import click

from barsmith.cli.models import aliases, halting, listing, moving


@click.group("models", commands=[*listing.COMMANDS, *aliases.COMMANDS, *halting.COMMANDS, *moving.COMMANDS])
def command() -> None:
    """List, promote, roll back, verify and move versions. MODEL is NAME, NAME@3 or NAME@ALIAS."""
