"""Numbers as people write them: 1234.5, "1,234.5", 1.234,5, 1 234,5, $12 and 65.59K."""

import re
import statistics
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from barsmith.core.arrays import Array, Mask
from barsmith.readers.table import OHLC, QUOTES, Table, sample_rows

NULLS = ["", "-", "null", "NULL", "Null", "None", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A", "<NA>"]
# An apostrophe is dropped only where it groups thousands: a bond's 110'16 is 110.5.
ORNAMENTS = "[ \t\u00a0\u202f$€£¥\"]|^'|'$|['\u2019]([0-9]{3})"
SUFFIXES = {"K": "e3", "M": "e6", "B": "e9"}
GRAMMARS = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}})([{point}]\d*)?|[{point}]\d+)"
    r"([eE][-+]?\d{1,3}|[KMB])?$"
    for mark, point, group in (("point", ".", ","), ("comma", ",", "."))
}
NUMERIC = re.compile("|".join(GRAMMARS.values()), re.ASCII)
SAMPLE_SIZE = 2000


def looks_numeric(cell: str) -> bool:
    return bool(NUMERIC.match(cell) or NUMERIC.match(re.sub(ORNAMENTS, r"\1", cell)))


def magnitude(cells: Sequence[str]) -> float:
    """Roughly how large a column's numbers are, before the decimal mark is known; 0 if it holds none."""
    sizes = []
    for cell in filter(looks_numeric, cells):
        *whole, last = re.split("[.,]", re.sub(r"[eE].*|[^\d.,]", "", cell))
        sizes.append(float(f"{''.join(whole)}.{last}0" if whole else last))
    return statistics.median(sizes) if 2 * len(sizes) > len(cells) else 0.0


def decimal_mark(table: Table) -> str:
    """`point` or `comma`, by the prices that can be read in one way only."""
    texts = {role: cells for role, cells in table.cells.items() if role in (*OHLC, *QUOTES)}
    texts = {role: cells for role, cells in texts.items() if pa.types.is_string(cells.type)}
    if not texts:
        return "point"
    picks = sample_rows(len(table.cells["time"]), SAMPLE_SIZE)
    cells = _bare(pa.concat_arrays([column.take(picks).combine_chunks() for column in texts.values()]))
    if shown := shown_mark(cells):
        return shown
    columns = (table.cells[role].take(picks) for role in ("ticks", "volume") if role in table.cells)
    volumes = [str(cell) for column in columns for cell in column.to_pylist()]
    if shown_mark(pa.array(volumes, pa.string())) == "comma":
        return "comma"
    unclear = np.flatnonzero(_fits(cells, "point") & _mask(pc.match_substring(cells, ",")))
    if not unclear.size:
        return "point"
    ungrouped = any(re.fullmatch(r"\d{4,}", cell) for cell in volumes)
    if ungrouped or table.delimiter == ";":  # the usual separator where the decimal mark is a comma
        return "comma"
    column, pick = divmod(unclear[0], len(picks))
    problem = "may have a decimal comma or a thousands comma: pass --decimal comma or --decimal point"
    raise table.error_at(picks[pick], list(texts)[column], problem)


def shown_mark(cells: pa.ChunkedArray) -> str | None:
    """`point` or `comma`, if some numbers can be read in one way only."""
    bare = _bare(cells)
    point, comma = (_fits(bare, mark) for mark in GRAMMARS)
    if (point == comma).all():
        return None
    return "point" if point.sum() >= comma.sum() else "comma"


def to_floats(cells: pa.ChunkedArray, decimal: str) -> tuple[Array, Mask | None]:
    """The numbers, NaN where there is none, and which cells are neither a number nor empty."""
    if pa.types.is_temporal(cells.type):
        return np.full(len(cells), np.nan), np.ones(len(cells), bool)
    if pa.types.is_float32(cells.type):  # by way of text, 1.10014 does not become 1.1001399755
        cells, decimal = cells.cast(pa.string()), "point"
    if not pa.types.is_string(cells.type):
        return cells.cast(pa.float64(), safe=False).to_numpy(), None
    try:
        if decimal == "point":
            return cells.cast(pa.float64()).to_numpy(), None
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return pc.replace_substring(cells, ",", ".").cast(pa.float64()).to_numpy(), None
    except pa.ArrowInvalid:
        pass
    cells = _bare(cells) if decimal == "point" else pc.replace_substring_regex(_bare(cells), r"\.0$", "")
    good = pc.match_substring_regex(cells, GRAMMARS[decimal])
    unreadable = ~_mask(good) & ~_mask(pc.is_in(cells.fill_null(""), pa.array(NULLS)))
    cells = pc.if_else(good, cells, None)
    marks = {",": ""} if decimal == "point" else {".": "", ",": "."}
    for old, new in (marks | SUFFIXES).items():
        cells = pc.replace_substring(cells, old, new)
    return cells.cast(pa.float64()).to_numpy(), unreadable


def to_ratios(cells: pa.ChunkedArray, decimal: str) -> tuple[Array, Mask | None]:
    """Numbers that may be written as 3:2 or 3/2."""
    if not pa.types.is_string(cells.type):
        return to_floats(cells, decimal)
    (above, unreadable), (below, _) = (
        to_floats(pc.replace_substring_regex(cells, other, ""), decimal)
        for other in ("[:/].*", "^[^:/]*[:/]?")
    )
    return above / np.where(below > 0, below, 1), unreadable


def point_size(prices: Array) -> float:
    """The last decimal place that the prices use."""
    prices = prices[sample_rows(len(prices), SAMPLE_SIZE)]
    exact = (digits for digits in range(8) if np.allclose(prices.round(digits), prices, rtol=1e-7, atol=0))
    return 10.0 ** -next(exact, 8)


def _bare(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(cells, ORNAMENTS, r"\1")


def _fits(cells: pa.ChunkedArray, mark: str) -> Mask:
    return _mask(pc.match_substring_regex(cells, GRAMMARS[mark]))


def _mask(flags: pa.ChunkedArray) -> Mask:
    return np.asarray(flags.fill_null(False))
