"""Bars on which nothing may open, because their feed has frozen or has a hole. Feed.mqh does the same.

Lots are risk divided by the ATR, so frozen bars would make them many times too large. The rule is outside the
ONNX file, so that it holds for every model, whenever that was exported.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from barsmith.account.settings import SizingConfig
from barsmith.core.arrays import Array, Mask
from barsmith.market.bars import Bars
from barsmith.market.timeframes import DAY, HOUR

STILL_SHARE = 0.2  # of the window's mean true range
STILL_HOUR = 0.00015  # of the price: an eighth of an ordinary hour of EURUSD
LONGEST_CLOSURE = 11 * DAY  # Golden Week in Japan and the New Year in China last up to ten days


def frozen(windows: Array, timeframe: int, sizing: SizingConfig) -> Mask:
    """For each of [windows, bars, BAR_COLUMNS]: whether most of the bars in its ATR hardly moved."""
    return _frozen(true_ranges(windows), windows[:, -1, 3], timeframe, sizing)


def faulty(bars: Bars, first: int, window: int, sizing: SizingConfig) -> Mask:
    """For each bar from `first`: whether it follows a hole, or its `window` of closed bars is frozen."""
    closed = bars.values[first - window : -1]
    ranges = sliding_window_view(true_ranges(closed), window - 1)
    holes = np.diff(bars.times[first - 1 :]) > bars.timeframe + LONGEST_CLOSURE
    return holes | _frozen(ranges, closed[window - 1 :, 3], bars.timeframe, sizing)


def without_opening(orders: Array, accounts: Array, rows: Mask) -> None:
    """Cut the targets of these rows to what each account holds. Closing stays possible."""
    if rows.any():
        sides = orders[rows].reshape(-1, 2, 3)
        sides[..., 0] = np.minimum(sides[..., 0], accounts[rows, 1::5])
        orders[rows] = (sides * (sides[..., :1] > 0)).reshape(len(sides), -1)


def true_ranges(bars: Array) -> Array:
    before = bars[..., :-1, 3]
    return np.asarray(np.maximum(bars[..., 1:, 1], before) - np.minimum(bars[..., 1:, 2], before))


def _frozen(ranges: Array, closes: Array, timeframe: int, sizing: SizingConfig) -> Mask:
    if sizing.mode == "absolute":  # its lots do not depend on the ATR
        return np.zeros(len(ranges), bool)
    # The floor in price is for a window that is frozen throughout. Shorter bars move less.
    floor = closes * (STILL_HOUR * (min(timeframe, HOUR) / HOUR) ** 0.5)
    still = np.maximum(ranges.sum(axis=1) * (STILL_SHARE / ranges.shape[1]), floor)
    recent = ranges[:, -sizing.atr_period :]
    return np.asarray((recent < still[:, None]).sum(axis=1) > recent.shape[1] // 2)
