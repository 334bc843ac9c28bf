"""Parsing times in any format, into microseconds of local time.

A cell's shape is its text with digits as 0, such as `00.00.0000 00:00`. A column has few shapes, so each is
parsed once to learn where its fields lie, and the digits of all rows of that shape are then read together.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from barsmith.core.arrays import Mask
from barsmith.market.clocks import Times
from barsmith.market.timeframes import DAY, HOUR, MINUTE
from barsmith.readers.dates import MONTHS, NAMED_MONTH, NO_DATE, YEARS, pack, to_midnights
from barsmith.readers.numbers import to_floats
from barsmith.readers.table import MICROS, Table

EARLIEST, LATEST = (np.datetime64(str(year), "us").astype(np.int64) for year in YEARS)
ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "est": -5, "edt": -4}
ZONES |= {"cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3}
MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]{{0,6}}"
GAP = r"(?:st|nd|rd|th)?(?:[-./, ]|\xe5\xb9\xb4|\xe6\x9c\x88){1,2}"  # the bytes are 年 and 月
DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    rf"(?:(?P<a>0000|00?|{MONTH}){GAP}(?P<b>00?|{MONTH}){GAP}(?P<c>0000|00?)(?:\.|\xe6\x97\xa5)?"
    r"|(?P<packed>0{8}(?=0{4}|0{6}|[^0]|$)|0{6}(?!0))(?:\.0$)?)"
)
HALF_GAP = r"(?:[ -]|\xc2\xa0|\xe2\x80\xaf)?"  # browsers and Windows write no-break spaces
HOUR_OF_DAY = (
    r"(?P<hour>00?)"
    r"(?:[:.h]?(?P<minute>00)(?:[:.]?(?P<second>00)(?:(?:[.,:]?| (?=0{7}))(?P<fraction>0{1,6})0*)?)?"
    rf"|(?={HALF_GAP}[ap]m\b))"
    rf"(?:{HALF_GAP}(?P<half>[ap])(?:\.{HALF_GAP})?m\b\.?)?"
)
ZONE = rf" ?(?P<zone>{'|'.join(ZONES)})?(?:(?P<sign>[-+])(?P<hours>00?)(?::?(?P<minutes>00))?)?"
# Abbreviations such as CST and IST stand for several zones, so they are ignored.
PLACE = r"(?: ?\[?[a-z]+(?:/[a-z_]+)+\]?| \([a-z ]+\)| [a-z]{1,4}t)?"
MARGIN = r"[ \t\"']*"
STAMP = re.compile(rf"(?i){MARGIN}{DATE}(?:(?:[-td_;]|,? *){HOUR_OF_DAY}{ZONE}{PLACE})?{MARGIN}".encode())
CLOCK_ONLY = re.compile(rf"(?i){MARGIN}{HOUR_OF_DAY}{ZONE}{MARGIN}".encode())
ZONE_IN_NAME = re.compile(r"(?i)(utc|gmt)( ?[-+]\d\d?(:?\d\d)?)?")
ZONE_NAME = re.compile(r"(Africa|America|Asia|Atlantic|Australia|Canada|Etc|Europe|Pacific|US)(/[A-Za-z_]+)+")
BLANK_DIGITS = bytes.maketrans(b"123456789", b"0" * 9)
EPOCH = re.compile(r"(\d{9,10}|[3-9]\d{11}|\d{13}|\d{15,16}|\d{18,19})(\.\d+)?|1[.,]\d+[eE]\+(09|1[258])")
SERIAL = re.compile(r"[2-7]\d{4}([.,]\d+)?")
SPREADSHEET_1970 = 25569
NO_OFFSET = 2**31 - 1
BATCH_ROWS = 2**16


@dataclass
class Timestamps:
    micros: Times
    readable: Mask
    offsets: Times | None = None
    """Seconds east of UTC for each row, where the cells state them."""
    zone: str | None = None
    since_1970: bool = False


@lru_cache(maxsize=4096)
def time_kind(cell: str) -> str | None:
    """`stamp` (a date and its time), `date`, `hour`, `epoch`, `serial` (a spreadsheet's days), or None."""
    if EPOCH.fullmatch(cell) or SERIAL.fullmatch(cell):
        return "serial" if SERIAL.fullmatch(cell) else "epoch"
    shape = cell.encode(errors="replace").translate(BLANK_DIGITS)
    if found := STAMP.fullmatch(shape):
        return "stamp" if found["hour"] else "date"
    return "hour" if (":" in cell or cell[-1:] in "mM") and CLOCK_ONLY.fullmatch(shape) else None


def read_times(table: Table, date_order: str | None) -> Timestamps:
    cells = table.cells["time"]
    if pa.types.is_timestamp(cells.type):
        stamps = _typed(cells)
    elif table.layout.counted_time:
        stamps = _counted(cells)
    else:
        dates, micros, offsets = _scan(_text(cells), STAMP)
        dates[micros < 0] = NO_DATE
        midnights, readable = to_midnights(table, dates, date_order)
        micros = midnights if "hour" in table.cells else np.add(midnights, micros, out=micros)
        stamps = Timestamps(micros, readable, offsets)
        if place := ZONE_NAME.search(str(cells[int(readable.argmax())])):
            stamps.zone = place[0]
    if "hour" in table.cells:
        if table.layout.counted_time or pa.types.is_timestamp(cells.type):
            stamps.micros = stamps.micros - stamps.micros % (DAY * MICROS)
        _, micros, offsets = _scan(_padded(_text(table.cells["hour"])), CLOCK_ONLY)
        stamps.readable &= micros >= 0
        stamps.micros = np.add(stamps.micros, micros, out=micros)
        stamps.offsets = stamps.offsets if offsets is None else offsets
    if stamps.offsets is None and stamps.zone is None:
        name = " ".join(table.layout.name(role) for role in ("time", "hour") if role in table.cells)
        if named := ZONE_IN_NAME.search(name) or ZONE_NAME.search(name):
            stamps.zone = named[0]
    return stamps


def _typed(cells: pa.ChunkedArray) -> Timestamps:
    def micros(times: pa.ChunkedArray) -> Times:
        counts = times.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return (counts.fill_null(0) if counts.null_count else counts).to_numpy()

    instants = micros(cells)
    readable = np.asarray(cells.is_valid()) & (instants > EARLIEST) & (instants < LATEST)
    if cells.type.tz is None:
        return Timestamps(instants, readable)
    local = micros(pa.chunked_array([pa.array(cells.to_pandas().dt.tz_localize(None))]))
    zone = cells.type.tz if cells.type.tz[0].isalpha() else None
    return Timestamps(local, readable, (local - instants) // MICROS, zone)


def _counted(cells: pa.ChunkedArray) -> Timestamps:
    """The size of a count shows its unit, row by row, since some feeds changed theirs along the way."""
    if pa.types.is_string(cells.type):
        cells = pc.replace_substring(cells, ",", ".")
    counts = to_floats(cells, "point")[0]
    if np.count_nonzero(counts < 1e5) > np.count_nonzero(counts > 1e5):
        seconds = (counts - SPREADSHEET_1970) * DAY
        readable = (counts > 1e4) & (counts < 1e5)
        return Timestamps(np.where(readable, seconds.round() * MICROS, 0).astype(np.int64), readable)
    micros = counts * np.array([1e6, 1e3, 1, 1e-3])[np.searchsorted([1e11, 1e14, 1e17], counts)]
    readable = (micros > 1e13) & (micros < LATEST)
    return Timestamps(np.where(readable, micros.round(), 0).astype(np.int64), readable, since_1970=True)


def _text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_finite(cells), cells, None).cast(pa.int64(), safe=False)
    cells = cells.cast(pa.string())
    return cells.fill_null("") if cells.null_count else cells


def _padded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A time of day kept as a number has lost its leading zeros: 930 is 09:30, and 93000 too."""
    if not any(cell.isdigit() for cell in cells[:50].to_pylist()):
        return cells
    digits = pc.ascii_is_decimal(cells)
    longest = np.percentile(pc.binary_length(cells.filter(digits)), 90, method="higher")
    if longest <= 2:
        return pc.if_else(digits, pc.binary_join_element_wise(cells, "00", ":"), cells)
    width = 4 if longest <= 4 else 6 if longest <= 6 else 9
    return pc.if_else(digits, pc.ascii_lpad(cells, width, "0"), cells)


def _scan(cells: pa.ChunkedArray, grammar: re.Pattern[bytes]) -> tuple[Times, Times, Times | None]:
    """Each row's packed date, its microseconds since midnight (negative if unreadable) and its UTC offset."""
    dates, micros = np.zeros(len(cells), np.int64), np.full(len(cells), -1, np.int64)
    offsets = None
    done = 0
    for batch in pa.table([cells], ["cells"]).to_batches(BATCH_ROWS):
        for rows, shape, letters in _by_shape(batch[0]):
            if found := grammar.fullmatch(shape):
                fields = _Fields(found, letters)
                part = slice(done, done + len(batch))
                micros[part][rows] = fields.micros()
                if grammar is STAMP:
                    dates[part][rows] = fields.date()
                if found["zone"] or found["sign"]:
                    offsets = np.full(len(cells), NO_OFFSET) if offsets is None else offsets
                    offsets[part][rows] = fields.offset()
        done += len(batch)
    return dates, micros, offsets


def _by_shape(cells: pa.Array) -> list[tuple[slice | Times, bytes, np.ndarray]]:
    """For each shape: its rows, the shape, and those rows' bytes as a matrix."""
    if not len(cells):
        return []
    bounds = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset : cells.offset + len(cells) + 1]
    text = (cells.buffers()[2] or pa.py_buffer(b""))[bounds[0] : bounds[-1]].to_pybytes()
    bounds = bounds - bounds[0]
    letters, blanked, width = np.frombuffer(text, np.uint8), text.translate(BLANK_DIGITS), int(bounds[1])
    if (np.diff(bounds) == width).all() and blanked == blanked[:width] * len(cells):
        return [(slice(None), blanked[:width], letters.reshape(len(cells), width))]
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(blanked)]
    shapes = pa.Array.from_buffers(pa.binary(), len(cells), buffers).dictionary_encode()
    codes = shapes.indices.to_numpy()
    groups = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    return [
        (rows, shape, letters[bounds[rows, None] + np.arange(len(shape))])
        for rows, shape in zip(groups, shapes.dictionary.to_pylist(), strict=True)
        if len(shape) < 100
    ]


@dataclass
class _Fields:
    """The fields of all the rows that share one shape."""

    found: re.Match[bytes]
    letters: np.ndarray

    def number(self, name: str) -> np.ndarray:
        value = np.zeros(len(self.letters), np.int32)
        text = self.found[name] or b""
        if text.isalpha():
            return value + NAMED_MONTH + MONTHS.index(text[:3].decode().lower()) + 1
        for position in range(*self.found.span(name)):
            value *= 10
            value += self.letters[:, position]
        return value - ord("0") * int("0" + "1" * len(text))

    def date(self) -> Times:
        if not self.found["packed"]:
            return pack(self.number("a"), self.number("b"), self.number("c"))
        packed = self.number("packed")
        year_first = pack(packed // 10000, packed // 100 % 100, packed % 100)
        if len(self.found["packed"]) == 6:
            return year_first
        year_last = pack(packed // 10**6, packed // 10000 % 100, packed % 10000)
        return np.where(packed % 10000 <= 1231, year_first, year_last)

    def micros(self) -> np.ndarray | int:
        if not self.found["hour"]:
            return 0
        hour, minute, second = self.number("hour"), self.number("minute"), self.number("second")
        valid = (hour <= (12 if self.found["half"] else 24)) & (minute < 60) & (second < 60)
        if half := self.found["half"]:
            hour = hour % 12 + 12 * (half.lower() == b"p")
        seconds = hour * HOUR + minute * MINUTE + second
        micros = seconds * np.int64(MICROS)
        if fraction := self.found["fraction"]:
            micros += self.number("fraction") * 10 ** (6 - len(fraction))
        micros[~valid | (seconds > DAY)] = -1
        return micros

    def offset(self) -> np.ndarray:
        shift = self.number("hours") * HOUR + self.number("minutes") * MINUTE
        base = ZONES[(self.found["zone"] or b"z").decode().lower()] * HOUR
        return base + (-shift if self.found["sign"] == b"-" else shift)
