"""`barsmith data`: look at a bar file."""

from typing import Any

import click

from barsmith.cli.market_options import reading_options
from barsmith.cli.output import json_option, report, table
from barsmith.readers.options import ReadOptions


@click.group()
def command() -> None:
    """Look at a bar file."""


@command.command()
@click.argument("files", nargs=-1, required=True)
@reading_options
@json_option
def inspect(files: tuple[str, ...], as_json: bool, **reading: Any) -> None:
    """Show what is read from FILES: the bars, their clock, their gaps and every repair.

    Takes CSV and other delimited text, Parquet, gzip and zip. Several files are joined into one history.
    """
    from barsmith.readers.bars import assemble_bars
    from barsmith.readers.summary import summarise

    found = summarise(assemble_bars(files, ReadOptions.parse(reading)))
    report(found, _text(found), as_json)


def _text(found: dict[str, Any]) -> str:
    spread = found["median_spread"]
    written = " before adjustment" if found["adjusted_until"] else ""
    rows = [
        ("Source", found["source"]),
        (
            found["kind"].capitalize(),
            f"{found['bars']:,} {found['timeframe'] or '(--timeframe builds bars)'}",
        ),
        ("First", f"{_time(found['first_time'])}, open {found['first_open']:.10g}{written}"),
        ("Last", f"{_time(found['last_time'])}, close {found['last_close']:.10g}"),
        ("Clock", found["clock"] or "unknown"),
        ("Spread", "none" if spread is None else f"median {spread:g} points"),
    ]
    if found["kind"] == "bars":
        rows += [
            ("Volume", "yes" if found["has_volume"] else "none"),
            ("Duplicates", f"{found['duplicates']:,}"),
            ("Outside high-low", f"{found['ohlc_violations']:,}"),
            ("Gaps", f"{found['gaps']:,}, besides weekends and daily pauses"),
            *(("", f"{_time(gap['after'])} to {_time(gap['before'])}") for gap in found["longest_gaps"]),
        ]
    return "\n\n".join(filter(None, [table(rows), "\n".join(found["notes"] + found["doubts"])]))


def _time(text: str) -> str:
    return text.replace("T", " ")
