"""How `backtest`, `walkforward`, `retrain` and `tune` show a result."""

import textwrap
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from barsmith.cli.output import json_option, note, report, table
from barsmith.core.errors import InputError
from barsmith.core.storage import check_replaceable, matching

if TYPE_CHECKING:
    from barsmith.evaluation.backtest import Backtest

WIDTH = 110
FILE = click.Path(dir_okay=False, path_type=Path)


def shows_result(command: Callable[..., "Backtest"]) -> Callable[..., None]:
    """Adds `--report`, `--trades` and `--json` to a command that returns a result."""

    @click.option("--report", "page", type=FILE, metavar="FILE.html", help="Write a report with charts.")
    @click.option("--trades", type=FILE, metavar="FILE.csv", help="Write every deal.")
    @json_option
    @wraps(command)
    def showing(page: Path | None, trades: Path | None, as_json: bool, **arguments: Any) -> None:
        read = [Path(file).resolve() for pattern in arguments["bars"] for file in matching(pattern)]
        written = [file for file in (page, trades) if file]
        for path in written:
            if [*read, *map(Path.resolve, written)].count(path.resolve()) > 1:
                raise InputError(f"Writing {path} would overwrite another file of this command.")
            check_replaceable(path)
        result = command(**arguments)
        report(result.summary(), _text(result), as_json)
        for file, write in ((page, result.write_report), (trades, result.write_trades)):
            if file:
                write(file)
                note(f"Wrote {file}.")

    return showing


def _text(result: "Backtest") -> str:
    from barsmith.evaluation import formatting

    lead = f"{result.headline}. " if result.headline in ("Lost money", "Found nothing to trade") else ""
    sections = [
        _wrapped([f"{lead}Verdict on {result.title}: {result.verdict}", result.reason, *result.notes]),
        table(formatting.figure_rows(result.figures, formatting.MAIN)),
        table(formatting.comparison_rows(result)),
        *map(table, formatting.study_tables(result).values()),
        _wrapped(formatting.conditions(result)),
    ]
    return "\n\n".join(sections)


def _wrapped(sentences: list[str]) -> str:
    return "\n".join(
        textwrap.fill(sentence, WIDTH, break_long_words=False, break_on_hyphens=False)
        for sentence in sentences
    )
