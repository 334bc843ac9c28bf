from typing import Any

import click

from barsmith.cli.models.halting import reminder
from barsmith.cli.output import json_option, report, table
from barsmith.core.errors import CorruptError
from barsmith.registry.halts import halt_of
from barsmith.registry.versions import Registry, Version

COLUMNS = ("algorithm", "symbol", "timeframe", "created")


@click.command("list")
@click.argument("name", required=False)
@json_option
def list_models(name: str | None, as_json: bool) -> None:
    """List every version, or those of one model."""
    registry = Registry()
    names = [name.partition("@")[0]] if name else registry.names()
    versions = [version for each in names for version in registry.versions(each)]
    rows = [_summary(registry, version) for version in versions]
    lines = [
        [f"{row['name']}@{row['version']}", *(row[key] for key in COLUMNS), ", ".join(row["aliases"])]
        for row in rows
    ]
    text = (
        table([["model", *COLUMNS, "aliases"], *lines])
        if rows
        else "No models yet; `barsmith train` makes one."
    )
    report({"models": rows}, "\n".join([text, *filter(None, map(reminder, names))]), as_json)


@click.command()
@click.argument("model")
@json_option
def show(model: str, as_json: bool) -> None:
    """Show what a version needs, what it saw and how it was made."""
    from barsmith.market.clocks import clock, typed
    from barsmith.registry.evaluations import evaluations_of
    from barsmith.registry.promotion import objection

    registry = Registry()
    version = registry.resolve(model)
    summary, manifest = _summary(registry, version), version.manifest
    card = manifest.card
    on = clock(card.clock)
    seen = [
        f"{typed(each.start, on) if each.has_start else 'all up'} to {typed(each.end, on)} ({on})"
        for each in card.seen or ()
    ]
    verdicts, refusal = [evaluation.summary() for evaluation in evaluations_of(version)], objection(version)
    promotions = [
        {"alias": alias, **move}
        for alias, moves in registry.history(version.name).items()
        for move in moves
        if move["version"] == version.number
    ]
    forced = [move for move in promotions if move.get("forced")]
    rows = [
        ("model", f"{version} ({card.algorithm})"),
        ("aliases", ", ".join(summary["aliases"]) or "none"),
        *(("halt", text) for text in [reminder(version.name)] if text),
        ("needs", f"{card.window} closed {card.timeframe} bars of {card.symbol.name}, on the clock {on}"),
        ("bars seen", "not declared" if card.seen is None else "; ".join(seen) or "none"),
        ("created", summary["created"]),
        ("file", version.path),
        *(("verdict", "{verdict}, by {method} on {period}. {reason}".format_map(each)) for each in verdicts),
        ("promotion", f"needs --force, because {refusal}" if refusal else "allowed"),
        *(("forced", f"to {move['alias']} at {move['time'][:19]}Z") for move in forced),
        *(("note", note) for note in manifest.provenance.notes),
    ]
    summary |= {"verdicts": verdicts, "promotions": promotions, "objection": refusal}
    report(manifest.model_dump(mode="json") | summary, table(rows), as_json)


@click.command()
@click.argument("model", required=False)
@json_option
def verify(model: str | None, as_json: bool) -> None:
    """Check a version's hashes and that it loads; with no MODEL, every version."""
    from barsmith.registry.model import verify as verified

    registry = Registry()
    everything = (version for name in registry.names() for version in registry.versions(name))
    whole, problems = [], []
    for version in [registry.resolve(model)] if model else everything:
        try:
            whole.append(str(verified(version).version))
        except CorruptError as error:
            problems.append(str(error))
    if problems:
        raise CorruptError(" ".join(problems))
    report({"verified": whole}, f"No damage in: {', '.join(whole)}." if whole else "No models yet.", as_json)


def _summary(registry: Registry, version: Version) -> dict[str, Any]:
    aliases = [alias for alias, number in registry.aliases(version.name).items() if number == version.number]
    row = version.summary() | {"aliases": aliases, "halt": halt_of(version.name).name.lower()}
    try:
        card, created = version.manifest.card, f"{version.manifest.created:%Y-%m-%dT%H:%M:%SZ}"
    except CorruptError:  # one damaged version must not hide the others
        return row | dict.fromkeys(COLUMNS, "") | {"algorithm": "damaged"}
    return row | dict(zip(COLUMNS, (card.algorithm, card.symbol.name, card.timeframe, created), strict=True))


COMMANDS = [list_models, show, verify]
