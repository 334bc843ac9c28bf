"""What the first lines of delimited text show: its separator, its header and where its rows begin."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest

from barsmith.core.errors import InputError
from barsmith.readers.names import role_of
from barsmith.readers.numbers import looks_numeric
from barsmith.readers.times import time_kind

Row = list[str]
HEAD_BYTES, HEAD_LINES = 2**16, 120
DELIMITERS = "\t;,| "
LINE_END = re.compile(rb"\r\n?|\n")


@dataclass
class Head:
    delimiter: str
    header: Row
    samples: list[Row]
    """The first cells of each column."""
    filled: int
    """How many cells a row usually has, not counting empty ones at its end."""
    first_line: int
    first_byte: int


def read_head(source: str, data: bytes) -> Head:
    ends = [0, *(end.end() for end in islice(LINE_END.finditer(data, 0, HEAD_BYTES), HEAD_LINES))]
    if len(ends) <= HEAD_LINES and len(data) <= HEAD_BYTES:
        ends.append(len(data))
    lines = [data[start:end].decode(errors="replace") for start, end in pairwise(ends)]
    delimiter = _delimiter(source, [line for line in lines if line.strip()])
    rows = [split(line, delimiter) for line in lines]
    header, start = _header_and_start(rows)
    body = [row for row in rows[start:] if is_data(row)]
    width, filled = (Counter(map(size, body)).most_common(1)[0][0] for size in (len, count_filled))
    if header and filled == len(header) + 1 and time_kind(body[0][0]):
        header = [header[0], "", *header[1:]] if time_kind(body[0][1]) == "hour" else ["", *header]
    samples = [list(column) for column in zip_longest(*body, fillvalue="")][:width]
    return Head(delimiter, header[:width], samples, filled, start + 1, ends[start])


def split(line: str, delimiter: str) -> Row:
    line = re.sub("[\r\n\ufeff]", "", line[:HEAD_BYTES])
    line = line.strip() if delimiter == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def is_data(row: Row) -> bool:
    dated = next((index for index, cell in enumerate(row) if time_kind(cell) not in (None, "hour")), None)
    return dated is not None and any(map(looks_numeric, row[:dated] + row[dated + 1 :]))


def count_filled(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _delimiter(source: str, lines: list[str]) -> str:
    """The delimiter that gives the most lines a time and a number."""
    for probes in (lines[-12:], lines):
        scores = {
            mark: sum(is_data(split(line, mark)) for line in probes if mark in line) for mark in DELIMITERS
        }
        if any(scores.values()):
            return max(scores, key=scores.__getitem__)
    example = lines[len(lines) // 2].strip()[:70] if lines else ""
    raise InputError(
        f"{source} holds no bars that can be read: its lines are like {example!r}, not a date and prices "
        "as in 2024-01-31 13:00,1.0841,1.0850,1.0832,1.0846."
    )


def _header_and_start(rows: list[Row]) -> tuple[Row, int]:
    """Lines above the header are a title. If there is no header, leading lines with too few cells are."""
    last = max(index for index, row in enumerate(rows) if is_data(row))
    usual = sum(map(bool, rows[last]))

    def is_bar(row: Row) -> bool:
        numbered = row[-4:] == [str(number) for number in range(len(row))][-4:] or row[:3] == ["", "0", "1"]
        many = sum(map(looks_numeric, row)) >= 4 and not numbered  # pandas numbers columns that have no names
        return many or (is_data(row) and count_filled(row) >= usual)

    first = next(index for index, row in enumerate(rows) if index == last or is_bar(row))
    known = [sum(bool(role_of(cell)) for cell in row) for row in rows[:first]]
    if max(known, default=0) < min(2, usual - 1):
        wide = [row for row in rows[:first] if count_filled(row) >= usual]
        return (wide[-1] if wide and not any(map(looks_numeric, wide[-1])) else []), first
    at = max(range(first), key=lambda index: (known[index], index), default=None)
    if at is None:
        return [], first
    dated = (index for index in range(at + 1, first) if any(map(time_kind, rows[index])))
    return rows[at], next(dated, first)
