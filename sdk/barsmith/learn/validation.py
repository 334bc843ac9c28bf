"""How members do on their held-out bars, and which of them go into the artifact."""

from functools import partial
from typing import Any

import numpy as np

from barsmith.account.records import tape
from barsmith.core.arrays import Array
from barsmith.learn.buffers import decide
from barsmith.learn.folds import Folds
from barsmith.learn.loop import Scores
from barsmith.learn.population import Population
from barsmith.learn.states import States
from barsmith.sim.environment import VectorEnvironment, full_position
from barsmith.sim.rollouts import rollout

STRETCHES, SHORTEST_STRETCH, LONGEST_STRETCH = 32, 48, 256  # of a block, traded in parallel; bars
NEAR_THE_BEST = 1.0  # standard errors


def evidence(population: Population[Any], states: States, env: VectorEnvironment, folds: Folds) -> Scores:
    """For each place in a fold: the profit of its members, each on its held-out block, as one t-statistic.

    It is after costs, and minus what a constant position explains. A constant position that lost is not
    subtracted, so members without a profit never score above zero.
    """
    members, longest = len(population) // len(folds), max(map(len, folds.blocks))
    length = min(max(longest // STRETCHES, SHORTEST_STRETCH), LONGEST_STRETCH)
    first, stop = np.array([[block.start, block.stop] for block in folds.blocks]).T[..., None]
    starts = first + np.arange(0, longest, length)
    env.reset(np.minimum(starts, stop - 1).repeat(members, axis=0).ravel())
    steps = rollout(env, partial(decide, population, states), length, every_bar=True)
    gains = np.stack(
        [step.outcome._replace(risk=1.0).gain.reshape(len(folds), members, -1) for step in steps]
    )
    rows = np.arange(length)[:, None, None] + starts
    inside = rows < stop
    per_bar, constant = (
        gains.transpose(2, 0, 1, 3)[:, inside],
        _constant_gains(env)[rows[inside] - env.first_row],
    )
    timing = per_bar.sum(axis=1) - _from_drift(per_bar, constant)
    # The standard error is that of the whole profit. Otherwise a nearly constant position could pass.
    return np.asarray(timing / np.sqrt(per_bar.shape[1] * per_bar.var(axis=1)).clip(1e-30))


def _constant_gains(env: VectorEnvironment) -> Array:
    """[bars, 2]: the gains of a constant buy and a constant sell of any size, from each open to the next."""
    market = env.simulator.market
    bars = tape(market)[market.first :]
    gains = np.diff(bars["open"], append=bars["close"][-1])[:, None] * [1, -1]
    gains[:-1] += bars["swap"][1:]
    gains *= full_position(market, env.sizing, env.scales[env.first_row : env.stop_row])[0].numpy()
    return np.asarray(gains)


def _from_drift(gains: Array, constant: Array) -> Array:
    """[members]: the profit, if any, of the constant position that follows each member's gains best."""
    centred = constant - constant.mean(axis=0)
    sizes = gains @ centred / np.square(centred).sum(axis=0).clip(1e-30)
    return np.asarray((sizes.clip(0) * constant.sum(axis=0).clip(0)).max(axis=1))


def select_members(scores: Scores, least: float) -> list[int]:
    """The members that score `least` or more and are not clearly behind the best, best first."""
    threshold = max(least, scores.max() - NEAR_THE_BEST)
    return [int(member) for member in np.argsort(-scores, kind="stable") if scores[member] >= threshold]
