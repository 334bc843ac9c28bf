import numpy as np
import pandas as pd
import pytest

from barsmith import InputError
from barsmith.market.clocks import BROKER, UTC, clock, iso


def seconds(*texts):
    return np.array(texts, "datetime64[s]").astype(np.int64)


@pytest.mark.parametrize("zone", ["Europe/Athens", "America/New_York", "Australia/Sydney", "Asia/Kolkata"])
def test_agrees_with_pandas_on_every_hour_of_ten_years(zone):
    hours = pd.date_range("2015", "2025", freq="h", tz="UTC", unit="s")
    utc, local = hours.asi8, hours.tz_convert(zone).tz_localize(None).asi8
    assert (clock(zone).from_utc(utc) == local).all()
    once = ~pd.Index(local).duplicated()
    assert (clock(zone).to_utc(local)[once] == utc[once]).all()


def test_the_broker_clock_follows_new_york_when_europe_has_not_changed_yet():
    utc = seconds("2024-01-15T22:00", "2024-03-18T21:00", "2024-07-15T21:00")
    assert [iso(time)[11:] for time in UTC.convert(utc, BROKER)] == ["00:00:00"] * 3
    assert [iso(time)[11:13] for time in UTC.convert(utc, clock("Europe/Athens"))] == ["00", "23", "00"]


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("ny + 7", "NY+7"),
        ("GMT+02:00", "UTC+2"),
        ("utc+5:30", "UTC+5:30"),
        ("europe/athens", "Europe/Athens"),
        ("AMERICA/NEW_YORK", "America/New_York"),
        ("etc/gmt-2", "Etc/GMT-2"),
        ("eet", "EET"),
        ("Europe\\Athens ", "Europe/Athens"),
    ],
)
def test_spellings(typed, name):
    assert clock(typed).name == name


@pytest.mark.parametrize("typed", ["", "Mars/Olympus", "UTC+25", "../etc", "Europe"])
def test_unknown_zones_are_refused(typed):
    with pytest.raises(InputError, match="Unknown time zone"):
        clock(typed)
