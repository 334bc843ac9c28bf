"""The table of raw cells that every kind of source is read into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from barsmith.core.errors import InputError

MICROS = 10**6
OHLC = ("open", "high", "low", "close")
QUOTES = ("bid", "ask")
ACTIONS = ("adj_close", "dividend", "gains", "split")


@dataclass
class TableLayout:
    """Which column plays which role. `time` holds the date, and `hour` a time of day kept apart from it."""

    roles: dict[str, int]
    names: Sequence[str]
    counted_time: bool = False
    """Times are one number: since 1970, or a spreadsheet's days."""
    unnamed_prices: bool = False
    """The price columns were found by position, so their order must still be checked."""
    side: str | None = None
    """What the prices are, where they are not bids."""

    def name(self, role: str) -> str:
        index = self.roles[role]
        return (self.names[index].strip() if index < len(self.names) else "") or str(index + 1)


@dataclass
class Table:
    source: str
    layout: TableLayout
    cells: dict[str, pa.ChunkedArray]
    place: Callable[[int], str]
    """A row's place as the user would look for it, such as `line 12`."""
    delimiter: str = ""
    blank_lines: int = 0
    """The number of blank lines between the rows, which are not in `cells`."""
    first_blank: int = 0

    def error_at(self, row: int, role: str, problem: str) -> InputError:
        cell = self.cells[role][int(row)].as_py()
        shown = "NaN or an empty cell" if cell in (None, "") else repr(str(cell)[:40])
        where = f"{self.place(int(row))}, column {self.layout.name(role)}"
        return InputError(f"{self.source}, {where}: {shown} {problem}.")


def sample_rows(count: int, wanted: int) -> NDArray[np.int64]:
    """About `wanted` evenly spread rows. Golden-ratio steps never line up with a day or a week."""
    if count <= wanted:
        return np.arange(count)
    return np.sort((np.arange(wanted) * 0.6180339887498949 % 1 * count).astype(np.int64))
