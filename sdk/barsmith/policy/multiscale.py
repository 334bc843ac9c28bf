"""The default features. They span from one bar to hundreds in few numbers, since each number adds noise."""

import math
from typing import Any

import torch
from torch import Tensor

from barsmith.market.timeframes import DAY, WEEK
from barsmith.policy.averages import exponential_weights
from barsmith.policy.features import Feature
from barsmith.policy.window import Window

LONGEST_STREAK = 8
TINY = 1e-3  # ATRs


class Change(Feature):
    """From each close to the next."""

    def forward(self, bars: Window) -> Tensor:
        closes = bars.close[:, -self.history - 1 :]
        return closes[:, 1:] - closes[:, :-1]


class Spans(Feature):
    """One value for each of `config.bars`. A span that is longer than the window is cut to it."""

    per_bar = False

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        self.spans = [min(bars, window - 1) for bars in config.bars]


class Momentum(Spans):
    """The move over each span."""

    starts: Tensor

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        self.register_buffer("starts", window - 1 - torch.tensor(self.spans), persistent=False)

    def forward(self, bars: Window) -> Tensor:
        return -bars.close[:, self.starts]  # prices are measured from the last close


class Trend(Spans):
    """The last close above an exponential average of each period, which starts at the window's first bar."""

    weights: Tensor

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        weights = torch.stack([exponential_weights(window, 2 / (span + 1))[:, -1] for span in self.spans], 1)
        self.register_buffer("weights", -weights.where(weights > 1e-20, 0).float(), persistent=False)

    def forward(self, bars: Window) -> Tensor:
        return bars.close @ self.weights


class Channel(Spans):
    """Where the last close is between the lowest low (0) and the highest high (1) of each span."""

    def forward(self, bars: Window) -> Tensor:
        high = torch.stack([bars.high[:, -span:].amax(1) for span in self.spans], dim=1)
        low = torch.stack([bars.low[:, -span:].amin(1) for span in self.spans], dim=1)
        return -low / (high - low).clamp(min=TINY)


class Activity(Spans):
    """For each span, the logarithm of the mean range in ATRs; then the same of the relative volume."""

    weights: Tensor

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        spans, age = torch.tensor(self.spans), torch.arange(window).flip(0)[:, None]
        self.register_buffer("weights", (age < spans) / spans, persistent=False)

    def forward(self, bars: Window) -> Tensor:
        means = [(bars.high - bars.low) @ self.weights, bars.volume @ self.weights]
        return torch.cat(means, dim=1).clamp(min=0.01).log()


class Streak(Feature):
    """How many closes in a row have risen, or minus how many have fallen."""

    per_bar = False
    newest: Tensor

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        self.longest = min(LONGEST_STREAK, window - 1)
        self.register_buffer("newest", torch.ones(self.longest, self.longest).tril(), persistent=False)

    def forward(self, bars: Window) -> Tensor:
        closes = bars.close[:, -self.longest - 1 :]
        # For each length, 1 or -1 only if that many of the last closes went the same way.
        agreement = (closes[:, 1:] - closes[:, :-1]).sign() @ self.newest / self.newest.sum(0)
        return (agreement.sign() * (agreement.abs() > 0.99)).sum(1, keepdim=True)


class Clock(Feature):
    """Sine and cosine of the last bar's place in the week, the day and the half day."""

    per_bar = False
    periods: Tensor

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        periods = torch.tensor([WEEK, DAY, DAY // 2])
        self.register_buffer("periods", periods, persistent=False)

    def forward(self, bars: Window) -> Tensor:
        phase = (bars.times[:, -1:] % self.periods).float() * (2 * math.pi / self.periods.float())
        return torch.cat([phase.sin(), phase.cos()], dim=1)


class Hour(Feature):
    """For each hour of the day, 1 if the last bar opened in it."""

    per_bar = False
    hours: Tensor

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        self.register_buffer("hours", torch.arange(24), persistent=False)

    def forward(self, bars: Window) -> Tensor:
        return ((bars.times[:, -1:] % DAY).div(DAY // 24, rounding_mode="trunc") == self.hours).float()
