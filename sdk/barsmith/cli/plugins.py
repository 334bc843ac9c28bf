import re
from pathlib import Path
from string import Template

import click

from barsmith.cli.output import json_option, report, table
from barsmith.cli.recipe_options import plugin_option
from barsmith.core.errors import InputError
from barsmith.core.storage import checked_name
from barsmith.learn.catalog import KINDS, catalog

TEMPLATE = Path(__file__).parents[1] / "templates" / "plugin"


@click.group("plugins")
def command() -> None:
    """List plugins, or start a new one."""


@command.command("list")
@plugin_option
@json_option
def list_plugins(as_json: bool, plugins: tuple[str, ...]) -> None:
    """Show what each plugin registers, and what is wrong with any."""
    found = catalog()
    parts = [part for kind in KINDS for part in found.parts(kind).values()]
    listed, text = [], []
    for name, plugin in found.plugins.items():
        rows = [
            {"kind": part.kind, "name": part.name, "help": part.help} for part in parts if part.plugin == name
        ]
        problems = found.problems(name)
        listed.append({"name": name, "version": plugin.version, "parts": rows, "problems": problems})
        text += [
            f"{name} ({plugin.version})",
            table(["", *row.values()] for row in rows),
            *(f"  {p}" for p in problems),
        ]
    report({"plugins": listed}, "\n".join(filter(None, text)), as_json)


@command.command()
@click.argument("name")
@json_option
def new(name: str, as_json: bool) -> None:
    """Write an installable package in ./NAME, with a working trainer of that name and its test."""
    folder, package = Path(checked_name(name, "plugin")), "barsmith_" + re.sub(r"\W", "_", name.lower())
    if folder.exists():
        raise InputError(f"{folder.resolve()} already exists.")
    taken = {*catalog().plugins, *catalog().parts("trainer"), "proto"}
    if name.lower() in taken:
        raise InputError(f"'{name}' is already the name of a plugin or trainer.")
    for source in TEMPLATE.rglob("*.txt"):
        place = source.relative_to(TEMPLATE).with_suffix("")
        target = folder.joinpath(*(package if part == "package" else part for part in place.parts))
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(Template(source.read_text("utf-8")).substitute(name=name, package=package), "utf-8")
    steps = (
        f"  pip install -e ./{name} pytest\n  pytest {name}\n  barsmith train {name} --bars FILE --name MODEL"
    )
    report(
        {"name": name, "path": str(folder.resolve())}, f"Wrote {folder.resolve()}. Next:\n{steps}", as_json
    )
