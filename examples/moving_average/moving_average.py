"""A rule with nothing to train: long while the fast average is above the slow one, short otherwise."""

from pydantic import Field

from barsmith import hookimpl
from barsmith.learn import Trainer, TrainerConfig
from barsmith.policy import Policy


class Settings(TrainerConfig):
    fast: int = Field(default=12, ge=1, le=256)
    """Bars in the fast average."""
    slow: int = Field(default=48, ge=2, le=256)
    """Bars in the slow average."""


class Crossover(Policy):
    def __init__(self, fast, slow):
        super().__init__()
        self.fast, self.slow = fast, slow

    def encode(self, bars):
        return (bars.close[:, -self.fast :].mean(1) - bars.close[:, -self.slow :].mean(1)).sign()


class MovingAverage(Trainer):
    def train(self, session):
        return Crossover(self.config.fast, self.config.slow)


@hookimpl
def register_trainers(register):
    register("moving-average", MovingAverage, config=Settings, help="A crossover of two moving averages.")
