"""Delimited text as a table: the first lines show its separator, header and columns, and Arrow reads the rest."""

import csv
import re
from collections import Counter
from itertools import islice, zip_longest

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from barsmith.errors import InputError
from barsmith.market.reading.columns import find_layout, role_of
from barsmith.market.reading.numbers import NULLS, looks_numeric
from barsmith.market.reading.table import Hints, Layout, Table, counted
from barsmith.market.reading.times import time_kind

Row = list[str]
HEAD_BYTES, HEAD_LINES, BLOCK_BYTES = 2**15, 120, 2**22
DELIMITERS = "\t;,| "
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "cp1250", "cp874"]
ENCODINGS += ["cp932", "gb18030", "cp949", "cp1256", "latin_1"]
LINE_END = re.compile(rb"\r\n?|\n")


def text_table(source: str, data: bytes, hints: Hints) -> Table:
    data = _utf8(source, data)
    ends = [0, *(end.end() for end in islice(LINE_END.finditer(data, 0, HEAD_BYTES), HEAD_LINES))]
    if len(ends) <= HEAD_LINES and len(data) <= HEAD_BYTES:
        ends.append(len(data))
    lines = [
        data[a:b].decode(errors="replace").strip("\r\n\ufeff") for a, b in zip(ends, ends[1:], strict=False)
    ]
    delimiter, rows = _split(source, lines)
    header, start = _header_and_start(rows, hints)
    body = [row for row in rows[start:] if _is_data(row)]
    width = Counter(map(len, body)).most_common(1)[0][0]
    filled = Counter(map(_filled, body)).most_common(1)[0][0]
    if header and filled == len(header) + 1 and time_kind(body[0][0]) and role_of(header[0]):
        header = ["", *header]  # R and others leave the dates' column out of the header
    if header and filled > len(header) and not hints.columns:
        raise InputError(
            f"{source}, line {start + 1}: {filled} cells stand under {len(header)} column names."
        )
    samples = [list(column) for column in zip_longest(*body, fillvalue="")][:width]
    layout = find_layout(source, header[:width], samples, hints)

    text = pa.py_buffer(data)[ends[start] :]
    if delimiter == " ":
        text = pa.py_buffer(re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", data[ends[start] :]))
    reader = _Reader(source, text, delimiter, width, layout, first_line=start + 1)
    table = (None if hints.decimal == "comma" else reader.tidy()) or reader.untidy(filled)
    if data.find(b'"', ends[start]) >= 0:
        reader.check_quotes(data, ends[start])
    return table


def _utf8(source: str, data: bytes) -> bytes:
    cuts = range(min(HEAD_BYTES, len(data)) // 4 * 4, 0, -4) if len(data) > HEAD_BYTES else ()
    head = data[: next((cut for cut in cuts if data[cut] < 0x80), HEAD_BYTES)]  # never half a character
    found = from_bytes(head, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
    if found is None:
        raise InputError(f"{source} is not CSV text, Parquet, gzip or zip.")
    if found.encoding != "utf_8":
        data = data.decode(found.encoding, errors="replace").encode()
    return data.removeprefix(b"\xef\xbb\xbf")


def _split(source: str, lines: list[str]) -> tuple[str, list[Row]]:
    """The separator under which the most lines hold a time and a number."""
    if not any(map(str.strip, lines)):
        raise InputError(
            f"{source} is empty." if lines else f"{source} is not CSV text, Parquet, gzip or zip."
        )

    def cells(line: str, delimiter: str) -> Row:
        line = line.strip() if delimiter == " " else line
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        return [cell.strip() for cell in row]

    probes = [line for line in lines if line.strip()][-12:]
    scores = {
        mark: sum(_is_data(cells(line, mark)) for line in probes if mark in line) for mark in DELIMITERS
    }
    if not any(scores.values()):
        scores = {mark: sum(_is_data(cells(line, mark)) for line in lines) for mark in DELIMITERS}
    delimiter = max(scores, key=scores.__getitem__)
    if not scores[delimiter]:
        raise InputError(
            f"{source} holds no bars: no line at its start has a date and prices, "
            "as in 2024-01-31 13:00,1.0841,1.0850,1.0832,1.0846."
        )
    return delimiter, [cells(line, delimiter) for line in lines]


def _is_data(row: Row) -> bool:
    dated = next((index for index, cell in enumerate(row) if time_kind(cell) not in (None, "hour")), None)
    return dated is not None and any(map(looks_numeric, row[:dated] + row[dated + 1 :]))


def _filled(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _header_and_start(rows: list[Row], hints: Hints) -> tuple[Row, int]:
    """Whatever stands above the header is a title. Without a header, so is whatever has too few cells."""
    last = max(index for index, row in enumerate(rows) if _is_data(row))
    usual = sum(map(bool, rows[last]))
    first = next(
        index
        for index, row in enumerate(rows)
        if index == last or sum(map(looks_numeric, row)) >= 4 or (_is_data(row) and _filled(row) >= usual)
    )
    known = [sum(bool(role_of(cell)) for cell in row) for row in rows[:first]]
    if not any(known):
        above = [row for row in rows[:first] if len(row) >= usual and _filled(row) >= usual]
        return (above[-1] if above and not any(map(looks_numeric, above[-1])) else []), first
    at = max(range(first), key=lambda index: (known[index], index))
    dated = (index for index in range(at + 1, first) if any(map(time_kind, rows[index])))
    return rows[at], next(dated, first)


class _Reader:
    def __init__(
        self, source: str, text: pa.Buffer, delimiter: str, width: int, layout: Layout, first_line: int
    ) -> None:
        self.source, self.text, self.delimiter, self.layout = source, text, delimiter, layout
        self.width, self.first_line, self.lines_read = width, first_line, 0

    def tidy(self) -> Table | None:
        """The fast way, on all cores, for even rows of plain numbers."""
        texts = {"hour", "symbol"} | (set() if self.layout.counted_time else {"time"})
        try:
            cells = self._read(
                {role: pa.string() if role in texts else pa.float64() for role in self.layout.roles}
            )
        except pa.ArrowInvalid:
            return None
        return Table(
            self.source, self.layout, cells, lambda row: f"line {row + self.first_line}", self.delimiter
        )

    def untidy(self, filled: int) -> Table:
        """Every cell as text. Rows of another length are passed over if they hold no bar."""
        uneven: dict[int, str] = {}

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            uneven[row.number - 1] = row.text
            return "skip"

        self.text = pa.py_buffer(self.text.to_pybytes().decode(errors="replace").encode())
        try:
            cells = self._read(dict.fromkeys(self.layout.roles, pa.string()), set_aside)
        except pa.ArrowInvalid:
            raise InputError(f"{self.source} has a line of several megabytes or an unclosed quote.") from None
        self.lines_read += len(uneven)
        lines = np.delete(np.arange(self.lines_read), list(uneven))
        mended, remarks = {}, 0
        for line, text in uneven.items():
            row = [
                cell.strip()
                for cell in next(
                    csv.reader(
                        [text[:HEAD_BYTES].replace("\r", " ").replace("\n", " ")], delimiter=self.delimiter
                    ),
                    [],
                )
            ]
            if len(row) >= filled and _filled(row) <= self.width:
                mended[line] = row + [""] * self.width
            elif (
                any(map(time_kind, row[: self.layout.roles["time"] + 1]))
                or text[:1].isdigit()
                or _is_data(row)
            ):
                place = f"{self.source}, line {line + self.first_line}"
                raise InputError(
                    f"{place}: the row has {counted(len(row), 'cell')} where others have {self.width}."
                )
            else:
                remarks += any(row)
        if mended:
            lines = np.concatenate([lines, list(mended)])
            order = lines.argsort()
            lines = lines[order]
            for role, index in self.layout.roles.items():
                extra = pa.array([row[index] for row in mended.values()], pa.string())
                cells[role] = pa.chunked_array([*cells[role].chunks, extra]).take(order)
        notes = [f"Skipped {counted(remarks, 'line')} of text."] if remarks else []
        return Table(
            self.source,
            self.layout,
            cells,
            lambda row: f"line {lines[row] + self.first_line}",
            self.delimiter,
            notes,
        )

    def check_quotes(self, data: bytes, start: int) -> None:
        """A quote that is never closed swallows the rows after it."""
        lines = data.count(b"\n", start) + data.count(b"\r", start) - data.count(b"\r\n", start)
        if self.lines_read < lines + (data[-1] not in b"\r\n"):
            odd = (index for index, line in enumerate(data[start:].splitlines()) if line.count(b'"') % 2)
            line = next(odd, 0) + self.first_line
            raise InputError(f"{self.source}, line {line}: a quote is not closed on its line.")

    def _read(self, types: dict[str, pa.DataType], set_aside: object = None) -> dict[str, pa.ChunkedArray]:
        roles = {index: role for role, index in self.layout.roles.items()}
        names = [roles.get(index, str(index)) for index in range(self.width)]
        threads = set_aside is None and len(self.text) > BLOCK_BYTES  # threads do not count lines
        table = arrow_csv.read_csv(
            pa.BufferReader(self.text),
            arrow_csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES, use_threads=threads),
            arrow_csv.ParseOptions(
                delimiter=self.delimiter, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            arrow_csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=NULLS),
        )
        self.lines_read = table.num_rows
        return {role: table[role] for role in types}
