"""`barsmith datasets`: look at collected experience, and merge it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from barsmith.cli.output import json_option, report, table
from barsmith.cli.wildcards import expanded

if TYPE_CHECKING:
    from barsmith.sim.dataset import Dataset

out_option = click.option("--out", required=True, metavar="FILE.parquet", help="The dataset to write.")


@click.group()
def command() -> None:
    """Inspect and merge what `barsmith collect` wrote."""


@command.command()
@click.argument("file")
@json_option
def inspect(file: str, as_json: bool) -> None:
    """Check FILE, and show where its experience came from and how it traded."""
    from barsmith.sim.dataset import Dataset

    report_dataset(Dataset.read(file), file, as_json)


@command.command()
@click.argument("files", nargs=-1, required=True, callback=expanded)
@out_option
@json_option
def merge(files: tuple[str, ...], out: str, as_json: bool) -> None:
    """Join the episodes of FILES, which share a symbol, a timeframe and a sizing."""
    from barsmith.sim.dataset import merge_datasets

    report_dataset(merge_datasets(files, out), out, as_json)


def report_dataset(dataset: "Dataset", file: str, as_json: bool) -> None:
    from barsmith.core.formatting import counted

    path = Path(file).expanduser()
    found: dict[str, Any] = dataset.summary() | {"path": str(path), "bytes": path.stat().st_size}
    positions, returns = found["position_percent"], found["episode_return_percent"]
    rows = [
        ("Dataset", f"{path}, {found['bytes'] / 1e6:.1f} MB"),
        ("Bars", "{symbol} {timeframe}, {first_time} to {last_time} UTC".format(**found)),
        ("Transitions", f"{found['transitions']:,} in {counted(found['episodes'], 'episode')}"),
        ("Position", "{long:.0f}% long, {short:.0f}% short, {flat:.0f}% flat".format(**positions)),
        ("Episode return", "worst {worst:+.1f}%, median {median:+.1f}%, best {best:+.1f}%".format(**returns)),
    ]
    for origin in dataset.header.origins:
        rows += [("Source", f"{origin.source}, {counted(origin.episodes, 'episode')}; {origin.costs}")]
        rows += [("", note) for note in origin.notes]
    report(found, table(rows), as_json)
