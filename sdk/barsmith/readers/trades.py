"""Reading real trades: MQL5 Signals CSV files, MetaTrader's HTML reports, and their tables of deals.

The terminal writes headings in its own language, so columns are found around the cell that says buy or sell.
"""

import math
import re
import zipfile
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from barsmith.core.errors import InputError
from barsmith.core.text_files import read_text
from barsmith.readers.head import Row, split
from barsmith.readers.lines import count_lines, without_blanks
from barsmith.readers.numbers import looks_numeric, shown_mark, to_floats
from barsmith.signature import SIDES

MAX_BYTES, MAX_ROWS, MAX_CELLS = 100 * 10**6, 10**6, 15 * 10**6
TIME = re.compile(r"(\d{4})[./-](\d\d?)[./-](\d\d?)[ T]+(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?")
DIRECTIONS = ("in", "out", "in/out", "out by")
PENDING = re.compile("(?i)(buy|sell).*(limit|stop)")
STILL_OPEN = 2**40
WANTED = "give an MQL5 Signals CSV file with its columns unchanged, or a Strategy Tester report saved as HTML"


class Trade(NamedTuple):
    symbol: str
    side: int
    lots: float
    price: float
    """The opening price."""
    opened: int
    closed: int
    """Seconds since 1970 on the history's clock."""


@dataclass
class _Line:
    place: str
    cells: Row

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if 0 <= column < len(self.cells) else ""

    def error_at(self, column: int, wanted: str) -> InputError:
        return InputError(f"{self.place}, column {column + 1}: {self[column][:40]!r} is not {wanted}.")

    def choice(self, column: int, choices: tuple[str, ...]) -> str:
        if (word := self[column].lower()) not in choices:
            raise self.error_at(column, " or ".join(choices))
        return word

    def time(self, column: int) -> int:
        if found := TIME.fullmatch(self[column]):
            year, month, day, hour, minute, second = map(int, found.groups("0"))
            with suppress(ValueError):
                return int(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp())
        raise self.error_at(column, "a time such as 2023.08.01 14:00:00; a spreadsheet may have rewritten it")


def read_trades(file: Path) -> list[Trade]:
    path = file.expanduser()
    if not path.is_file():
        raise InputError(f"There is no history {file}.")
    if zipfile.is_zipfile(path):
        raise InputError(f"{path.name} is a workbook or an archive: {WANTED}.")
    rows = _rows(path.name, read_text(path, MAX_BYTES))
    lines = [_Line(f"{path.name}, line {number}", row) for number, row in rows]
    sides = [(line, at) for line in lines for at, cell in enumerate(line.cells) if cell.lower() in SIDES]
    trades: list[Trade] = []
    if columns := Counter(at for line, at in sides if line[at + 1].lower() in DIRECTIONS):
        trades += _from_deals(lines, max(columns, key=columns.__getitem__))
    elif columns := Counter(at for line, at in sides if _has_letters(line[at + 2])):
        trades += _from_positions(lines, max(columns, key=columns.__getitem__))
    if not trades:
        raise InputError(f"{path.name} holds no trades: {WANTED}.")
    return trades


def _rows(name: str, text: str) -> list[tuple[int, Row]]:
    """The rows, each with its line number."""
    if re.match(r"\s*<", text):
        _check_count(name, text.count("<tr") + text.count("<TR"), text.count("<") // 2)
        tables = _Tables()
        tables.feed(text)
        return [(number, [cell.strip() for cell in row]) for number, row in tables.rows]
    lines = without_blanks(text.encode())
    marks = {mark: lines.data.count(mark.encode()) for mark in ";\t,"}
    delimiter = max(marks, key=marks.__getitem__)
    _check_count(name, count_lines(lines.data, 0, len(lines.data)), marks[delimiter])
    numbered = enumerate(lines.data.splitlines(), 1)
    return [(lines.number(number), split(line.decode(), delimiter)) for number, line in numbered]


def _check_count(name: str, rows: int, cells: int) -> None:
    if rows > MAX_ROWS or cells > MAX_CELLS:
        raise InputError(
            f"{name} is past the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells for a history."
        )


class _Tables(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.cells: Row = []
        self.hidden = False
        self.rows: list[tuple[int, Row]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "tr":
            self.cells = []
            self.rows.append((self.getpos()[0], self.cells))
        elif tag == "td":
            self.hidden = ("class", "hidden") in attrs
            self.cells += [] if self.hidden else [""]

    def handle_data(self, data: str) -> None:
        if self.cells and not self.hidden:
            self.cells[-1] += data


def _from_positions(lines: list[_Line], kind: int) -> Iterator[Trade]:
    """Time, type, volume, symbol, price, closing time. Its stops are not read: they are hindsight."""
    lines = [
        line
        for line in lines
        if line[kind].lower() in SIDES
        or (looks_numeric(line[kind + 1]) and _has_letters(line[kind + 2]) and not PENDING.match(line[kind]))
    ]
    for line, (lots, price) in zip(lines, _amounts(lines, kind + 1, kind + 3), strict=True):
        side, opened = SIDES.index(line.choice(kind, SIDES)), line.time(kind - 1)
        if len(line.cells) < kind + 7:
            raise InputError(f"{line.place}: the row is cut short.")
        end = next((at for at in range(kind + 4, kind + 7) if line[at] and not looks_numeric(line[at])), None)
        closed = STILL_OPEN if end is None else line.time(end)
        yield Trade(line[kind + 2], side, lots, price, opened, closed)


def _from_deals(lines: list[_Line], kind: int) -> Iterator[Trade]:
    """Time, deal, symbol, type, direction, volume and price. A deal closes the oldest lots first."""
    lines = [line for line in lines if _is_deal(line, kind)]
    when = next((at for at in range(kind) if ":" in lines[0][at]), 0)
    held: dict[tuple[str, int], deque[Trade]] = defaultdict(deque)
    deals = zip(lines, _amounts(lines, kind + 2, kind + 3), strict=True)
    for line, (lots, price) in sorted(
        deals, key=lambda deal: (deal[0].time(when), deal[0][when + 1].zfill(20))
    ):
        time, symbol = line.time(when), line[kind - 1].upper()
        side, direction = SIDES.index(line.choice(kind, SIDES)), line.choice(kind + 1, DIRECTIONS)
        opposite = held[symbol, 1 - side]
        while direction != "in" and opposite and lots > 1e-9:
            trade = opposite.popleft()
            yield trade._replace(lots=min(lots, trade.lots), closed=time)
            if trade.lots - lots > 1e-9:
                opposite.appendleft(trade._replace(lots=trade.lots - lots))
            lots -= trade.lots
        if direction.startswith("in") and lots > 1e-9:
            held[symbol, side].append(Trade(symbol, side, lots, price, time, STILL_OPEN))
    for trades in held.values():
        yield from trades


def _is_deal(line: _Line, kind: int) -> bool:
    """A type or a direction is enough, so that a damaged deal is refused and not skipped."""
    direction = line[kind + 1]
    return direction.lower() in DIRECTIONS or (line[kind].lower() in SIDES and direction[:1].isalpha())


def _has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _amounts(lines: list[_Line], *columns: int) -> list[list[float]]:
    """Each line's numbers in these columns."""
    texts = [line[column] for line in lines for column in columns]
    cells = pa.chunked_array([texts], pa.string())
    # Unless some number shows otherwise, a mark is the decimal one: no terminal groups digits with it.
    mark = shown_mark(cells) or ("comma" if "," in "".join(texts) else "point")
    amounts: list[list[float]] = to_floats(cells, mark)[0].reshape(len(lines), -1).tolist()
    for line, numbers in zip(lines, amounts, strict=True):
        for column, number in zip(columns, numbers, strict=True):
            if not 0 < number < math.inf:
                raise line.error_at(column, "a volume or a price")
    return amounts
