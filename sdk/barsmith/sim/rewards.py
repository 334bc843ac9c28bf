"""What a step of trading is worth to a learner."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from barsmith.signature import ACCOUNT_COLUMNS

Array = NDArray[np.float64]


class Outcome(NamedTuple):
    """Many steps at once. Accounts are rows of `ACCOUNT_COLUMNS`, at one decision and at the next."""

    before: Array
    after: Array
    risk: float
    """The share of equity that a full position may lose at its stop."""

    @property
    def gain(self) -> Array:
        """The change of equity after costs, in units of the money at risk."""
        return (self.after[:, 0] - self.before[:, 0]) / (self.risk * np.maximum(self.before[:, 0], 1e-9))

    @property
    def idle(self) -> NDArray[np.bool_]:
        lots = [ACCOUNT_COLUMNS.index(name) for name in ("buy_lots", "sell_lots")]
        return np.asarray((self.after[:, lots].sum(axis=1) == 0) & (self.gain == 0))


class Reward:
    """Subclass it and define `__call__`, which gives one number per step."""

    def __init__(self, config: Any) -> None:
        self.config = config

    def __call__(self, outcome: Outcome) -> Array:
        raise NotImplementedError


class EquityReward(Reward):
    def __call__(self, outcome: Outcome) -> Array:
        return np.asarray(outcome.gain - self.config.idle_penalty * outcome.idle)


def per_bar(rewards: Array, bars_held: NDArray[np.int64]) -> Array:
    """A decision that is held through the rollover earns more, but risks as much more."""
    return rewards / bars_held.clip(1)
