"""How members do on the validation bars, and which of them have earned a place in the artifact."""

from typing import Any

import numpy as np
from torch import Tensor

from barsmith.learn.arena import Arena
from barsmith.learn.experience import decide
from barsmith.learn.loop import Scores
from barsmith.learn.population import Population
from barsmith.sim.rewards import Outcome

STRETCH = 48  # bars; stretches trade side by side, which is far quicker than one long episode
NEAR_THE_BEST = 1.0  # standard errors


def evidence(population: Population[Any], observations: Tensor, arena: Arena) -> Scores:
    """Each member's mean profit per bar, after costs, in standard errors above zero."""
    starts = np.arange(arena.first_row, arena.stop_row, STRETCH)
    arena.reset(np.tile(starts, len(population)))
    simulator, gains = arena.simulator, []
    for _ in range(STRETCH):
        before = simulator.accounts
        simulator.step(arena.orders(decide(population, observations, arena.rows, arena.account())))
        gains.append(Outcome(before, simulator.accounts, 1.0).gain.reshape(len(population), -1))
    per_bar = np.concatenate(gains, axis=1)
    return np.asarray(per_bar.sum(axis=1) / np.sqrt(per_bar.shape[1] * per_bar.var(axis=1)).clip(1e-30))


def earned(scores: Scores, least: float) -> list[int]:
    """The members that clear the bar and are not clearly behind the best, best first."""
    bar = max(least, scores.max() - NEAR_THE_BEST)
    return [int(member) for member in np.argsort(-scores, kind="stable") if scores[member] >= bar]
