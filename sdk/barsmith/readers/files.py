"""Files and DataFrames as tables. A file's type comes from its first bytes, never from its extension."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import pyarrow as pa

from barsmith.core.errors import InputError
from barsmith.core.storage import matching
from barsmith.readers.columns import find_layout
from barsmith.readers.names import role_of
from barsmith.readers.options import ReadOptions
from barsmith.readers.table import Table, sample_rows
from barsmith.readers.text import text_table

SAMPLE_ROWS = 12

Name = str | PathLike[str]
MAX_BYTES = 2 * 10**9
MAX_PARQUET_ROWS = 50_000_000
MAX_GROWTH, ANY_GROWTH_BYTES = 100, 100 * 10**6  # bars pack to about a fifth


def file_tables(names: Iterable[Name], options: ReadOptions) -> Iterator[Table]:
    paths = list(dict.fromkeys(path for name in names for path in _expand(name)))
    if not paths:
        raise InputError("No bar file was given.")
    size = sum(path.stat().st_size for path in paths)
    _check_size(paths[0].name if len(paths) == 1 else "The set of files", size, MAX_BYTES)
    room = MAX_BYTES
    for path in paths:
        tables, size = _tables_in(path, room, options)
        room -= size
        while tables:
            yield tables.pop(0)


def _tables_in(path: Path, room: int, options: ReadOptions) -> tuple[list[Table], int]:
    """The tables and their unpacked size. The file's bytes are freed before the tables are parsed."""
    tables, size = [], 0
    for name, data in _unpack(path, room):
        tables.append((_parquet_table if data.startswith(b"PAR1") else text_table)(name, data, options))
        size += len(data)
    return tables, size


def _expand(name: Name) -> list[Path]:
    found = matching(name)
    if not found:
        raise InputError(f"No such bar file: {name}.")
    if folder := next((item for item in found if Path(item).is_dir()), None):
        raise InputError(f"{folder} is a folder: name its files, as in {Path(folder, '*.csv')}.")
    return list(map(Path, found))


def _unpack(path: Path, room: int) -> Iterator[tuple[str, bytes]]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        if data.startswith(b"\x1f\x8b"):
            yield path.name, _gunzip(path.name, data, room)
        elif data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield from _unzip(path.name, data, room)
        else:
            yield path.name, data
    except (EOFError, OSError, zlib.error, zipfile.BadZipFile):
        raise InputError(f"{path.name} is a damaged or incomplete archive: fetch or pack it again.") from None


def _gunzip(name: str, data: bytes, room: int) -> bytes:
    """A gzip file's stated size is wrong past 4 GB or if it is cut, so the size is estimated instead."""
    packed, unpacked = io.BytesIO(data), io.BytesIO()
    with gzip.open(packed) as stream:
        while unpacked.write(stream.read(2**24)):
            size = unpacked.tell()
            _check_growth(name, size, len(data))
            _check_size(name, max(size, 0.8 * size * len(data) / packed.tell()), room)
    return unpacked.getvalue()


def _unzip(name: str, data: bytes, room: int) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "[Content_Types].xml" in archive.namelist() or "mimetype" in archive.namelist():
            raise InputError(f"{name} is a spreadsheet or document: save its bars as CSV.")
        members = {PurePosixPath(item.filename): item for item in archive.infolist() if not item.is_dir()}
        paths = sorted(path for path in members if not path.name.startswith("."))
        paths = [path for path in paths if path.suffix.lower() in (".csv", ".tsv", ".parquet")] or paths
        if not paths:
            raise InputError(f"{name} is empty.")
        size = sum(members[path].file_size for path in paths)
        _check_size(name, size, room)
        _check_growth(name, size, len(data))
        for path in paths:
            try:
                with archive.open(members[path]) as member:  # never more than its stated size
                    yield f"{name}/{path}", member.read(members[path].file_size)
            except RuntimeError:
                raise InputError(f"{name} has a password or an unusual packing: unpack it first.") from None


def _parquet_table(name: str, data: bytes, options: ReadOptions) -> Table:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        if file.metadata.num_rows > MAX_PARQUET_ROWS:
            raise InputError(f"{name} is past the limit of {MAX_PARQUET_ROWS:,} rows: read a shorter period.")
        _check_growth(name, 8 * file.metadata.num_rows * file.metadata.num_columns, len(data))
        frame = file.read().to_pandas()
    except (pa.ArrowException, OSError):
        raise InputError(f"{name} is a damaged or incomplete Parquet file.") from None
    return frame_table(name, frame, options)


def _check_growth(name: str, size: int, packed: int) -> None:
    if size > max(ANY_GROWTH_BYTES, MAX_GROWTH * packed):
        raise InputError(
            f"{name} unpacks to over {MAX_GROWTH} times its size, which is past the limit. Bars never "
            "compress that much: remove its empty or repeated lines."
        )


def _check_size(name: str, size: float, room: int) -> None:
    if size > room:
        raise InputError(
            f"{name} is past the limit of {MAX_BYTES / 1e9:g} GB unpacked: read a shorter period."
        )


def frame_table(source: str, frame: pd.DataFrame, options: ReadOptions) -> Table:
    if frame.empty:
        raise InputError(f"{source} holds no bars.")
    levels = [] if isinstance(frame.index, pd.RangeIndex) else range(frame.index.nlevels)
    columns = [pd.Series(frame.index.get_level_values(level)) for level in levels]
    columns += [column for _, column in frame.items()]
    names = [_name(column.name) for column in columns]
    picks = np.unique(np.r_[np.arange(min(SAMPLE_ROWS, len(frame))), sample_rows(len(frame), SAMPLE_ROWS)])
    samples = [[_cell(value) for value in column.array[picks]] for column in columns]
    layout = find_layout(source, names, samples, options)
    cells = {role: _arrow(columns[index]) for role, index in layout.roles.items()}
    return Table(source, layout, cells, lambda row: f"row {row + 1}")


def _name(label: object) -> str:
    """Of a multi-level label, such as ("Close", "EURUSD=X") or ("bid", "open"), the part with a role."""
    if isinstance(label, tuple):
        parts = [str(part) for part in label]
        return next(filter(role_of, [" ".join(parts), *parts]), parts[0])
    return label if isinstance(label, str) else ""


def _cell(value: object) -> str:
    return "" if pd.isna(value) is True else str(value).removeprefix("0 days ")


def _arrow(column: pd.Series) -> pa.ChunkedArray:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype.kind == "m":
        column = column.astype("str").str.removeprefix("0 days ")
    elif column.dtype.kind not in "Mfiu":
        column = column.astype("str")
    cells = pa.array(column, from_pandas=True)
    cells = cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
    return cells.cast(pa.string()) if pa.types.is_large_string(cells.type) else cells
