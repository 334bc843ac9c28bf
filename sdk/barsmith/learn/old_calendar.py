"""The feature `time` of checkpoint format 1. Weights that were trained on it go on reading it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from barsmith.learn.recipe import Choice
from barsmith.market.timeframes import DAY, WEEK
from barsmith.policy.features import Feature
from barsmith.policy.window import Window


class OldTime(Feature):
    """Months of 30 days and years of 365, counted from 1970."""

    per_bar = False
    periods: Tensor

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        self.register_buffer("periods", torch.tensor([DAY, WEEK, 30 * DAY, 365 * DAY]), persistent=False)

    def forward(self, bars: Window) -> Tensor:
        phase = (bars.times[:, -1:] % self.periods).float() * (2 * math.pi / self.periods.float())
        return torch.cat([phase.sin(), phase.cos()], dim=1)


def lacks_calendar(observer: Mapping[str, Tensor]) -> bool:
    return not any(name.endswith(".month_starts") for name in observer)


def with_old_calendar(features: Mapping[str, Choice]) -> dict[str, Choice]:
    return {
        name: replace(choice, part=replace(choice.part, target=OldTime)) if name == "time" else choice
        for name, choice in features.items()
    }
