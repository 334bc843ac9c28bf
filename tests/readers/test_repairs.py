"""Repairs, resampling, ticks, and what `data inspect` says of them."""

import json

import numpy as np
import pandas as pd
import pytest

from barsmith import read_bars
from tests.readers.markets import PRICES, assert_same, export_lines, market, refusal

BARS = market()
FOLDS = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum", "spread": "min"}


@pytest.fixture
def inspect(cli):
    return lambda *words: json.loads(cli("data", "inspect", *words, "--json").stdout)


def test_every_repair_is_made_and_reported(save, inspect, cli):
    clean = BARS.drop(BARS.index[50:55])
    broken = clean.copy()
    broken.iloc[7, 1] = broken.low.iloc[7]
    clean.iloc[7, 1] = max(clean.open.iloc[7], clean.close.iloc[7])
    days = market("2023-01-02", 260, "D")
    path = save([*export_lines(pd.concat([days, broken[:21], broken[18:]])), ""])
    assert_same(read_bars(path), clean)
    assert (
        inspect(path).items()
        >= {
            "bars": 295,
            "first_time": "2024-01-08T00:00:00",
            "last_time": "2024-01-24T11:00:00",
            "first_open": clean.open.iloc[0],
            "last_close": clean.close.iloc[-1],
            "timeframe": "H1",
            "clock": "NY+7",
            "duplicates": 3,
            "ohlc_violations": 1,
            "coarse_bars": 260,
            "skipped_rows": 1,
            "gaps": 1,
            "longest_gaps": [{"after": "2024-01-10T01:00:00", "before": "2024-01-10T07:00:00"}],
        }.items()
    )
    text = cli("data", "inspect", path).stdout
    assert "295 H1" in text and "Dropped 260 daily bars" in text


def test_inspect_refuses_in_one_line(cli, tmp_path):
    result = cli("data", "inspect", tmp_path / "absent.csv")
    assert result.exit_code == 1 and not result.stdout and result.stderr.count("\n") == 1


def test_nights_and_weekends_are_not_gaps(save, inspect):
    assert inspect(save(BARS.between_time("09:00", "16:00").to_csv()))["gaps"] == 0
    assert inspect(save(BARS.between_time("01:00", "23:00").to_csv()))["gaps"] == 0
    assert inspect(save(market(freq="D").to_csv()))["gaps"] == 0
    always = market(times=pd.date_range("2024-01-01", periods=100, freq="D"))
    assert inspect(save(always.drop(always.index[[5, 6]]).to_csv()))["gaps"] == 1


@pytest.mark.parametrize("step", [1, -1])
def test_a_forming_bar_gives_way_to_the_finished_one(step):
    forming = BARS[99:100].assign(close=BARS.open.iloc[99])
    assert_same(read_bars(pd.concat([BARS[:99], forming, BARS[99:]])[::step]), BARS)


def test_bars_that_lost_their_hours_are_refused():
    assert "lost its times of day" in refusal(BARS.set_axis(BARS.index.date))


def test_bars_of_no_one_length():
    moments = np.random.default_rng(0).integers(1, 10**5, 300).cumsum() + 17 * 10**8
    assert "not of one length" in refusal(BARS.set_axis(moments))
    mixed = pd.concat([market(freq="15min"), market("2024-01-15", 150)])
    assert "sparser than M15" in read_bars(mixed).attrs["notes"][0]


def test_wild_prices():
    typo = BARS.copy()
    typo.iloc[9, 3] *= 10
    assert "mistyped price in the bar of 2024-01-08T09:00:00" in refusal(typo)
    assert "check for a split" in read_bars(pd.concat([BARS[:99], BARS[99:] / 2])[PRICES]).attrs["notes"][0]


@pytest.mark.parametrize(
    ("freq", "name"), [("min", "M1"), ("15min", "M15"), ("4h", "H4"), ("D", "D1"), ("W", "W1"), ("MS", "MN1")]
)
def test_timeframes_are_found_despite_holes(freq, name):
    bars = market(times=pd.date_range("2001-01-01", periods=200, freq=freq))
    assert read_bars(bars.sample(frac=0.7, random_state=0)).attrs["timeframe"] == name


@pytest.mark.parametrize(
    ("name", "rule"), [("H1", "h"), ("h4", "4h"), ("D1", "D"), ("W1", "W-SUN"), ("MN1", "MS")]
)
def test_resampling_keeps_finished_bars_only(name, rule):
    fine = market("2024-01-01", 4999, "15min")
    expected = fine.resample(rule, closed="left", label="left").agg(FOLDS).dropna()[:-1]
    bars = read_bars(fine, timeframe=name)
    assert_same(bars, expected)
    assert (bars.attrs["timeframe"], bars.attrs["clock"]) == (name.upper(), "NY+7")


def test_a_last_bar_that_is_whole_is_kept():
    assert len(read_bars(BARS, timeframe="H4")) == 75
    assert len(read_bars(BARS[:240], timeframe="W1")) == 2


def test_bars_are_never_split():
    assert "do not fit into M15" in refusal(BARS, timeframe="M15")
    assert "do not fit into M90" in refusal(BARS, timeframe="M90")
    assert "too short" in refusal(BARS[:5], timeframe="D1")


def test_metatrader_ticks(save, inspect):
    path = save(
        [
            "<DATE>\t<TIME>\t<BID>\t<ASK>\t<LAST>\t<VOLUME>\t<FLAGS>",
            "2024.01.15\t10:00:00.250\t1.10001\t1.10009\t\t\t6",
            "2024.01.15\t10:00:20.000\t\t1.10006\t\t\t4",
            "2024.01.15\t10:00:20.000\t1.09998\t\t\t\t2",
            "2024.01.15\t10:00:59.999\t1.10003\t1.10012\t\t\t6",
            "2024.01.15\t10:01:00.000\t1.10007\t\t\t\t2",
        ]
    )
    assert "--timeframe" in refusal(path)
    assert read_bars(path, timeframe="M1").to_numpy().tolist() == [[1.10001, 1.10003, 1.09998, 1.10003, 4, 5]]
    assert (
        inspect(path).items()
        >= {"kind": "ticks", "bars": 5, "first_time": "2024-01-15T10:00:00.250000"}.items()
    )


def test_ticks_without_a_header_in_files_that_overlap(save):
    times = pd.date_range("2024-01-15", periods=999, freq="1700ms")
    bid = pd.Series(1.1 + np.random.default_rng(0).integers(0, 50, 999) * 1e-5, times).round(5)
    ticks = pd.DataFrame({"ask": (bid + 7e-5).round(5), "bid": bid})
    paths = [save(part.to_csv(header=False), f"{len(part)}.csv") for part in (ticks[500:], ticks[:600])]
    bars = read_bars(paths, timeframe="M5")
    assert bars[PRICES].to_numpy().tolist() == bid.resample("5min").ohlc()[:-1].to_numpy().tolist()
    assert bars.volume.tolist() == bid.resample("5min").size()[:-1].tolist() and set(bars.spread) == {7}
