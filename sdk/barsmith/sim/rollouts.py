"""The rollout loop. Collection, training and validation all trade through it."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from barsmith.sim.environment import State, Step, VectorEnvironment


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
