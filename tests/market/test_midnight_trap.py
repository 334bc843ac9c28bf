"""Bid bars dip at the rollover and recover. No rule that knows only the hour may profit from that."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from barsmith import open_market, read_bars, train
from barsmith.market.clocks import UTC, clock
from barsmith.market.rollover import must_hold
from barsmith.sim import Simulator

STOPS = [
    (0, 0),
    (20, 0),
    (50, 0),
    (100, 0),
    (0, 50),
    (30, 100),
    (100, 30),
    (200, 200),
]  # take, stop; in points


def best_clock_rule(market, hours):
    sharpes = []
    for side, entry in product((0, 3), (21, 22, 23, 0, 1, 2)):
        rules = list(product(range(1, 6), STOPS))
        orders = np.zeros((len(rules), len(market), 6))
        for row, (bars_held, levels) in zip(orders, rules, strict=True):
            row[(hours - entry) % 24 < bars_held, side : side + 3] = [
                1,
                *np.multiply(levels, market.symbol.point),
            ]
        gains = np.diff(Simulator(market, [0] * len(rules)).replay(orders), axis=1)
        sharpes += list(gains.mean(axis=1) / gains.std(axis=1).clip(1e-9) * np.sqrt(market.bars_a_year))
    return max(sharpes)


@pytest.mark.parametrize("symbol", ["EURUSD", "GBPUSD", "USDJPY"])
@pytest.mark.parametrize("variant", ["default", "spread given", "in UTC"])
def test_no_clock_rule_profits(shared, symbol, variant):
    bars = read_bars(shared / f"data/bars/{symbol}_H1_2021_2025_mt5.csv.gz")
    hours = bars.index.hour.to_numpy()
    if variant == "in UTC":
        utc = clock(bars.attrs["clock"]).convert(bars.index.asi8, UTC)
        bars.index, bars.attrs["clock"] = pd.DatetimeIndex(utc.astype("datetime64[s]"), name="time"), "UTC"
    market = open_market(bars, deposit=1e7, spread=10 if variant == "spread given" else None)
    assert best_clock_rule(market, hours) <= 0.5


def test_the_trap_is_there_when_the_rollover_is_misplaced(shared):
    bars = read_bars(shared / "data/bars/GBPUSD_H1_2021_2025_mt5.csv.gz")
    market = open_market(bars, deposit=1e7, spread=10)
    misplaced = replace(market, bars=replace(market.bars, clock=clock("UTC-6")))
    assert best_clock_rule(misplaced, bars.index.hour.to_numpy()) > 3


@pytest.mark.parametrize("timezone", ["UTC", "UTC-6", "UTC+3", "NY"])
def test_no_clock_rule_profits_on_a_wrong_clock(shared, timezone):
    path = shared / "data/bars/GBPUSD_H1_2021_2025_mt5.csv.gz"
    market = open_market(path, deposit=1e7, spread=10, timezone=timezone)
    right = open_market(path).bars
    rollover = must_hold(right.times, right.clock, 3600)
    assert must_hold(market.bars.times, market.bars.clock, 3600)[rollover].mean() > 0.995
    assert best_clock_rule(market, market.bars.times // 3600 % 24) < 1
    assert "pass --timezone Europe/Athens" in market.doubts[0]


@pytest.mark.parametrize("file", ["GBPUSD_H1_2021_2025_mt5", "EURGBP_H1_2018_2026_mt5py"])
def test_a_learner_that_sees_every_hour_earns_nothing_from_it(shared, file):
    options = {"start": "2021-01-01", "end": "2025-01-01", "spread": 10, "progress": False}
    model = train(
        "linear", shared / f"data/bars/{file}.csv.gz", name="m", settings={"features": "hour"}, **options
    )
    assert max(model.version.manifest.provenance.training["policy"]["scores"]) < 1.5
