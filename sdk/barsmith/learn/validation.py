"""How members do on the validation bars, and which of them go into the artifact."""

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from barsmith.account.records import tape
from barsmith.core.arrays import Array
from barsmith.learn.buffers import decide
from barsmith.learn.loop import Scores
from barsmith.learn.population import Population
from barsmith.sim.environment import VectorEnvironment, full_position
from barsmith.sim.rollouts import rollout

STRETCH = 48  # bars; stretches are traded in parallel, which is far faster than one long episode
NEAR_THE_BEST = 1.0  # standard errors


def evidence(population: Population[Any], observations: Tensor, env: VectorEnvironment) -> Scores:
    """Each member's profit after costs, minus what a constant position explains, as a t-statistic.

    A constant position that lost is not subtracted, so a member without a profit never scores above zero.
    """
    starts = np.arange(env.first_row, env.stop_row, STRETCH)
    env.reset(np.tile(starts, len(population)))
    steps = rollout(env, partial(decide, population, observations), STRETCH, every_bar=True)
    gains = [step.outcome._replace(risk=1.0).gain.reshape(len(population), -1) for step in steps]
    per_bar, constant = np.concatenate(gains, axis=1), _constant_gains(env)
    bars = (np.arange(STRETCH)[:, None] + starts - env.first_row).ravel()
    timing = per_bar.sum(axis=1) - _from_drift(per_bar, constant.take(bars, axis=0, mode="clip"))
    # The standard error is that of the whole profit. Otherwise a nearly constant position could pass.
    return np.asarray(timing / np.sqrt(per_bar.shape[1] * per_bar.var(axis=1)).clip(1e-30))


def _constant_gains(env: VectorEnvironment) -> Array:
    """[bars + 1, 2]: the gains of a constant buy and a constant sell, from each open to the next, with swap.

    Their size is arbitrary. The last row is zero, for episodes that have finished.
    """
    market = env.simulator.market
    bars, gains = tape(market)[market.first :], np.zeros((len(market) + 1, 2))
    gains[:-1] = np.diff(bars["open"], append=bars["close"][-1])[:, None] * [1, -1]
    gains[:-2] += bars["swap"][1:]
    lots, _ = full_position(market, env.sizing, env.scales[env.first_row : env.stop_row])
    gains[:-1] *= lots.numpy()
    return gains


def _from_drift(gains: Array, constant: Array) -> Array:
    """[members]: the profit, if any, of the constant position that follows each member's gains best."""
    centred = constant - constant.mean(axis=0)
    sizes = gains @ centred / np.square(centred).sum(axis=0).clip(1e-30)
    return np.asarray((sizes.clip(0) * constant.sum(axis=0).clip(0)).max(axis=1))


def select_members(scores: Scores, least: float) -> list[int]:
    """The members that score `least` or more and are not clearly behind the best, best first."""
    threshold = max(least, scores.max() - NEAR_THE_BEST)
    return [int(member) for member in np.argsort(-scores, kind="stable") if scores[member] >= threshold]
