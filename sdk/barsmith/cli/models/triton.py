from pathlib import Path

import click

from barsmith.cli.output import json_option, note, report
from barsmith.registry.versions import Registry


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
    note("Triton runs the bare file: no checks, clock conversion, rollover hold, halt or journal.")
    result = {"name": version.name, "version": version.number, "path": str(folder)}
    report(result, f"Wrote {version} to {folder}.", as_json)


COMMANDS = [triton]
