import click

from barsmith.cli.models.halting import reminder
from barsmith.cli.output import json_option, note, report
from barsmith.core.errors import CorruptError, InputError, NotFoundError
from barsmith.market.symbols import same_symbol
from barsmith.registry.versions import LIVE, Registry, Version

alias_option = click.option("--alias", default=LIVE, show_default=True, help="The alias to move.")


@click.command()
@click.argument("model")
@alias_option
@click.option("--force", is_flag=True, help="Promote without an edge on record. That is recorded too.")
@json_option
def promote(model: str, alias: str, force: bool, as_json: bool) -> None:
    """Point an alias at MODEL, which needs an out-of-sample edge on record. EAs follow NAME@live."""
    from barsmith.registry.model import verify
    from barsmith.registry.promotion import check_promotion

    registry = Registry()
    version = registry.resolve(model)
    alias = registry.stored_alias(version.name, alias)
    verify(version)
    if change := _change_of_market(registry, version, alias):
        if not force:
            raise InputError(f"{change}: choose another --alias, or pass --force.")
        note(f"{change}: install and start them again.")
    grounds = check_promotion(version, force)
    registry.promote(version, alias, **grounds)
    if grounds["forced"]:
        note(f"Forced, and recorded as such: {grounds['objection']}.")
    elif lowered := " and ".join(grounds["lowered_costs"]):
        note(f"Its verdict assumed a lower {lowered}; it holds at the symbol's and the training's too.")
    _moved(version, alias, as_json, forced=grounds["forced"], verdict=grounds["verdict"])


@click.command()
@click.argument("name")
@alias_option
@json_option
def rollback(name: str, alias: str, as_json: bool) -> None:
    """Undo the last promotion of an alias."""
    name, _, named_alias = name.partition("@")
    alias = Registry().stored_alias(name, named_alias or alias)
    _moved(Registry().rollback(name, alias), alias, as_json)


def _change_of_market(registry: Registry, version: Version, alias: str) -> str | None:
    try:
        old, new = registry.resolve(f"{version.name}@{alias}").manifest.card, version.manifest.card
    except (NotFoundError, CorruptError):  # a new alias, or the damage that this promotion repairs
        return None
    if same_symbol(old.symbol.name, new.symbol.name) and old.timeframe == new.timeframe:
        return None
    return (
        f"The EAs that follow {version.name}@{alias} send {old.symbol.name} {old.timeframe} bars, and would "
        f"get no decisions from {version}, which trades {new.symbol.name} {new.timeframe}"
    )


def _moved(version: Version, alias: str, as_json: bool, **more: object) -> None:
    result = {"name": version.name, "version": version.number, "alias": alias, **more}
    report(result, f"{version.name}@{alias} is now {version}.", as_json)
    if halted := reminder(version.name):
        note(halted)


COMMANDS = [promote, rollback]
