"""Delimited text as a table, read by Arrow."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv

from barsmith.core.errors import InputError
from barsmith.core.formatting import counted
from barsmith.readers.columns import find_layout
from barsmith.readers.head import HEAD_BYTES, HEAD_LINES, Head, Row, count_filled, is_data, read_head, split
from barsmith.readers.lines import Lines, count_lines, without_blanks
from barsmith.readers.numbers import NULLS
from barsmith.readers.options import ReadOptions
from barsmith.readers.table import OHLC, QUOTES, Table, TableLayout, sample_rows
from barsmith.readers.times import time_kind

BLOCK_BYTES = 2**21
MAX_OTHER_LINES = 100_000
DIGIT = re.compile(r"\d")
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "cp1250", "cp874"]
ENCODINGS += ["cp932", "gb18030", "cp949", "latin_1"]
ISO_TIME = re.compile(r"(19|20)\d\d-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6})?")
ONE_CELL = re.compile(rb'(?m)^"((?:[^"\r\n]++|"")*+)"(?=\r?$)')
OTHER_FORMATS = {
    "an old Excel workbook": rb"\xd0\xcf\x11\xe0",
    "JSON": rb'\s*[\[{]\s*[\[{"]',
    "an archive other than zip or gzip": rb"7z\xbc|Rar!|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd",
    "MetaTrader's own history file": rb"[\x90\x91\xf5\xf6]\x01\0\0",
}
DECIMAL_COMMA = re.compile(r"\d+,(\d\d?|\d{4,})")


def text_table(source: str, data: bytes, options: ReadOptions) -> Table:
    for kind, start in OTHER_FORMATS.items():
        if re.match(start, data):
            raise InputError(f"{source} is {kind}: save its bars as CSV.")
    data = _utf8(source, data)
    with suppress(pa.ArrowInvalid):
        lines = without_blanks(data) if _has_many_blanks(data) else Lines(data)
        return _Text.of(source, lines, options).read_fast(options.decimal)
    return _Text.of(source, without_blanks(data), options).read_tolerant()


def _has_many_blanks(data: bytes) -> bool:
    """Looks at samples, as a full search would slow every file. A few blank lines do no harm."""
    pieces = np.frombuffer(data, np.uint8, len(data) // 32 * 32).reshape(-1, 32)
    sample = pieces[sample_rows(len(pieces), 1000)]
    ends = np.isin(sample, list(b"\r\n"))
    in_a_run = ends.any(1) & ~np.isin(sample, list(b"123456789")).any(1)
    head = without_blanks(data[:HEAD_BYTES])
    enough = HEAD_LINES // 4
    hides_the_rows = count_lines(head.data, 0, len(head.data)) < enough or head.number(enough) > 3 * enough
    return bool(hides_the_rows or in_a_run.sum() > 2 or ends.sum() > sample.size / 8)


def _utf8(source: str, data: bytes) -> bytes:
    cuts = range(HEAD_BYTES // 4, 0, -4) if len(data) > HEAD_BYTES // 4 else ()
    start = data[: next((cut for cut in cuts if data[cut] < 0x80), HEAD_BYTES)]  # never half a character
    found = from_bytes(start, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
    if found is None:
        raise InputError(f"{source} is not CSV text, Parquet, gzip or zip: save its bars as CSV.")
    if found.encoding != "utf_8":
        data = data.decode(found.encoding, errors="replace").encode()
    return data.removeprefix(b"\xef\xbb\xbf")


def _unquoted(data: bytes) -> bytes:
    """A spreadsheet that missed the separator saves each line as one quoted cell."""
    lines = data[:HEAD_BYTES].splitlines()[:HEAD_LINES]
    if not all(map(ONE_CELL.fullmatch, filter(None, lines))):
        return data
    return ONE_CELL.sub(rb"\1", data).replace(b'""', b'"')


@dataclass
class _Text:
    source: str
    lines: Lines
    head: Head
    layout: TableLayout

    @classmethod
    def of(cls, source: str, lines: Lines, options: ReadOptions) -> "_Text":
        if not lines.data:
            raise InputError(f"{source} is empty.")
        data = _unquoted(lines.data)
        head = read_head(source, data)
        if 0 < len(head.header) < head.filled and not options.columns:
            problem = f"{head.filled} cells stand under {len(head.header)} column names"
            if head.delimiter == ",":
                problem += "; if commas also stand inside numbers, save it with semicolons between cells"
            raise InputError(f"{source}, line {lines.number(head.first_line)}: {problem}.")
        if head.delimiter == " ":
            data = data[: head.first_byte] + re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", data[head.first_byte :])
        layout = find_layout(source, head.header, head.samples, options)
        return cls(source, replace(lines, data=data), head, layout)

    def read_fast(self, decimal: str | None) -> Table:
        """The fast way, on all cores, for even rows of plain numbers."""
        samples = {role: self.head.samples[index] for role, index in self.layout.roles.items()}
        types = {
            role: pa.string() if role in ("time", "hour", "symbol") else pa.float64() for role in samples
        }
        if self.layout.counted_time:
            types["time"] = pa.float64()
        elif all(map(ISO_TIME.fullmatch, samples["time"])):
            types["time"] = pa.timestamp("us")
        prices = (cell for role in (*OHLC, *QUOTES) for cell in samples.get(role, ()))
        comma = decimal == "comma" if decimal else any(map(DECIMAL_COMMA.fullmatch, prices))
        text = pa.py_buffer(self.lines.data)[self.head.first_byte :]
        cells = self._read(text, types, "," if comma else ".")
        self._check_quotes(len(cells["time"]))
        return self._table(cells)

    def read_tolerant(self) -> Table:
        """The slow way: every cell as text. Rows of another length are repaired, skipped or refused."""
        uneven: dict[int, str] = {}
        short = 0

        def set_aside(row: csv.InvalidRow) -> str:
            nonlocal short
            uneven[row.number - 1] = row.text
            short += row.actual_columns < self.head.filled or not DIGIT.search(row.text)
            return "skip" if short <= MAX_OTHER_LINES else "error"

        text = pa.py_buffer(self.lines.data[self.head.first_byte :].decode(errors="replace").encode())
        try:
            cells = self._read(text, dict.fromkeys(self.layout.roles, pa.string()), ".", set_aside)
        except pa.ArrowInvalid:
            fault = "has a line of several megabytes or an unclosed quote"
            if short > MAX_OTHER_LINES:
                fault = f"is past the limit of {MAX_OTHER_LINES:,} lines that are not bars: remove them"
            raise InputError(f"{self.source} {fault}.") from None
        count = len(cells["time"]) + len(uneven)
        self._check_quotes(count)
        if repaired := {line: self._repair_row(line, text) for line, text in uneven.items()}:
            order = np.r_[np.delete(np.arange(count), list(repaired)), list(repaired)].argsort()
            for role, index in self.layout.roles.items():
                extra = pa.array([row[index] for row in repaired.values()], pa.string())
                cells[role] = pa.chunked_array([*cells[role].chunks, extra]).take(order)
        return self._table(cells)

    def _table(self, cells: dict[str, pa.ChunkedArray]) -> Table:
        lines, first = replace(self.lines, data=b""), self.head.first_line  # frees the text

        def place(row: int) -> str:
            return f"line {lines.number(first + row)}"

        return Table(self.source, self.layout, cells, place, self.head.delimiter, *lines.blanks_after(first))

    def _repair_row(self, line: int, text: str) -> Row:
        """Empty cells at the end do no harm, and a line of words counts as an empty row."""
        row, width = split(text, self.head.delimiter), len(self.head.samples)
        if len(row) >= self.head.filled and count_filled(row) <= width:
            return row + [""] * width
        dated = any(map(time_kind, row[: self.layout.roles["time"] + 1]))
        if dated or is_data(row) or len(re.findall(r"\d+", text)) > 8:
            place = f"{self.source}, line {self.lines.number(line + self.head.first_line)}"
            raise InputError(f"{place}: the row has {counted(len(row), 'cell')} where others have {width}.")
        return [""] * width

    def _check_quotes(self, rows: int) -> None:
        """A quote that is never closed hides the rows after it."""
        data, start = self.lines.data, self.head.first_byte
        if data.find(b'"', start) >= 0 and rows < data.count(b"\n", start) + (data[-1:] != b"\n"):
            odd = (index for index, line in enumerate(data[start:].splitlines()) if line.count(b'"') % 2)
            line = self.lines.number(next(odd, 0) + self.head.first_line)
            raise InputError(f"{self.source}, line {line}: a quote is not closed on its line.")

    def _read(
        self,
        text: pa.Buffer,
        types: dict[str, pa.DataType],
        point: str,
        set_aside: Callable[[csv.InvalidRow], str] | None = None,
    ) -> dict[str, pa.ChunkedArray]:
        roles = {index: role for role, index in self.layout.roles.items()}
        names = [roles.get(index, str(index)) for index in range(len(self.head.samples))]
        threads = set_aside is None and len(text) > BLOCK_BYTES  # threads do not count lines
        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES, use_threads=threads),
            csv.ParseOptions(
                delimiter=self.head.delimiter, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=NULLS, decimal_point=point
            ),
        )
        return {role: table[role] for role in types}
