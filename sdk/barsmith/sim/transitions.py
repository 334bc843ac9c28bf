"""Transitions as learners read them. Steps from the simulator and from a dataset take the same path."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from barsmith.core.errors import TrainingError
from barsmith.policy.columns import ACCOUNT_SIZE, ACTION_SIZE
from barsmith.sim.environment import Step
from barsmith.sim.rewards import Reward

WIDTHS = {
    "account": ACCOUNT_SIZE,
    "action": ACTION_SIZE,
    "reward": 1,
    "next_account": ACCOUNT_SIZE,
    "alive": 1,
}
"""The values that are stored for each transition, in order."""


class Batch(NamedTuple):
    observation: Tensor
    account: Tensor
    action: Tensor
    reward: Tensor
    """[batch, 1]: per bar held."""
    next_observation: Tensor
    next_account: Tensor
    alive: Tensor
    """[batch, 1]: 0 where the account was ruined. The last bar truncates an episode, so it is 1 there."""
    index: Tensor  # type: ignore[assignment]
    """The place of each transition in its buffer."""


def build_transitions(step: Step, reward: Reward) -> tuple[Tensor, Tensor]:
    """Each episode's row before and after the step, as [2, episodes], and its values, as in `WIDTHS`."""
    before, after, outcome = step.before, step.after, step.outcome
    # A decision that is held through the rollover earns more but also risks more, so rewards are per bar.
    results = torch.from_numpy(np.column_stack([reward(outcome) / step.bars_held, outcome.alive])).float()
    rewards, alive = results.split(1, dim=1)
    if not rewards.sum().isfinite():
        raise TrainingError(f"The reward '{type(reward).__name__}' is not a finite number on these bars.")
    values = torch.cat([before.account, step.action, rewards, after.account, alive], dim=1)
    return torch.from_numpy(np.stack([before.rows, after.rows])), values


def split_values(values: Tensor) -> dict[str, Tensor]:
    """Views of the stored values, by name."""
    return dict(zip(WIDTHS, values.split(list(WIDTHS.values()), dim=1), strict=True))
