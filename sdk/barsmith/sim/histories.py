"""Reading real trades: MQL5 Signals CSV files, Strategy Tester reports, and their tables of deals."""

import csv
import io
import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from datetime import UTC, datetime
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from barsmith.errors import InputError
from barsmith.signature import SIDES

MOST_BYTES = 100 * 10**6
TIME = re.compile(r"(\d{4})[./-](\d\d?)[./-](\d\d?)[ T]+(\d\d?):(\d\d)(?::(\d\d))?")
DIRECTIONS = ("in", "out", "in/out", "out by")
STILL_OPEN = 2**40
Row = list[str]


class Trade(NamedTuple):
    symbol: str
    side: int
    lots: float
    price: float
    """At which it opened."""
    opened: int
    closed: int
    """Seconds since 1970 on the history's clock."""


def read_trades(file: Path) -> list[Trade]:
    """Rows are known by their cells, since the terminal writes headings in its own language."""
    path = file.expanduser()
    if not path.is_file():
        raise InputError(f"There is no history {file}.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path.name} is past the limit of {MOST_BYTES // 10**6} MB for a history.")
    try:
        rows = [[cell.strip() for cell in row] for row in _rows(path)]
        deals = [
            row for row in rows if len(row) > 6 and row[3].lower() in SIDES and row[4].lower() in DIRECTIONS
        ]
        positions = [row for row in rows if len(row) > 7 and row[1].lower() in SIDES]
        trades = list(_from_deals(deals) if deals else map(_from_position, positions))
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path.name} cannot be read: {error}.") from None
    if not trades:
        raise InputError(
            f"{path.name} holds no trades: give an MQL5 Signals CSV file, "
            "or a Strategy Tester report saved as HTML."
        )
    return trades


def _rows(path: Path) -> list[Row]:
    text = str(from_bytes(path.read_bytes()).best() or "")
    if text.lstrip().startswith("<"):
        tables = _Tables()
        tables.feed(text)
        return tables.rows
    return list(
        csv.reader(io.StringIO(text, newline=""), delimiter=max(";\t,", key=text.partition("\n")[0].count))
    )


class _Tables(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = [[]]

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag == "tr":
            self.rows.append([])
        elif tag == "td":
            self.rows[-1].append("")

    def handle_data(self, data: str) -> None:
        if self.rows[-1]:
            self.rows[-1][-1] += data


def _from_position(row: Row) -> Trade:
    """Time, type, volume, symbol, price, then the closing time. Its levels are the last set: hindsight."""
    closed = next((cell for cell in row[5:8] if TIME.match(cell)), None)
    opened, side = _time(row[0]), SIDES.index(row[1].lower())
    return Trade(
        row[3], side, _number(row[2]), _number(row[4]), opened, _time(closed) if closed else STILL_OPEN
    )


def _from_deals(deals: list[Row]) -> Iterator[Trade]:
    """Time, deal, symbol, type, direction, volume and price. A deal closes the oldest lots first."""
    held: dict[tuple[str, int], deque[Trade]] = defaultdict(deque)
    for row in sorted(deals, key=lambda row: (_time(row[0]), _number(row[1]))):
        time, symbol, side, direction = _time(row[0]), row[2], SIDES.index(row[3].lower()), row[4].lower()
        lots, opposite = _number(row[5]), held[symbol, 1 - side]
        while direction != "in" and opposite and lots > 1e-9:
            trade = opposite.popleft()
            yield trade._replace(lots=min(lots, trade.lots), closed=time)
            if trade.lots - lots > 1e-9:
                opposite.appendleft(trade._replace(lots=trade.lots - lots))
            lots -= trade.lots
        if direction.startswith("in") and lots > 1e-9:
            held[symbol, side].append(Trade(symbol, side, lots, _number(row[6]), time, STILL_OPEN))
    for trades in held.values():
        yield from trades


def _time(cell: str) -> int:
    if not (found := TIME.match(cell)):
        raise ValueError(
            f"{cell[:40]!r} is not a time such as 2023.08.01 14:00:00; a spreadsheet may have rewritten it"
        )
    year, month, day, hour, minute, second = map(int, found.groups("0"))
    return int(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp())


def _number(cell: str) -> float:
    digits = "".join(cell.split()).replace(",", ".")
    if not re.fullmatch(r"\d+\.?\d*", digits) or not 0 < float(digits) < math.inf:
        raise ValueError(f"{cell[:40]!r} is not a volume, a price or a deal's number")
    return float(digits)
