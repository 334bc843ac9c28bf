"""A new indicator. Use it with `--set features=candle,time,stochastic`."""

import torch
from pydantic import Field

from barsmith import Config, hookimpl
from barsmith.policy import Feature


class Settings(Config):
    period: int = Field(default=14, ge=2, le=200)
    """Bars."""


class Stochastic(Feature):
    """Where each close lies in the range of its last `period` bars, from 0 to 100."""

    def forward(self, bars):
        period = self.config.period
        highest = torch.max_pool1d(bars.high[:, None], period, stride=1)[:, 0]
        lowest = -torch.max_pool1d(-bars.low[:, None], period, stride=1)[:, 0]
        return 100 * (bars.close[:, period - 1 :] - lowest) / (highest - lowest).clamp(min=1e-6)


@hookimpl
def register_features(register):
    register("stochastic", Stochastic, config=Settings, help="The stochastic oscillator's %K.")
