import click

from barsmith.artifact.registry import LIVE, Registry, Version
from barsmith.cli.output import json_option, report

alias_option = click.option("--alias", default=LIVE, show_default=True, help="The alias to move.")


@click.command()
@click.argument("model")
@alias_option
@json_option
def promote(model: str, alias: str, as_json: bool) -> None:
    """Point an alias at MODEL. EAs follow NAME@live."""
    from barsmith.artifact.packing import verify

    registry = Registry()
    version = registry.resolve(model)
    verify(version)
    registry.promote(version, alias)
    _moved(version, alias, as_json)


@click.command()
@click.argument("name")
@alias_option
@json_option
def rollback(name: str, alias: str, as_json: bool) -> None:
    """Undo the last promotion of an alias."""
    name, _, named_alias = name.partition("@")
    _moved(Registry().rollback(name, named_alias or alias), named_alias or alias, as_json)


def _moved(version: Version, alias: str, as_json: bool) -> None:
    result = {"name": version.name, "version": version.number, "alias": alias}
    report(result, f"{version.name}@{alias} is now {version}.", as_json)


COMMANDS = [promote, rollback]
