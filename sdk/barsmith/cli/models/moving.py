"""Versions on their way into the registry, or out of it."""

from pathlib import Path
from typing import Any

import click

import barsmith
from barsmith.cli.market_options import market_options
from barsmith.cli.output import json_option, note, report_file, report_version
from barsmith.cli.recipe_options import plugin_option
from barsmith.registry.versions import Registry


@click.command("import")
@click.argument("network", metavar="FILE.onnx")
@click.option("--adapter", required=True, metavar="FILE.py", help="Defines one subclass of barsmith.Adapter.")
@click.option("--name", required=True, help="The model that gets a new version.")
@click.option("--trained-until", metavar="DATE", help="The last day that it saw. `edge` needs it.")
@market_options("symbol")
@plugin_option
@json_option
def import_network(as_json: bool, plugins: tuple[str, ...], **arguments: Any) -> None:
    """Register a network that was trained elsewhere. --bars gives its symbol, timeframe and clock."""
    report_version(barsmith.import_model(**arguments).version, as_json, with_notes=True)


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
    report_file(version, out, f"Packed {version} in {out}.", as_json)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--name", help="Default: the name that it was packed under.")
@json_option
def unpack(file: Path, name: str | None, as_json: bool) -> None:
    """Add a packed version to this registry. No alias moves."""
    from barsmith.workflows import pack as packing

    version = packing.unpack(file, name)
    report_file(version, version.path, f"Unpacked as {version}.", as_json)


@click.command()
@click.argument("model")
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The repository."
)
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu", show_default=True)
@json_option
def triton(model: str, out: Path, device: str, as_json: bool) -> None:
    """Add a version to a Triton model repository."""
    from barsmith.export.triton import export_repository

    version = Registry().resolve(model)
    folder = export_repository(version, out, gpu=device == "cuda")
    note("Triton runs the bare file: no checks of bars, clock conversion, rollover hold, halt or journal.")
    report_file(version, folder, f"Wrote {version} to {folder}.", as_json)


COMMANDS = [import_network, pack, unpack, triton]
