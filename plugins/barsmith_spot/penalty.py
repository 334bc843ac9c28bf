"""SPOT's regularizer: lambda times the negative log-density of the actor's action."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from barsmith.learn import Batch, Noise, Population, Regularizer, RolloutBuffer, Session, Transitions
from barsmith.sim import State, random_actions
from barsmith_spot.density import Density, StateActions, fit_density, has_density, keep_density
from barsmith_spot.settings import PenaltyConfig
from barsmith_spot.support import Regime, SupportScore

LEAST_WEIGHT, MOST_WEIGHT = 0.05, 1.0
FULL_WEIGHT_BARS = 1500  # bars


@dataclass
class Frozen:
    """Not a submodule, so that a member stores the same weights with and without SPOT."""

    densities: Population[Density]
    regime: Regime

    @property
    def density(self) -> Density:
        """The last fold's, which gives the support score."""
        return self.densities.members[-1]


class DensityPenalty(Regularizer):
    def __init__(self, config: PenaltyConfig, session: Session) -> None:
        super().__init__(config, session)
        offline = bool(session.recipe.dataset)
        refit = offline or not has_density(session) if config.refit is None else config.refit
        behaviour = session.experience if offline else _random_rollouts(session)
        densities = (fit_density if refit else keep_density)(config, session, behaviour)
        self.frozen, self.noise = Frozen(densities, Regime(session)), Noise()
        self.steps, self.least_share = session.steps, 1 if offline else config.cooling
        self.warming = 0 if session.recipe.init else config.warm_up * session.steps
        self.round_steps = session.config.round_steps
        usual = _weight_for(behaviour) if offline else LEAST_WEIGHT
        self.full_weight = usual if config.weight is None else config.weight
        self.weight = torch.tensor(self.full_weight, device=session.device)
        session.record("regularizer", weight=self.full_weight)

    def forward(self, batch: Batch, action: Tensor) -> Tensor:
        densities, logged = self.frozen.densities, StateActions(batch.observation, batch.account, action)
        noise = self.noise.normal(len(action), densities.first.latent_size)
        surprise = densities.call(batch.fold[:1], "surprise", logged, noise, self.config.threshold)
        return self.weight * surprise.mean()

    def begin_round(self, step: int) -> None:
        """At full weight from the start, an actor stays in the nearest cluster of actions, not the best."""
        warm = min(1, (step + self.round_steps) / max(self.warming, 1)) ** 2
        self.weight.fill_(self.full_weight * warm * max(self.least_share, 1 - step / self.steps))

    def refit(self, session: Session, transitions: Transitions, name: str) -> None:
        self.frozen.densities = fit_density(self.config, session, transitions, name)

    def support(self) -> SupportScore:
        return SupportScore(self.frozen.regime, self.frozen.density)


def _weight_for(logged: Transitions) -> float:
    """On few bars the critics learn mostly noise, so the logged trader counts for more."""
    return min(max(FULL_WEIGHT_BARS / len(logged.rows[0].unique()), LEAST_WEIGHT), MOST_WEIGHT)


class RandomRollouts(RolloutBuffer):
    def actions(self, population: Population[Any], state: State, rng: np.random.Generator) -> Tensor:
        return torch.from_numpy(random_actions(rng, len(state.rows))).float()


def _random_rollouts(session: Session) -> Transitions:
    """Before a policy is trained, the density is fitted to random actions."""
    reward = session.recipe.parts["reward"].build()
    config = session.config.model_copy(update={"members": 1, "exploration": 0})
    experience = RandomRollouts(session.fold_states, session.data, reward, config)
    no_population: Any = None
    experience.refresh(no_population, 0, np.random.default_rng(session.recipe.seed))
    return experience
