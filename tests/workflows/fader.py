"""A one-file plugin whose trainer takes no time: it fits how much of the last bars' move comes back."""

import os
from pathlib import Path

import numpy as np
import torch
from pydantic import Field

from barsmith import TrainingError, hookimpl
from barsmith.learn import Trainer, TrainerConfig
from barsmith.policy import Policy


class Settings(TrainerConfig):
    lag: int = Field(default=2, ge=1, le=30)
    gain: float = 3.0
    window: int | None = 64


class Fade(Policy):
    def __init__(self, lag, slope):
        super().__init__()
        self.lag, self.slope = lag, slope

    def encode(self, bars):
        return torch.tanh(self.slope * (bars.close[:, -1] - bars.close[:, -1 - self.lag]))


class Fader(Trainer):
    def train(self, session):
        market, lag = session.data.market, self.config.lag
        if log := os.environ.get("FADER_LOG"):
            log = Path(log)
            if log.with_suffix(".stop").exists() and len(log.read_text().splitlines()) == 2:
                raise KeyboardInterrupt
            with log.open("a") as file:
                print(market.first, len(market.bars), file=file)
        if lag == 13:
            raise TrainingError("Thirteen is unlucky.")
        closes = market.bars.values[market.first :, 3]
        slope = np.polyfit((closes[lag:] - closes[:-lag])[:-1], np.diff(closes)[lag:], 1)[0]
        curve = [{"step": step, "scores": [step * slope], "losses": {"<b>": 1 / step}} for step in (1, 2)]
        session.record("</script>", curve=curve)
        return Fade(lag, float(slope) * self.config.gain)


@hookimpl
def register_trainers(register):
    register("fader", Fader, config=Settings)
