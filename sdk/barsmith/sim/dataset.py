"""Collected experience as one Parquet file: a row per decision, with its bar's time in place of a window.

A transition leads from one row to the next of the same episode. An episode's last row has no action.
Accounts are stored as a terminal shows them, so that features and rewards are chosen when training.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet
from pydantic import ValidationError

from barsmith.account.settings import SizingConfig
from barsmith.core.config import Config
from barsmith.core.errors import CorruptError, InputError, NotFoundError
from barsmith.core.storage import read_versioned, replacing
from barsmith.market.clocks import iso
from barsmith.market.market import Market
from barsmith.market.symbols import same_symbol
from barsmith.market.timeframes import timeframe_name
from barsmith.policy import columns
from barsmith.runtime.card import Period
from barsmith.signature import ACCOUNT_COLUMNS, PRICES

DATASET_FORMAT = 1
HEADER_KEY = b"barsmith.dataset"
MOST_ROWS = 20_000_000
ACTION_COLUMNS = tuple(f"action_{name}" for name in columns.ACTION_COLUMNS)
SCHEMA = pa.schema(
    [("episode", pa.int32()), ("time", pa.timestamp("ms", "UTC")), ("fingerprint", pa.uint32())]
    + [(name, pa.float64()) for name in ("tick_value", *ACCOUNT_COLUMNS)]
    + [(name, pa.float32()) for name in ACTION_COLUMNS]
)
File = str | PathLike[str]


class Collection(Config):
    """One run of `collect`."""

    source: str
    settings: dict[str, Any]
    seed: int
    episodes: int
    costs: str
    notes: tuple[str, ...] = ()


class Header(Config):
    format: int = DATASET_FORMAT
    rows: int
    symbol: str
    point: float
    timeframe: str
    sizing: SizingConfig
    """The settings that turned the actions into orders."""
    seen: tuple[Period, ...]
    """The bars that were traded, and those that the acting models had seen."""
    origins: tuple[Collection, ...]


def fingerprints(market: Market) -> NDArray[np.uint32]:
    """One per bar, from its four prices, so that any part of a dataset can be checked against any file."""
    digests = np.zeros(len(market.bars), np.uint64)
    for prices in market.bars.values[:, PRICES].T:
        digests = (digests ^ prices.astype(np.float32).view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
    return (digests >> np.uint64(32)).astype(np.uint32)


@dataclass(frozen=True)
class Dataset:
    header: Header
    table: pa.Table
    name: str = "the dataset"

    def __len__(self) -> int:
        return len(self.transitions)

    def __repr__(self) -> str:
        return f"<Dataset: {len(self):,} transitions, {self.header.symbol} {self.header.timeframe}>"

    def column(self, name: str) -> NDArray[Any]:
        return np.asarray(self.table[name].to_numpy())

    def columns(self, names: Sequence[str]) -> NDArray[Any]:
        return np.column_stack([self.column(name) for name in names])

    @cached_property
    def utc(self) -> NDArray[np.int64]:
        return self.column("time").astype("datetime64[s]").astype(np.int64)

    @cached_property
    def transitions(self) -> NDArray[np.int64]:
        """The rows that have a next one."""
        return np.flatnonzero(np.diff(self.column("episode")) == 0)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for name in SCHEMA.names:
            digest.update(self.column(name).tobytes())
        return digest.hexdigest()

    def check_fits(self, symbol: str, timeframe: str, sizing: SizingConfig, other: str) -> None:
        ours = self.header
        if not same_symbol(ours.symbol, symbol) or ours.timeframe != timeframe:
            raise InputError(
                f"{self.name} was collected on {ours.symbol} {ours.timeframe}, "
                f"but {other} has {symbol} {timeframe}."
            )
        for key, value in ours.sizing:
            if value != getattr(sizing, key):
                raise InputError(
                    f"The actions in {self.name} were sized with sizing.{key}={value}, but {other} has "
                    f"{getattr(sizing, key)}."
                )

    def narrowed(self, market: Market) -> Market:
        """The market, with this dataset's first or last bar where the user gave no start or end."""
        first, stop = market.bars.utc.searchsorted([self.utc.min(), self.utc.max() + 1]).tolist()
        first = market.first if market.terms.start else max(first, market.first)
        stop = len(market.bars) if market.terms.end else stop
        return market.between(first, stop) if first < stop else market

    def locate(self, market: Market, sizing: SizingConfig) -> NDArray[np.int64]:
        """Each row's bar in this market, or -1 for a row outside its range. Other bars are refused."""
        bars = market.bars
        self.check_fits(market.symbol.name, timeframe_name(bars.timeframe), sizing, "this run")
        inside = (self.utc >= bars.utc[market.first]) & (self.utc <= bars.utc[-1])
        found = bars.utc.searchsorted(self.utc).clip(max=len(bars) - 1)
        same = (bars.utc[found] == self.utc) & (fingerprints(market)[found] == self.column("fingerprint"))
        if (other := inside & ~same).any():
            raise InputError(
                f"{self.name} was collected on other bars: {bars.source} has no bar with the same prices at "
                f"{iso(self.utc[other].min())} UTC; use the same file and --timezone, or collect again."
            )
        return np.where(inside, found, -1)

    def summary(self) -> dict[str, Any]:
        equity, episode = self.column("equity"), self.column("episode")
        firsts = np.flatnonzero(np.diff(episode, prepend=-1))
        returns = 100 * (equity[np.r_[firsts[1:], len(equity)] - 1] / equity[firsts] - 1)
        held = np.sign(self.column("buy_lots") - self.column("sell_lots"))[self.transitions + 1]
        return self.header.model_dump(mode="json", exclude={"rows", "point"}) | {
            "transitions": len(self),
            "episodes": len(firsts),
            "first_time": iso(self.utc.min()),
            "last_time": iso(self.utc.max()),
            "position_percent": {
                name: float(100 * (held == sign).mean())
                for name, sign in (("long", 1), ("short", -1), ("flat", 0))
            },
            "episode_return_percent": dict(
                zip(("worst", "median", "best"), np.percentile(returns, [0, 50, 100]).tolist(), strict=True)
            ),
        }

    def write(self, file: File) -> None:
        table = self.table.replace_schema_metadata({HEADER_KEY: self.header.model_dump_json()})
        with replacing(writable(file)) as scratch:
            parquet.write_table(table, scratch, compression="zstd", write_page_checksum=True)

    @classmethod
    def read(cls, file: File) -> Self:
        path = Path(file).expanduser()
        if not path.is_file():
            raise NotFoundError(f"There is no dataset {file}; `barsmith collect` writes one.")
        try:
            with parquet.ParquetFile(path, page_checksum_verification=True) as stored:
                header = _header(stored, path.name)
                dataset = cls(header, stored.read().replace_schema_metadata(), path.name)
        except (pa.ArrowException, OSError, ValidationError, UnicodeError):
            raise CorruptError(f"{path.name} is cut short, damaged or not a Parquet file.") from None
        if fault := dataset._fault():
            raise CorruptError(f"{path.name} was changed after it was collected: {fault}.")
        return dataset

    def _fault(self) -> str | None:
        if len(self.table) != self.header.rows:
            return f"it has {len(self.table):,} of its {self.header.rows:,} rows"
        if not self.table.schema.equals(SCHEMA) or any(column.null_count for column in self.table.columns):
            return "its columns are not a dataset's"
        rows = self.transitions
        if not len(rows) or np.diff(self.column("episode")).min() < 0 or np.diff(self.utc)[rows].min() <= 0:
            return "its rows are out of order"
        for name in ("tick_value", *ACCOUNT_COLUMNS, *ACTION_COLUMNS):
            values, most = (
                (self.column(name)[rows], 1) if name in ACTION_COLUMNS else (self.column(name), 1e30)
            )
            if not (abs(values) <= most).all():
                return f"{name} holds an impossible value"
        return None


def merge_datasets(files: Sequence[File], out: File) -> Dataset:
    """Write the episodes of several datasets as one."""
    if not files:
        raise InputError("No dataset was given.")
    parts = [Dataset.read(file) for file in files]
    first, tables, episodes = parts[0], [], 0
    for part in parts:
        part.check_fits(first.header.symbol, first.header.timeframe, first.header.sizing, first.name)
        if part.header.point != first.header.point:
            raise InputError(f"{part.name} and {first.name} were collected on symbols with different digits.")
        tables.append(part.table.set_column(0, "episode", pa.array(part.column("episode") + episodes)))
        episodes += int(part.column("episode")[-1]) + 1
    table = pa.concat_tables(tables)
    check_size(len(table))
    bars = table.group_by("time").aggregate([("fingerprint", "count_distinct")])
    if (mixed := bars["fingerprint_count_distinct"].to_numpy() > 1).any():
        time = bars["time"].to_numpy()[mixed].min().astype("datetime64[s]")
        raise InputError(f"These datasets were collected on different bars: the prices at {time} UTC differ.")
    joined = {
        "rows": len(table),
        "seen": tuple(dict.fromkeys(period for part in parts for period in part.header.seen)),
        "origins": tuple(origin for part in parts for origin in part.header.origins),
    }
    merged = Dataset(first.header.model_copy(update=joined), table)
    merged.write(out)
    return merged


def check_size(rows: int, name: str = "This dataset") -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{name} comes to {rows:,} rows, which is past the limit of {MOST_ROWS:,}.")


def writable(file: File) -> Path:
    """A dataset may replace another, but never a file of any other kind."""
    path = Path(file).expanduser()
    try:
        if not path.exists() or HEADER_KEY in (parquet.read_metadata(path).metadata or {}):
            return path
    except (pa.ArrowException, OSError):
        pass
    raise InputError(f"{path} exists and is not a dataset, so it was left alone; choose another --out.")


def _header(stored: parquet.ParquetFile, name: str) -> Header:
    if (text := (stored.metadata.metadata or {}).get(HEADER_KEY)) is None:
        raise InputError(f"{name} is a Parquet file, but not one that `barsmith collect` wrote.")
    check_size(stored.metadata.num_rows, name)
    return Header.model_validate(read_versioned(text, DATASET_FORMAT, name))


def costs_of(market: Market) -> str:
    """The costs as text, which is the same for any range of these bars."""
    costs, terms = market.costs, market.terms
    swap = "default" if terms.swap is None else f"{terms.swap:g}"
    return (
        f"spread {costs.spread:g}, commission {costs.commission:g}, swap {swap}, slippage {terms.slippage:g}"
    )
