"""Results go to stdout, as text or as one JSON object; everything else goes to stderr."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

INTERRUPTED = 130  # the exit status after Ctrl-C
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")


def report(result: Mapping[str, Any], text: str, as_json: bool) -> None:
    click.echo(json.dumps(_finite(result), allow_nan=False, default=str) if as_json else text)


def report_file(version: Any, path: object, text: str, as_json: bool) -> None:
    report(version.summary() | {"path": str(path)}, text, as_json)


def report_version(version: Any, as_json: bool, with_notes: bool = False) -> None:
    """A version that has just been registered."""
    notes = version.manifest.provenance.notes
    text = "\n".join([*(notes if with_notes else ()), f"Registered {version}: {version.path}"])
    report(version.summary() | {"notes": notes}, text, as_json)


def note(message: str) -> None:
    click.echo(message, err=True)


def table(rows: Iterable[Sequence[object]]) -> str:
    """Left-aligned columns in plain text, which any console and any pipe can take."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN; they become null."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
