from pathlib import Path

import click

from barsmith.cli.output import json_option, report
from barsmith.registry.versions import Registry


@click.command()
@click.argument("model")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Default: NAME-VERSION.zip.")
@json_option
def pack(model: str, out: Path | None, as_json: bool) -> None:
    """Write a version as one file, to move it to another machine."""
    from barsmith.workflows import pack as packing

    version = Registry().resolve(model)
    out = out or Path(f"{version.name}-{version.number}.zip")
    packing.pack(version, out)
    report(
        {"name": version.name, "version": version.number, "path": str(out)},
        f"Packed {version} in {out}.",
        as_json,
    )


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--name", help="Default: the name that it was packed under.")
@json_option
def unpack(file: Path, name: str | None, as_json: bool) -> None:
    """Add a packed version to this registry. No alias moves."""
    from barsmith.workflows import pack as packing

    version = packing.unpack(file, name)
    result = {"name": version.name, "version": version.number, "path": str(version.path)}
    report(result, f"Unpacked as {version}.", as_json)


COMMANDS = [pack, unpack]
