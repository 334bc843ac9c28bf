"""SPOT's regularizer: lambda times the negative log-density of the actor's action."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from barsmith.learn import Batch, Experience, Noise, Population, Regularizer, Session, Transitions
from barsmith.sim import random_actions
from barsmith_spot.density import Density, fit_density, has_density, keep_density
from barsmith_spot.settings import PenaltyConfig
from barsmith_spot.support import Regime, SupportScore

LEAST_WEIGHT, MOST_WEIGHT = 0.05, 1.0
BEHAVIOUR_WORTH = 1500  # bars


@dataclass
class Frozen:
    """Held outside the tree of modules, so that a member's weights are those of a member without SPOT."""

    density: Density
    regime: Regime


class DensityPenalty(Regularizer):
    def __init__(self, config: PenaltyConfig, session: Session) -> None:
        super().__init__(config, session)
        offline = bool(session.recipe.dataset)
        refit = offline or not has_density(session) if config.refit is None else config.refit
        behaviour: Any = session.experience if offline else _random_experience(session)
        density = (fit_density if refit else keep_density)(config, session, behaviour)
        self.frozen, self.noise = Frozen(density, Regime(session)), Noise()
        self.steps, self.least_share = session.steps, 1 if offline else config.cooling
        self.warming = 0 if session.recipe.init else config.warm_up * session.steps
        self.round_steps = session.config.round_steps
        usual = _weight_for(behaviour) if offline else LEAST_WEIGHT
        self.full_weight = usual if config.weight is None else config.weight
        self.weight = torch.tensor(self.full_weight, device=session.device)
        session.report["regularizer"] = {"weight": self.full_weight}

    def forward(self, batch: Batch, action: Tensor) -> Tensor:
        density = self.frozen.density
        noise = self.noise.normal(len(action), density.latent_size)
        surprise = density.surprise(density.market(batch.observation), batch.account, action, noise)
        if self.config.threshold:
            surprise = surprise.maximum(density.percentiles[round(100 * self.config.threshold)])
        return self.weight * surprise.mean()

    def begin_round(self, step: int) -> None:
        """At full weight from the start, an actor stays in the nearest cluster of actions, not the best."""
        warm = min(1, (step + self.round_steps) / max(self.warming, 1)) ** 2
        self.weight.fill_(self.full_weight * warm * max(self.least_share, 1 - step / self.steps))

    def refit(self, session: Session, transitions: Transitions, name: str) -> None:
        self.frozen.density = fit_density(self.config, session, transitions, name)

    def support(self) -> SupportScore:
        return SupportScore(self.frozen.regime, self.frozen.density)


def _weight_for(logged: Transitions) -> float:
    """On few bars the critics learn mostly noise, so the logged trader counts for more."""
    return min(max(BEHAVIOUR_WORTH / len(logged.rows[0].unique()), LEAST_WEIGHT), MOST_WEIGHT)


class RandomExperience(Experience):
    def actions(
        self, population: Population[Any], rows: Any, account: Tensor, rng: np.random.Generator
    ) -> Tensor:
        return torch.from_numpy(random_actions(rng, len(rows))).float()


def _random_experience(session: Session) -> Transitions:
    """Before there is a policy, the behaviour is that of random ones."""
    reward, batch_size = session.recipe.parts["reward"].build(), session.config.batch_size
    experience = RandomExperience(
        session.states, session.arena(), reward, members=1, batch_size=batch_size, exploration=0
    )
    nobody: Any = None
    experience.refresh(nobody, 0, np.random.default_rng(session.recipe.seed))
    return experience
