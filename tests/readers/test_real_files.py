"""Files as vendors wrote them."""

import json

import numpy as np
import pytest

from barsmith import read_bars
from barsmith.market.clocks import clock
from tests.readers.markets import refusal

HISTORIES = {
    "EURGBP_H1_2018_2026_mt5py": (53125, "H1", "Europe/Athens"),
    "EURUSD_H1_2013_2019_mt5": (43338, "H1", "Europe/Athens"),
    "EURUSD_H1_2021_2025_mt5": (25419, "H1", "Europe/Athens"),
    "EURUSD_H1_2023_2025_dukascopy": (12521, "H1", "UTC"),
    "EURUSD_M15_2023_mt5edited": (24824, "M15", "Europe/Athens"),
    "EURUSD_M1_201701_histdata": (31500, "M1", "NY"),
    "GBPUSD_H1_2021_2025_mt5": (25420, "H1", "Europe/Athens"),
    "USDJPY_H1_2021_2025_mt5": (25421, "H1", "Europe/Athens"),
    "XAUUSD_H1_2015_2025_mt5": (64642, "H1", "Europe/Athens"),
    "XAUUSD_M5_2025_mt5": (58230, "M5", "Europe/Athens"),
}


def history(shared, name):
    return read_bars(shared / f"data/bars/{name}.csv.gz")


def test_every_vendors_layout(shared, cli):
    folder = shared / "data/formats"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        options = []
        if name == "dukascopy_ticks.csv":  # all of it is dated 04.09.2023
            assert "--date-order dmy" in refusal(folder / name)
            options = ["--date-order", "dmy"]
        found = json.loads(cli("data", "inspect", folder / name, "--json", *options).stdout)
        for key in ("bars", "first_time", "last_time", "first_open", "last_close", "kind", "ohlc_violations"):
            assert found[key] == expected[key], (name, key)


@pytest.mark.parametrize("name", HISTORIES)
def test_long_histories(shared, name):
    bars = history(shared, name)
    assert (len(bars), bars.attrs["timeframe"], bars.attrs["clock"]) == HISTORIES[name]


def test_two_feeds_of_one_market_line_up_on_the_clocks_that_were_found(shared):
    """Also in the weeks when NY+7 and Europe/Athens differ, where the wrong one leaves no correlation."""
    broker, bank = (
        history(shared, "EURUSD_H1_2021_2025_mt5"),
        history(shared, "EURUSD_H1_2023_2025_dukascopy"),
    )
    times = bank.index.to_numpy().view(np.int64)
    local = clock(bank.attrs["clock"]).convert(times, clock(broker.attrs["clock"]))
    disputed = local != clock("NY+7").from_utc(times)
    moves = (bank.close - bank.open).set_axis(local.view("datetime64[s]"))[disputed]
    assert len(moves) > 500 and moves.corr(broker.close - broker.open) > 0.98


@pytest.mark.parametrize(
    "name", ["EURUSD_H1_2021_2025_mt5", "XAUUSD_H1_2015_2025_mt5", "EURUSD_H1_2023_2025_dukascopy"]
)
def test_short_cuts_get_the_same_clock_or_a_warning(shared, name):
    whole = history(shared, name)
    truth, whole.attrs = clock(whole.attrs["clock"]), {}
    for start in range(0, len(whole) - 300, len(whole) // 40):
        cut = read_bars(whole[start : start + 300])
        times = cut.index.to_numpy().view(np.int64)
        agrees = (clock(cut.attrs["clock"]).convert(times, truth) == times).all()
        assert agrees or f"may also be {truth}" in cut.attrs["notes"][-1], cut.index[0]
