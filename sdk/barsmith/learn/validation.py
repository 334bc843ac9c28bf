"""How members do on the validation bars, and which of them have earned a place in the artifact."""

from typing import Any

import numpy as np
from torch import Tensor

from barsmith.account.records import tape
from barsmith.learn.experience import decide
from barsmith.learn.loop import Scores
from barsmith.learn.population import Population
from barsmith.sim.arena import Arena, Array, full_position
from barsmith.sim.rewards import Outcome

STRETCH = 48  # bars; stretches trade side by side, which is far quicker than one long episode
NEAR_THE_BEST = 1.0  # standard errors


def evidence(population: Population[Any], observations: Tensor, arena: Arena) -> Scores:
    """Each member's profit after costs, less what it owes to a constant position, as a t-statistic.

    A constant position that lost earns no credit, so a member without a profit never scores above zero.
    """
    starts = np.arange(arena.first_row, arena.stop_row, STRETCH)
    arena.reset(np.tile(starts, len(population)))
    simulator, gains, held = arena.simulator, [], []
    constant = _constant_gains(arena)
    for _ in range(STRETCH):
        before = simulator.accounts
        held.append(constant[simulator.bar[: len(starts)] - simulator.market.first])
        simulator.step(arena.orders(decide(population, observations, arena.rows, arena.account())))
        gains.append(Outcome(before, simulator.accounts, 1.0).gain.reshape(len(population), -1))
    per_bar = np.concatenate(gains, axis=1)
    timing = per_bar.sum(axis=1) - _from_drift(per_bar, np.concatenate(held))
    # The error is the whole profit's: by its own, the small rest of a nearly constant position could pass.
    return np.asarray(timing / np.sqrt(per_bar.shape[1] * per_bar.var(axis=1)).clip(1e-30))


def _constant_gains(arena: Arena) -> Array:
    """[bars + 1, 2]: of a buy and a sell of constant exposure, from each open to the next, with swap.

    Their size is arbitrary. The last row is zero, for episodes that have finished.
    """
    market = arena.simulator.market
    bars, gains = tape(market)[market.first :], np.zeros((len(market) + 1, 2))
    gains[:-1] = np.diff(bars["open"], append=bars["close"][-1])[:, None] * [1, -1]
    gains[:-2] += bars["swap"][1:]
    lots, _ = full_position(market, arena.sizing, arena.scales[arena.first_row : arena.stop_row])
    gains[:-1] *= lots.numpy()
    return gains


def _from_drift(gains: Array, constant: Array) -> Array:
    """[members]: the profit, if any, of the constant position that follows each member's gains best."""
    centred = constant - constant.mean(axis=0)
    sizes = gains @ centred / np.square(centred).sum(axis=0).clip(1e-30)
    return np.asarray((sizes.clip(0) * constant.sum(axis=0).clip(0)).max(axis=1))


def earned(scores: Scores, least: float) -> list[int]:
    """The members that clear the bar and are not clearly behind the best, best first."""
    bar = max(least, scores.max() - NEAR_THE_BEST)
    return [int(member) for member in np.argsort(-scores, kind="stable") if scores[member] >= bar]
