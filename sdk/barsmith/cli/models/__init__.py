import click

from barsmith.cli.models import aliases, halting, importing, listing, moving, triton


@click.group(
    "models",
    commands=[
        *listing.COMMANDS,
        importing.command,
        *aliases.COMMANDS,
        *halting.COMMANDS,
        *moving.COMMANDS,
        *triton.COMMANDS,
    ],
)
def command() -> None:
    """List, promote, roll back, verify and move versions. MODEL is NAME, NAME@3 or NAME@ALIAS."""
