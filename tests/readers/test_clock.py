"""Which clock a file is on."""

import numpy as np
import pandas as pd
import pytest

from barsmith import read_bars
from tests.readers.markets import assert_same, market, refusal


def trading(zone, shift=0, start="2023-01-02", end="2024-01-01", freq="h", pause=False):
    """Bars from Sunday 17:00 to Friday 17:00 in New York, on the clock of `zone` plus `shift` hours."""
    instants = pd.date_range(start, end, freq=freq, tz="UTC")
    days = instants.tz_convert("America/New_York").tz_localize(None) + pd.Timedelta(hours=7)
    instants = instants[(days.day_of_week < 5) & ((days.hour > 0) | (not pause))]
    return market(times=instants.tz_convert(zone).tz_localize(None) + pd.Timedelta(hours=shift))


def notes(bars):
    return " ".join(bars.attrs["notes"])


CLOCKS = {
    "NY+7": ("America/New_York", 7),
    "NY": ("America/New_York", 0),
    "Europe/Athens": ("Europe/Athens", 0),
    "Europe/London": ("Europe/London", 0),
    "UTC": ("UTC", 0),
    "UTC+2": ("UTC", 2),
    "UTC+3": ("UTC", 3),
    "UTC-5": ("UTC", -5),
    "UTC+9": ("UTC", 9),
}


@pytest.mark.parametrize("pause", [False, True], ids=["currency", "metal"])
@pytest.mark.parametrize("name", CLOCKS)
def test_the_weeks_show_the_clock(name, pause):
    bars = read_bars(trading(*CLOCKS[name], pause=pause))
    assert (bars.attrs["clock"], bars.attrs["clock_from"]) == (name, "weeks")


@pytest.mark.parametrize("name", ["Europe/Athens", "UTC"])
def test_a_broker_that_drops_sunday_bars(name):
    bars = trading(*CLOCKS[name])
    assert read_bars(bars[bars.index.day_of_week < 5]).attrs["clock"] == name


def test_clocks_that_agree_on_the_span_are_called_ny7():
    for freq in ("5min", "h"):
        assert read_bars(trading("Europe/Athens", end="2023-01-20", freq=freq)).attrs["clock"] == "NY+7"
    assert read_bars(market(freq="4h")).attrs["clock"] == "NY+7"


def test_a_doubt_between_the_two_brokers_clocks_is_noted():
    assert "may also be Europe/Athens" in notes(read_bars(market("2023-03-01", periods=250)))


def test_a_change_of_clock_is_noted():
    bars = pd.concat(
        [trading("Europe/Berlin", end="2023-05-06"), trading("Europe/Athens", start="2023-05-07")]
    )
    assert "seems to have been" in notes(read_bars(bars))


def test_a_metals_daily_pause_shows_a_brokers_clock():
    bars = trading("America/New_York", 7, "2023-01-10", "2023-01-11 06:00", "5min", pause=True)
    assert read_bars(bars).attrs["clock"] == "NY+7"


def test_no_clock_without_evidence():
    always = market(times=pd.date_range("2024-01-01", periods=500, freq="h"))
    for bars in (market(periods=100), always, market().between_time("09:00", "16:00")):
        assert read_bars(bars).attrs["clock"] is None
    assert read_bars(always, timezone="utc").attrs["clock"] == "UTC"


def test_counts_from_1970_are_utc_except_from_metatrader():
    def counted(bars, **names):
        return read_bars(bars.set_axis(bars.index.astype("int64")).rename(columns=names)).attrs["clock"]

    assert counted(market(periods=100)) == "UTC"
    assert counted(market(periods=100), volume="tick_volume") is None
    assert counted(market()) == "NY+7"


def test_a_given_clock_wins_over_the_weeks_with_a_note():
    bars = read_bars(market(), timezone="UTC")
    assert_same(bars, market())
    assert bars.attrs["clock"] == "UTC" and "as on NY+7" in notes(bars)
    assert not notes(read_bars(market(), timezone="Europe/Helsinki"))


@pytest.mark.parametrize(("zone", "name"), [("Europe/Athens", "Europe/Athens"), ("Asia/Kolkata", "UTC+5:30")])
def test_stated_offsets(save, zone, name):
    bars = trading(zone)
    path = save(bars.tz_localize(zone).to_csv())
    assert_same(read_bars(path), bars)
    assert read_bars(path).attrs["clock"] == name
    assert read_bars(path, timezone=zone).attrs["clock"] == zone
    assert read_bars(bars.tz_localize(zone)).attrs["clock"] == zone
    assert "which its weeks confirm" in refusal(path, timezone="NY+7")
    assert "which its weeks confirm" in refusal(read_bars(path), timezone="NY+7")


def test_a_clock_stated_in_the_header(save):
    path = save(market(periods=50).rename_axis("Gmt time").to_csv())
    assert read_bars(path).attrs["clock"] == "UTC"
    overruled = read_bars(path, timezone="NY+7")
    assert overruled.attrs["clock"] == "NY+7" and "though the source states UTC" in notes(overruled)


def test_a_zone_named_after_each_time():
    bars = market(periods=50)
    assert (
        read_bars(bars.set_axis(bars.index.strftime("%Y%m%d %H:%M:%S US/Eastern"))).attrs["clock"]
        == "US/Eastern"
    )


def test_winter_and_summer_files_share_one_clock(save):
    bars = trading("America/New_York").tz_localize("America/New_York")
    paths = [save(bars.loc[month].to_csv(), f"{month}.csv") for month in ("2023-01", "2023-07")]
    assert read_bars(paths).attrs["clock"] == "NY"


def test_an_hour_that_repeats_moves_the_bars_to_utc(save):
    bars = market(times=pd.date_range("2023-10-28", periods=200, freq="15min"))
    local = bars.tz_localize("UTC").tz_convert("Europe/Berlin")
    for source in (local, save(local[::-1].to_csv())):
        assert_same(read_bars(source), bars)
        assert read_bars(source).attrs["clock"] == "UTC"


def test_offsets_on_some_rows_only_are_refused():
    stamps = market().index.astype(str) + np.where(np.arange(300) == 200, "", "+02:00")
    assert "row 201" in refusal(market().set_axis(stamps))
