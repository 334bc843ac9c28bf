"""The features, put back in price units, against values that MetaTrader itself wrote."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

from barsmith import InputError
from barsmith.policy import Window
from barsmith.policy.features import ATR, CCI, MACD, RSI, Time
from barsmith.policy.settings import MacdConfig, PeriodConfig


def computed(feature, config, table, skip=500, length=256):
    """Each bar's value twice: as the newest row of its own window, and as the oldest of a later one."""
    values = table[["open", "high", "low", "close", "close"]].to_numpy()
    windows = torch.tensor(sliding_window_view(values, (length, 5))[skip - length + 1 :, 0])
    bars = Window.of(windows, torch.zeros(windows.shape[:2], dtype=torch.int64), 14)
    rows = feature(config, length, 20)(bars).reshape(len(windows), 20, -1).double()
    rows = (rows * bars.atr[:, :, None] if feature in (ATR, MACD) else rows).numpy()
    return rows[:, -1], rows[19:, 0]


@pytest.mark.parametrize(
    ("file", "feature", "config", "columns", "tolerance"),
    [
        ("mt4_AUDJPY_M30_RSI_14", RSI, PeriodConfig(), ["rsi_close"], 1e-3),
        ("mt4_EURUSD_H1_RSI_10", RSI, PeriodConfig(period=10), ["rsi_close"], 1e-3),
        ("mt5_EURUSD_M1_RSI_14", RSI, PeriodConfig(), ["RSI_14"], 6e-3),  # written with two decimals
        ("mt4_AUDJPY_M30_CCI_14", CCI, PeriodConfig(), ["cci_typical"], 1e-2),
        ("mt4_EURUSD_H1_CCI_17", CCI, PeriodConfig(period=17), ["cci_typical"], 1e-2),
        ("mt4_AUDJPY_M30_ATR_14", ATR, PeriodConfig(), ["atr"], 1e-6),
        ("mt4_EURUSD_H1_ATR_10", ATR, PeriodConfig(period=10), ["atr"], 1e-8),
        ("mt4_AUDJPY_M30_MACD_12_26_9", MACD, MacdConfig(), ["macd_main", "macd_signal"], 1e-6),
        (
            "mt4_EURUSD_H1_MACD_10_20_7",
            MACD,
            MacdConfig(fast=10, slow=20, signal=7),
            ["macd_main", "macd_signal"],
            1e-8,
        ),
    ],
)
def test_equals_metatrader(shared, file, feature, config, columns, tolerance):
    table = pd.read_csv(shared / f"data/metatrader/{file}.csv")
    newest, oldest = computed(feature, config, table)
    theirs = table[columns].to_numpy()[500:]
    assert len(theirs) > 1000
    assert abs(newest - theirs).max() < tolerance
    assert abs(oldest - theirs[:-19]).max() < tolerance


def test_daily_atr_equals_metatrader_5(shared):
    hours = pd.read_csv(shared / "data/metatrader/mt5_XAUUSD_H1_with_D1_ATR_14.csv")
    named = {"high": ("bar_high", "max"), "low": ("bar_low", "min"), "close": ("bar_close", "last")}
    days = hours.groupby(hours["bar_time_gmt"].str[:10]).agg(**named, atr=("atr_d1", "median"))
    newest, _ = computed(ATR, PeriodConfig(), days.assign(open=days["close"]), skip=40, length=40)
    assert abs(newest[:-1, 0] - days["atr"].to_numpy()[41:]).max() < 6e-4  # each day shows yesterday's


def test_a_flat_market_gives_metatraders_neutral_values():
    table = pd.DataFrame(1.1, range(520), ["open", "high", "low", "close"])
    assert [computed(each, PeriodConfig(), table)[0].max() for each in (RSI, CCI, ATR)] == [50, 0, 0]


def test_time_keeps_its_seconds():
    times = torch.tensor([[np.datetime64("2026-03-02T06:00:30").astype(int)]])
    harmonics = Time(None, 1, 1)(Window(*[None] * 5, times, None, None))
    assert harmonics[0, 4].item() == pytest.approx(np.cos(2 * np.pi * 21630 / 86400), abs=1e-6)


def test_a_period_too_long_for_the_window_is_refused():
    with pytest.raises(InputError, match="--set window=476"):
        RSI(PeriodConfig(period=50), 256, 20)
