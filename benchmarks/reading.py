"""Reading five million M1 bars with no options, against pandas.read_csv told everything about the file."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from barsmith import read_bars
from benchmarks.harness import Row, conclude, interleave, options

PRICES = ["open", "high", "low", "close"]
TWICE, CLOSE_BEHIND = 2.0, 0.67  # the second allows 1.5 times the time, for recognising and checking
Peers = dict[str, tuple[Callable[[], pd.DataFrame], float]]


def simulate(count: int) -> pd.DataFrame:
    """Whole trading weeks of a random walk with five digits."""
    rng = np.random.default_rng(0)
    weeks, minutes = np.divmod(np.arange(count), 5 * 1440)
    times = np.datetime64("2010-01-04T00:00:00") + (weeks * 7 * 1440 + minutes) * np.timedelta64(60, "s")
    path = (1.2 * np.exp(rng.normal(0, 1e-4, count + 1).cumsum())).round(5)
    opens, closes, wicks = path[:-1], path[1:], rng.integers(0, 20, (2, count)) * 1e-5
    columns = {
        "open": opens,
        "high": (np.maximum(opens, closes) + wicks[0]).round(5),
        "low": (np.minimum(opens, closes) - wicks[1]).round(5),
        "close": closes,
        "volume": rng.integers(1, 400, count),
        "spread": rng.integers(0, 20, count),
    }
    return pd.DataFrame(columns, pd.DatetimeIndex(times, name="time"))


def write(path: Path, header: str, columns: list, delimiter: str) -> None:
    with path.open("wb") as file:
        file.write(header.encode())
        table = pa.table(columns, [str(index) for index in range(len(columns))])
        csv.write_csv(
            table, file, csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style="none")
        )


def metatrader_export(bars: pd.DataFrame, path: Path) -> Peers:
    stamps = pa.array(bars.index).cast(pa.string())
    dates = pc.replace_substring(pc.utf8_slice_codeunits(stamps, 0, 10), "-", ".")
    columns = [dates, pc.utf8_slice_codeunits(stamps, 11), *(bars[name] for name in [*PRICES, "volume"])]
    header = "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>\n"
    write(path, header, [*columns, np.zeros(len(bars), int), bars.spread], "\t")

    def read(text: str) -> pd.DataFrame:
        names = ["date", "time", *PRICES, "volume", "real", "spread"]
        types = {"date": text, "time": text} | dict.fromkeys(bars.columns, "float64")
        return pd.read_csv(path, sep="\t", header=0, names=names, usecols=list(types), dtype=types)

    def with_a_format() -> pd.DataFrame:
        table = read("str")
        return table.set_index(pd.to_datetime(table.date + " " + table.time, format="%Y.%m.%d %H:%M:%S"))

    def each_value_once() -> pd.DataFrame:
        table = read("category")
        days = pd.to_datetime(table.date.cat.categories, format="%Y.%m.%d")[table.date.cat.codes]
        return table.set_index(days + pd.to_timedelta(table.time.cat.categories)[table.time.cat.codes])

    return {
        "MetaTrader 5 export; pandas with the date format": (with_a_format, TWICE),
        "MetaTrader 5 export; pandas parsing each distinct date once": (each_value_once, CLOSE_BEHIND),
    }


def iso_times(bars: pd.DataFrame, path: Path) -> Peers:
    columns = [pa.array(bars.index).cast(pa.string()), *(bars[name] for name in bars)]
    write(path, "time,open,high,low,close,volume,spread\n", columns, ",")
    types = dict.fromkeys(bars.columns, "float64")
    read = partial(pd.read_csv, path, index_col=0, parse_dates=[0], date_format="ISO8601", dtype=types)
    return {"ISO times; pandas with its ISO parser": (read, CLOSE_BEHIND)}


def seconds(read: Callable[[], pd.DataFrame], expected: pd.DataFrame) -> float:
    start = time.perf_counter()
    bars = read()
    elapsed = time.perf_counter() - start
    if not (bars.index == expected.index).all() or not all(
        np.allclose(bars[c], expected[c], 1e-12) for c in expected
    ):
        raise SystemExit("The bars that were read are not those that were written.")
    return elapsed


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--bars", type=int, default=5_000_000)
    args = parser.parse_args()
    print(f"{args.bars:,} M1 bars, pandas {pd.__version__}, {pa.cpu_count()} Arrow threads")
    bars, rows = simulate(args.bars), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bars.csv")
        for layout in (metatrader_export, iso_times):
            peers = layout(bars, path)
            readers = {"ours": partial(read_bars, path)} | {name: read for name, (read, _) in peers.items()}
            times = interleave(
                {name: partial(seconds, read, bars) for name, read in readers.items()}, args.rounds
            )
            for name, (_, target) in peers.items():
                rows.append(Row(name, "s", times["ours"], times[name], target, lower_is_better=True))
    conclude(rows, args.check)


if __name__ == "__main__":
    main()
