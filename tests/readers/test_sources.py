"""Archives, several files, DataFrames and the limits."""

import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from barsmith import read_bars
from barsmith.readers import files
from tests.readers.markets import PRICES, assert_same, export_lines, market, refusal

BARS = market()
TEXT = BARS.to_csv().encode()


def zipped(**members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return packed.getvalue()


PACKED = {
    "gzip": gzip.compress(TEXT),
    "zip": zipped(**{"b.csv": BARS[100:].to_csv(), "a.csv": BARS[:100].to_csv(), "readme.txt": "Hello"}),
    "parquet": BARS.to_parquet(),
}


@pytest.mark.parametrize("data", PACKED.values(), ids=PACKED)
def test_packed_files_whatever_their_name(save, data):
    assert_same(read_bars(save(data, "bars.dat")), BARS)
    assert "damaged or incomplete" in refusal(save(data[:-20]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n", "is empty"),
        (b"time,open,high,low,close\n", "holds no bars"),
        (b"<html><body>Too many requests</body></html>", "holds no bars"),
        (np.random.default_rng(0).bytes(100_000), "bars"),
        (zipped(**{"[Content_Types].xml": ""}), "save its bars as CSV"),
        (BARS.to_json(orient="records", date_format="iso"), "is JSON"),
        (lzma.compress(TEXT), "an archive other than zip or gzip"),
        ("date,open,close\n########,1.1,1.2\n", "like '########,1.1,1.2'"),
        (BARS[:1].to_csv(), "one bar"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_files_without_bars(save, content, cause):
    assert cause in refusal(save(content))


def test_things_that_are_not_files(tmp_path):
    assert "No such bar file" in refusal(tmp_path / "absent.csv")
    assert "No such bar file" in refusal(tmp_path / "*.csv")
    assert "is a folder" in refusal(tmp_path)
    assert "No bar file" in refusal([])
    assert "not NoneType" in refusal(None)


def test_the_size_limit_holds_packed_or_not(save, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", len(TEXT) - 1)
    monkeypatch.setattr(files, "MAX_PARQUET_ROWS", 299)
    for data in (TEXT, *PACKED.values()):
        assert "past the limit" in refusal(save(data))


def test_several_files_in_any_order_and_layout(save, tmp_path):
    paths = [save(BARS[140:].to_csv(), "a [1].csv"), save(export_lines(BARS[:160]), "b.csv")]
    for source in (paths, tmp_path / "*.csv"):
        bars = read_bars(source)
        assert_same(bars, BARS)
        assert "Dropped 20 duplicate rows" in bars.attrs["notes"][0]


def test_files_that_do_not_belong_together(save):
    first, later = save(TEXT, "first.csv"), market("2024-02-05")
    assert "holds M5 bars" in refusal([first, save(market("2024-02-05", freq="5min").to_csv())])
    assert "mixes symbols" in refusal([first, save(market(price=1.3).to_csv())])
    assert "on NY+7 and bars.csv on UTC" in refusal([first, save(later.shift(-2, freq="h").to_csv())])
    assert "several symbols" in refusal(pd.concat([BARS.assign(symbol="A"), later.assign(symbol="B")]))


FRAMES = {
    "time as a column": BARS.reset_index().rename(columns=str.title),
    "a filtered index": BARS.reset_index().set_axis(np.arange(300) * 7 + 25000),
    "nanoseconds, unnamed": BARS.set_axis(BARS.index.as_unit("ns").rename(None)),
    "periods": BARS.to_period("h"),
    "text": BARS.reset_index().astype(str),
    "single precision": BARS.astype("float32"),
    "nullable": BARS.convert_dtypes(),
    "date and time objects": BARS.assign(date=BARS.index.date, hour=BARS.index.time).reset_index(drop=True),
    "levels of columns": pd.concat({"EURUSD=X": BARS}, axis=1).swaplevel(axis=1),
    "levels of rows": pd.concat({"EURUSD": BARS}, names=["symbol"]),
    "records": BARS.rename(columns={"volume": "tick_volume"})
    .set_axis(BARS.index.astype("int64"))
    .to_records(),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_frames(frame):
    bars = read_bars(frame)
    assert_same(bars, BARS)
    assert bars.attrs["clock"] == "NY+7"


def test_the_callers_frame_is_left_alone():
    frame = BARS.copy()
    frame.iloc[5, 1] = frame.low.iloc[5]
    before = frame.copy()
    for source in (frame, frame[6:]):
        bars = read_bars(source)
        bars.iloc[:] = 1.0
    assert_same(frame, before)
    assert not frame.attrs


def test_bars_that_were_read_keep_their_attributes_and_are_checked_again(save):
    bars = read_bars(save(TEXT), timezone="Europe/Athens")
    for part in (bars[:30], bars[:1], bars[PRICES][:30], bars[:30][::-1]):
        assert read_bars(part).attrs.items() >= {"clock": "Europe/Athens", "source": "bars.csv"}.items()
    assert np.shares_memory(read_bars(bars).close, bars.close)
    assert read_bars(bars[::4]).attrs["timeframe"] == "H4"
    assert read_bars(bars, timezone="UTC+2").attrs["clock"] == "UTC+2"
    assert "holds no bars" in refusal(bars[:0])
    bars.iloc[7, 3] = np.nan
    assert "row 8, column close" in refusal(bars)


def test_bid_and_ask_bars_give_bids_and_a_spread():
    bid, ask = BARS[PRICES], BARS[PRICES].add(BARS.spread * 1e-5, axis=0)
    assert_same(read_bars(ask.add_prefix("Ask").join(bid.add_prefix("Bid"))), BARS, [*PRICES, "spread"])
    assert_same(read_bars(BARS.assign(spread=BARS.spread * 1e-5)), BARS)
