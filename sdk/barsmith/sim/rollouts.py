"""The rollout loop, and the transitions that learners read. Every trainer and `collect` use them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from barsmith.core.errors import TrainingError
from barsmith.policy.columns import ACCOUNT_SIZE, ACTION_SIZE
from barsmith.sim.environment import State, Step, VectorEnvironment
from barsmith.sim.rewards import Reward

WIDTHS = {
    "account": ACCOUNT_SIZE,
    "action": ACTION_SIZE,
    "reward": 1,
    "next_account": ACCOUNT_SIZE,
    "alive": 1,
}
"""The values that are stored for each transition, in order."""


def rollout(
    env: VectorEnvironment,
    policy: Callable[[State], Tensor],
    steps: int,
    *,
    counterfactual: Callable[[State], Tensor] | None = None,
    adjust: Callable[[Tensor], Tensor] = lambda action: action,
    restart_row: ArrayLike | None = None,
    every_bar: bool = False,
) -> Iterator[Step]:
    """Let `policy` make `steps` decisions in every episode, and yield each step as it is taken.

    Our trades do not move the market, so any other action can be priced in the same state. The step of
    `counterfactual` is yielded before that of `policy`, and is not taken. `adjust` changes an action before
    it is traded; the step holds the original. An episode that reaches the last bar starts again at
    `restart_row`, if one is given.
    """
    state = env.state()
    for _ in range(steps):
        action = policy(state)
        if counterfactual:
            other = counterfactual(state)
            yield Step(state, other, env.step(state.orders(adjust(other)), keep=False))
        after = env.step(state.orders(adjust(action)), every_bar=every_bar)
        yield Step(state, action, after)
        state = after
        if restart_row is not None and (ended := np.flatnonzero(env.simulator.finished)).size:
            env.restart(ended, np.full(len(ended), restart_row))
            state = env.state()


class Batch(NamedTuple):
    observation: Tensor
    account: Tensor
    action: Tensor
    reward: Tensor
    """[batch, 1]: per bar held. With a forecast, it is what that expects over all the bars held."""
    next_observation: Tensor
    next_account: Tensor
    alive: Tensor
    """[batch, 1]: 0 where the account was ruined. The last bar truncates an episode, so it is 1 there."""
    index: Tensor  # type: ignore[assignment]
    """The place of each transition in its buffer."""
    fold: Tensor
    """The fold for which each was drawn."""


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
