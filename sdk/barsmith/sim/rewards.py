"""Rewards: one number for each step of trading."""

from typing import Any, NamedTuple

import numpy as np

from barsmith.core.arrays import Array, Mask
from barsmith.signature import EQUITY, HELD_LOTS, HELD_PROFITS


class Outcome(NamedTuple):
    """Many steps at once. Accounts are rows of `ACCOUNT_COLUMNS`, at one decision and at the next."""

    before: Array
    after: Array
    risk: float
    """The share of equity that a full position may lose at its stop."""

    @property
    def gain(self) -> Array:
        """The change of equity after costs, in units of the money at risk."""
        before, after = self.before[:, EQUITY], self.after[:, EQUITY]
        return (after - before) / (self.risk * np.maximum(before, 1e-9))

    @property
    def alive(self) -> Mask:
        """False where the account was ruined."""
        return self.after[:, EQUITY] > 0

    @property
    def idle(self) -> Mask:
        """True where nothing was held."""
        return np.asarray((self.after[:, HELD_LOTS].sum(axis=1) == 0) & (self.gain == 0))


class Reward:
    """Subclass it and define `__call__`, which gives one number per step."""

    def __init__(self, config: Any) -> None:
        self.config = config

    def __call__(self, outcome: Outcome) -> Array:
        raise NotImplementedError


class EquityReward(Reward):
    def __call__(self, outcome: Outcome) -> Array:
        return np.asarray(outcome.gain - self.config.idle_penalty * outcome.idle)


class BalanceReward(EquityReward):
    """Counts a profit or a loss only when it is realised."""

    def __call__(self, outcome: Outcome) -> Array:
        floating = (outcome.after - outcome.before)[:, HELD_PROFITS].sum(axis=1)
        at_risk = outcome.risk * np.maximum(outcome.before[:, EQUITY], 1e-9)
        return np.asarray(super().__call__(outcome) - floating / at_risk)
