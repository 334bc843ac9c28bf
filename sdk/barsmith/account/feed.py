"""Nothing may open when the price feed has frozen or has a long gap. Feed.mqh does the same.

Lots are risk divided by the ATR, so frozen bars would make them many times too large. The rule is outside the
ONNX file, so that it also applies to models that were exported before it existed.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from barsmith.account.settings import SizingConfig
from barsmith.core.arrays import Array, Mask
from barsmith.market.bars import Bars
from barsmith.market.timeframes import DAY, HOUR
from barsmith.signature import CLOSE, HELD_LOTS, HIGH, LOW, TARGET_COLUMNS, TARGET_LOTS

STILL_SHARE = 0.2  # of the window's mean true range
STILL_HOUR = 0.00015  # of the price: an eighth of an ordinary hour of EURUSD
LONGEST_CLOSURE = 11 * DAY  # Golden Week in Japan and the New Year in China last up to ten days


def frozen(windows: Array, timeframe: int, sizing: SizingConfig) -> Mask:
    """For each of [windows, bars, BAR_COLUMNS]: whether most of the bars in its ATR hardly moved."""
    return _frozen(true_ranges(windows), windows[:, -1, CLOSE], timeframe, sizing)


def faulty(bars: Bars, first: int, window: int, sizing: SizingConfig) -> Mask:
    """For each bar from `first`: whether it follows a long gap, or its `window` of closed bars is frozen."""
    closed = bars.values[first - window : -1]
    ranges = sliding_window_view(true_ranges(closed), window - 1)
    gaps = np.diff(bars.times[first - 1 :]) > bars.timeframe + LONGEST_CLOSURE
    return gaps | _frozen(ranges, closed[window - 1 :, CLOSE], bars.timeframe, sizing)


def without_opening(orders: Array, accounts: Array, rows: Mask) -> None:
    """Cut the targets of these rows to what each account holds. Closing stays possible."""
    if rows.any():
        orders[rows, TARGET_LOTS] = lots = np.minimum(orders[rows, TARGET_LOTS], accounts[rows, HELD_LOTS])
        orders[rows] *= (lots > 0).repeat(len(TARGET_COLUMNS), axis=1)  # a flat side has no levels


def true_ranges(bars: Array) -> Array:
    before = bars[..., :-1, CLOSE]
    return np.asarray(np.maximum(bars[..., 1:, HIGH], before) - np.minimum(bars[..., 1:, LOW], before))


def _frozen(ranges: Array, closes: Array, timeframe: int, sizing: SizingConfig) -> Mask:
    if sizing.mode == "absolute":  # its lots do not depend on the ATR
        return np.zeros(len(ranges), bool)
    # The floor catches a window that is frozen from start to end. It is lower for shorter bars.
    floor = closes * (STILL_HOUR * (min(timeframe, HOUR) / HOUR) ** 0.5)
    still = np.maximum(ranges.sum(axis=1) * (STILL_SHARE / ranges.shape[1]), floor)
    recent = ranges[:, -sizing.atr_period :]
    return np.asarray((recent < still[:, None]).sum(axis=1) > recent.shape[1] // 2)
