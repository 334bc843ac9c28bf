"""Whatever clock a source claims, the rollover that its weeks show is guarded."""

import json

import numpy as np
import pandas as pd
import pytest

from barsmith import open_market, read_bars
from barsmith.market.rollover import must_hold
from tests.readers.markets import assert_same
from tests.readers.test_clock import notes, trading

SERVER = trading("America/New_York", 7)
AT_THE_ROLLOVER = SERVER.index.hour < 2
HOUR = pd.Timedelta(hours=1)


def opened(source, **options):
    market = open_market(source, symbol="EURUSD", **options)
    return market, must_hold(market.bars.times, market.bars.clock, market.bars.timeframe)


def labelled(kind, save):
    utc = SERVER.tz_localize("UTC")
    if kind == "parquet":
        return save(utc.to_parquet(), "bars.parquet")
    if kind == "files":
        return [save(utc[:3000].to_csv(), "a.csv"), save(SERVER[3000:].to_csv(), "b.csv")]
    texts = {
        "offsets": utc,
        "z": SERVER.set_axis(SERVER.index.strftime("%Y-%m-%dT%H:%M:%SZ")),
        "header": SERVER.rename_axis("Gmt time"),
    }
    zones = {"frame": "UTC", "another zone": "Europe/London"}
    return save(texts[kind].to_csv()) if kind in texts else SERVER.tz_localize(zones[kind])


@pytest.mark.parametrize("kind", ["offsets", "z", "header", "parquet", "files", "frame", "another zone"])
@pytest.mark.parametrize("timezone", [None, "NY+7"])
def test_a_label_that_the_weeks_contradict_is_ignored(kind, timezone, save):
    source = labelled(kind, save)
    assert_same(read_bars(source, timezone=timezone), SERVER)
    market, held = opened(source, timezone=timezone)
    assert market.bars.clock.name == "NY+7" and (held == AT_THE_ROLLOVER).all()
    assert not market.doubts
    assert "Ignored the times' label" in " ".join(market.notes)


@pytest.mark.parametrize("timezone", ["UTC", "UTC+2", "UTC+3", "NY", "Asia/Tokyo", "UTC+5:30"])
@pytest.mark.parametrize("label", [None, "UTC"])
def test_a_timezone_that_the_weeks_contradict_is_guarded_and_doubted(timezone, label):
    market, held = opened(SERVER.tz_localize(label), timezone=timezone)
    assert market.bars.clock.name == timezone and held[AT_THE_ROLLOVER].all()
    assert "pass --timezone NY+7" in market.doubts[0]
    assert market.between(10, 50).doubts == market.doubts and market.doubts[0] in market.describe()


def test_a_doubt_is_shown_follows_the_frame_and_ends_with_its_cure(save, cli):
    path = save(SERVER.to_csv())
    assert "pass --timezone NY+7" in cli("data", "inspect", path, "--timezone", "UTC").stdout
    assert not json.loads(cli("data", "inspect", path, "--json").stdout)["doubts"]
    bars = read_bars(path, timezone="UTC")
    assert opened(bars[:100])[0].doubts and opened(bars, timeframe="H4")[0].doubts
    assert not opened(bars, timezone="NY+7")[0].doubts


def test_a_clock_or_an_index_that_a_program_changed():
    renamed, moved = read_bars(SERVER), read_bars(SERVER)
    renamed.attrs["clock"] = "UTC"
    moved.index += 3 * HOUR
    for bars in (renamed, moved):
        market, held = opened(bars)
        assert market.doubts and held[AT_THE_ROLLOVER].all()


@pytest.mark.parametrize("timezone", [None, "UTC"])
def test_server_times_counted_from_1970(timezone):
    market, held = opened(SERVER.set_axis(SERVER.index.astype("int64")), timezone=timezone)
    assert held[AT_THE_ROLLOVER].all() and bool(market.doubts) == bool(timezone)


def test_the_other_brokers_clock_costs_only_the_weeks_in_which_it_differs():
    market, held = opened(trading("Europe/Athens"), timezone="NY+7")
    assert held[AT_THE_ROLLOVER].all() and not market.doubts
    assert held.sum() - AT_THE_ROLLOVER.sum() <= 25


@pytest.mark.parametrize("change", ["2022-04-02", "2022-12-31", "2023-02-04"])
@pytest.mark.parametrize("timezone", [None, "NY+7"])
def test_a_broker_that_changed_its_clock(change, timezone):
    span = {"start": "2022-01-03", "end": "2024-01-01"}
    old, new = trading("UTC", **span), trading("America/New_York", 7, **span)
    earlier = new.index < change
    market, held = opened(pd.concat([old[earlier], new[~earlier]]), timezone=timezone)
    assert market.bars.clock.name == "NY+7" and not market.doubts
    assert held[new.index.hour < 2].all() and (held == (new.index.hour < 2))[~earlier].all()


@pytest.mark.parametrize("timezone", [None, "NY+7"])
def test_bars_stamped_by_their_close(timezone):
    bars = SERVER.set_axis(SERVER.index + HOUR)
    market, held = opened(bars, timezone=timezone)
    assert held[AT_THE_ROLLOVER].all() and "--stamped close --timezone NY+7" in market.doubts[0]
    market, held = opened(bars, timezone="NY+7", stamped="close")
    assert (held == AT_THE_ROLLOVER).all() and not market.doubts


@pytest.mark.parametrize("length", [130, 256])
def test_a_live_window_with_a_false_label(length):
    assert read_bars(SERVER[:length].tz_localize("UTC")).attrs["clock"] == "NY+7"


def test_long_bars_with_a_false_label():
    bars = read_bars(SERVER, timeframe="H4").tz_localize("UTC")
    assert opened(bars)[1][bars.index.hour == 0].all()
    days = read_bars(SERVER, timeframe="D1").tz_localize("UTC").rename(columns={"volume": "tick_volume"})
    assert read_bars(days).attrs["clock"] == "NY+7"


@pytest.mark.parametrize("short", ["closes early", "opens late", "both", "no sundays", "an hour longer"])
def test_a_true_label_on_other_trading_hours_stands(short):
    bars = trading("UTC", int(short == "an hour longer"))
    since_monday = SERVER.index.day_of_week * 24 + SERVER.index.hour
    early, late = since_monday >= 118, since_monday < 1
    cuts = {"closes early": early, "opens late": late, "both": early | late}
    cut = (cuts | {"no sundays": bars.index.day_of_week > 4}).get(short, np.zeros(len(bars), bool))
    for source, timezone in ((bars[~cut].tz_localize("UTC"), None), (bars[~cut].tz_localize("UTC"), "UTC")):
        read = read_bars(source, timezone=timezone)
        assert read.attrs["clock"] == "UTC" and not read.attrs["doubts"] and "Ignored" not in notes(read)


@pytest.mark.parametrize("name", ["EURUSD_H1_2023_2025_dukascopy", "XAUUSD_H1_2015_2025_mt5"])
def test_no_cut_of_a_real_file_is_doubted_on_its_true_clock(shared, name):
    whole = read_bars(shared / f"data/bars/{name}.csv.gz")
    truth, whole.attrs = whole.attrs["clock"], {}
    for start in range(0, len(whole) - 700, len(whole) // 30):
        for length in (150, 300, 700):
            assert not read_bars(whole[start : start + length], timezone=truth).attrs["doubts"]
