"""DataFrames, and so Parquet files, as tables."""

import numpy as np
import pandas as pd
import pyarrow as pa

from barsmith.core.errors import InputError
from barsmith.readers.columns import find_layout
from barsmith.readers.names import role_of
from barsmith.readers.options import ReadOptions
from barsmith.readers.table import Table, sample_rows

SAMPLE_ROWS = 12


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
