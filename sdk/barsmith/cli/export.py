from pathlib import Path

import click

from barsmith.cli.output import json_option, report
from barsmith.core.errors import InputError
from barsmith.core.storage import runs_of, write_atomically
from barsmith.registry.versions import Registry


@click.command("export")
@click.argument("model")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), metavar="FILE.onnx")
@click.option("--run", is_flag=True, help="The best that the last run has reached, finished or not.")
@json_option
def command(model: str, out: Path, run: bool, as_json: bool) -> None:
    """Write MODEL's ONNX file. A name whose first run has not finished gives that run's best so far."""
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out must end in .onnx, by which other commands know a model's file, not {out}.")
    registry = Registry()
    if run or ("@" not in model and model not in registry.names() and runs_of(model)):
        from barsmith.workflows.train import export_run

        name, number, content = model, None, export_run(model).content
    else:
        version = registry.resolve(model)
        name, number, content = version.name, version.number, version.read()
    write_atomically(out, content)
    report({"name": name, "version": number, "path": str(out)}, f"Wrote {out}.", as_json)
