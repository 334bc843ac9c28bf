"""Blank lines and other bulk change no result and take little memory, or are refused at once."""

import gzip
import io
import tracemalloc
import zipfile
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from barsmith import read_bars
from barsmith.core.errors import InputError
from barsmith.core.text_files import read_toml
from barsmith.readers.lines import without_blanks
from barsmith.readers.trades import read_trades
from tests.readers.markets import assert_same, export_lines, market, refusal

BARS = market()
LINES = [line.encode() + b"\n" for line in export_lines(BARS)]
TEXT = b"".join(LINES)
SIZE = 3_000_000
BLANKS = [b"\n", b"\r\n", b"\r", b"\t" * 8 + b"\n", b"\t\t\r\n", b" \n", b'""\n', b" "]
POOLS = []  # each must outlive what it holds
TRADES = [
    b"Time;Type;Volume;Symbol;Price;Volume;Time;Price;Commission;Swap;Profit\n",
    b"2024.01.08 10:00:00;Buy;0.1;EURUSD;1.1;0.1;2024.01.08 12:00:00;1.2;;;5\n",
    b"2024.01.09 10:00:00;Sell;0.2;EURUSD;1.2;0.2;2024.01.09 12:00:00;1.1;;;5\n",
]


@contextmanager
def within(most_bytes):
    """Of Python, NumPy and Arrow together."""
    read_bars(BARS)  # imports
    usual = pa.default_memory_pool()
    POOLS.append(pa.proxy_memory_pool(usual))
    pa.set_memory_pool(POOLS[-1])
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] + POOLS[-1].max_memory() < most_bytes
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual)


def padded(lines, at, blank):
    return b"".join([*lines[:at], blank * (SIZE // len(blank)), b"\n", *lines[at:]])


@pytest.mark.parametrize("at", [0, 1, 200, 301])
@pytest.mark.parametrize("blank", BLANKS)
def test_blank_lines_anywhere(save, at, blank):
    path = save(padded(LINES, at, blank))
    with within(12 * SIZE):
        assert_same(read_bars(path), BARS)


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: data.decode().encode("utf-16")])
def test_blank_lines_in_another_form(save, pack):
    path = save(pack(TEXT + b"\n" * SIZE))
    with within(12 * SIZE):
        bars = read_bars(path)
    assert_same(bars, BARS)
    assert f"Skipped {SIZE:,} rows without prices, the first at line 302." in bars.attrs["notes"]


def test_a_file_that_a_crash_filled_with_zeros(save):
    assert_same(read_bars(save(TEXT * 2 + b"\0" * SIZE)), BARS)


def test_a_fault_keeps_its_line_number(save):
    lines = [b"\n" * 500, *LINES[:100], b"\t\r\n" * 1000, *LINES[100:]]
    for faulty in (b"2024.01.12\t03:00:00\t1.1\n", LINES[100].replace(b"\t1.", b"\t-1.", 1)):
        assert "line 1601" in refusal(save(b"".join([*lines[:102], faulty, *lines[103:]])))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b",", b" ", b"x"])).map(b"".join))
def test_every_line_that_is_not_blank_stays_and_keeps_its_number(data):
    lines = without_blanks(data)
    expected = [(number, line) for number, line in enumerate(data.splitlines(), 1) if b"x" in line]
    assert [(lines.number(at), line) for at, line in enumerate(lines.data.splitlines(), 1)] == expected


def test_other_bulk_is_refused(save):
    assert "limit of 100,000 lines that are not bars" in refusal(save(TEXT + b"x\n" * SIZE))
    with within(12 * SIZE * 3):
        assert "line of several megabytes" in refusal(save(TEXT + b"1\t" * SIZE * 2))
        assert "holds no bars" in refusal(save(b"1," * SIZE))
    assert "is empty" in refusal(save(b",\n" * SIZE))


def test_archives_that_grow_hugely_are_refused(save):
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("bars.csv", TEXT + b"\n" * 110 * 10**6)
    empty = pd.DataFrame(np.full((3 * 10**6, 6), np.nan, np.float32), columns=BARS.columns).to_parquet()
    for data in (gzip.compress(TEXT) + gzip.compress(b"\n" * 10**7) * 40, zipped.getvalue(), empty):
        with within(200 * 10**6):
            assert "over 100 times its size" in refusal(save(data))


@pytest.mark.parametrize("at", [0, 2, 3])
@pytest.mark.parametrize("blank", [b"\n", b",,,\r\n", b" "])
def test_blank_lines_in_a_history_of_trades(save, at, blank):
    expected, path = read_trades(save(b"".join(TRADES))), save(padded(TRADES, at, blank))
    with within(20 * SIZE):
        assert read_trades(path) == expected and len(expected) == 2


@pytest.mark.parametrize("bulk", [b"x\n", b"<tr>"])
def test_a_history_of_too_many_rows_is_refused(save, bulk):
    with pytest.raises(InputError, match="limit of 1,000,000 rows"):
        read_trades(save(bulk * 1_100_000))


def test_bulk_in_a_toml_file(save):
    assert read_toml(save(b"digits = 5" + b"\n" * 900_000)) == {"digits": 5}
    bulks = {"limit of 1 MB": b"\n" * SIZE, "too deeply": b"[" * 9000, "10,000 characters": b"1," * 9000}
    for cause, bulk in bulks.items():
        with pytest.raises(InputError, match=cause):
            read_toml(save(b"digits = " + bulk))
