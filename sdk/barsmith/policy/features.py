"""The articles' features, by MetaTrader's formulas. Written once, for training and for the artifact."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from barsmith.core.errors import InputError
from barsmith.market.timeframes import DAY, WEEK
from barsmith.policy.averages import Average, exponential_weights, simple_weights
from barsmith.policy.window import Window, true_range

RESIDUAL_WEIGHT = 1e-4  # the most weight that a recursive indicator may leave on bars before its window
CYCLE_MONTHS, CYCLE_SECONDS = 400 * 12, 146_097 * DAY  # the calendar repeats after these, weekdays too


class Feature(nn.Module):
    """Subclass it and define `forward(bars: Window)`.

    Return [windows, rows] or [windows, rows, values], where the last row is the last bar and there are
    at least `history` rows. A row may use its own bar and earlier ones. With `per_bar = False`, return
    [windows, values] for the last bar alone.
    """

    per_bar: ClassVar[bool] = True

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__()
        self.config, self.window, self.history = config, window, history

    def forward(self, bars: Window) -> Tensor:
        raise NotImplementedError

    def needs(self, bars: float) -> None:
        """Refuse a window that leaves fewer than `bars` before the history."""
        if (least := math.ceil(bars) + self.history) > self.window:
            raise InputError(f"{type(self).__name__} with these periods needs --set window={least} or more.")

    def needs_to_converge(self, rate: float) -> None:
        self.needs(math.log(RESIDUAL_WEIGHT) / math.log(1 - rate))


class Candle(Feature):
    def forward(self, bars: Window) -> Tensor:
        close, high, low, open = (s[:, -self.history :] for s in (bars.close, bars.high, bars.low, bars.open))
        return torch.stack([close, high, low], dim=2) - open[:, :, None]


class Volume(Feature):
    def forward(self, bars: Window) -> Tensor:
        return bars.volume[:, -self.history :].clamp(min=0.01).log()


class RSI(Feature):
    """Wilder's relative strength index, from 0 to 100."""

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        self.needs_to_converge(1 / config.period)
        self.average = Average(exponential_weights(window - 1, 1 / config.period), history)

    def forward(self, bars: Window) -> Tensor:
        change = bars.close[:, 1:] - bars.close[:, :-1]
        return 50 + 50 * self.average(change) / self.average(change.abs()).clamp(min=1e-12)


class CCI(Feature):
    """The commodity channel index of the typical price."""

    recent: Tensor

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        self.needs(config.period)
        self.register_buffer("recent", torch.arange(history)[:, None] + torch.arange(config.period), False)

    def forward(self, bars: Window) -> Tensor:
        span = self.history + self.config.period - 1
        typical = (bars.high[:, -span:] + bars.low[:, -span:] + bars.close[:, -span:]) / 3
        recent = typical[:, self.recent]
        deviations = recent - recent.mean(2, keepdim=True)
        # The floor keeps rounding noise in a flat market from looking like a signal.
        return deviations[:, :, -1] / (0.015 * deviations.abs().mean(2).clamp(min=1e-3))


class ATR(Feature):
    """A simple average of the true range, not Wilder's."""

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        self.needs(config.period)
        self.span = history + config.period
        self.average = Average.simple(config.period, self.span - 1, history)

    def forward(self, bars: Window) -> Tensor:
        return self.average(true_range(*(s[:, -self.span :] for s in (bars.high, bars.low, bars.close))))


class MACD(Feature):
    """The main line, and its simple average as the signal."""

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        self.needs_to_converge(2 / (max(config.fast, config.slow) + 1))
        self.needs(config.signal)
        fast, slow = (exponential_weights(window, 2 / (period + 1)) for period in (config.fast, config.slow))
        self.main = Average(fast - slow, history)
        self.signal = Average((fast - slow) @ simple_weights(window, config.signal), history)

    def forward(self, bars: Window) -> Tensor:
        return torch.stack([self.main(bars.close), self.signal(bars.close)], dim=2)


class Time(Feature):
    """Sine and cosine of the last bar's place in the day, week, calendar month and calendar year."""

    per_bar = False
    periods: Tensor
    months: Tensor
    month_starts: Tensor

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        starts = np.arange(CYCLE_MONTHS + 1).astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)
        self.register_buffer("periods", torch.tensor([DAY, WEEK]), persistent=False)
        self.register_buffer("months", torch.tensor([1, 12]), persistent=False)
        self.register_buffer("month_starts", torch.from_numpy(starts))  # stored, to mark this calendar

    def month_of(self, time: Tensor) -> Tensor:
        """Counted from the start of the calendar's cycle, as `time` is."""
        # Every month starts within a few days of a multiple of the mean month.
        nearest = (time + 15 * DAY).div(CYCLE_SECONDS // CYCLE_MONTHS, rounding_mode="trunc")
        return nearest - (time < self.month_starts[nearest]).long()

    def forward(self, bars: Window) -> Tensor:
        # Reduced as integers: float32 holds a date only to two minutes.
        time = bars.times[:, -1:] % CYCLE_SECONDS
        month = self.month_of(time)
        first = month - month % self.months  # this month, and January
        start, end = self.month_starts[first], self.month_starts[first + self.months]
        shares = [
            (time % self.periods).float() / self.periods.float(),
            (time - start).float() / (end - start).float(),
        ]
        phase = torch.cat(shares, dim=1) * (2 * math.pi)
        return torch.cat([phase.sin(), phase.cos()], dim=1)


class Calendar(Time):
    """Each bar's hour, day of the week (0 is Sunday) and month (1 is January)."""

    per_bar = True

    def forward(self, bars: Window) -> Tensor:
        time = bars.times[:, -self.history :] % CYCLE_SECONDS
        hours, days = (time.div(length, rounding_mode="trunc") for length in (DAY // 24, DAY))
        return torch.stack([hours % 24, (days + 4) % 7, self.month_of(time) % 12 + 1], dim=2)
