"""The second stage: an actor and critics on the frozen encoder's state."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from barsmith.learn import Batch, Data, Noise, Population, Session, Trainer, Transitions
from barsmith.policy import Policy
from barsmith_msfformer.networks import AttendingActor, AttendingCritics
from barsmith_msfformer.settings import MSFformerConfig
from barsmith_td3.td3 import TD3Agent


class MSFformer(Trainer):
    def train(self, session: Session) -> Policy:
        episodes = Episodes(session.experience)  # this also fits the encoder
        return session.reinforce(
            lambda index: MSFformerAgent(self.config, session, index, episodes.profitable), episodes
        )


class Episodes(Data):
    """Experience, with a mark on each transition of an episode that made money. Critics see all of it."""

    def __init__(self, source: Transitions) -> None:
        self.source, self.numbers = source, source.episodes
        self.profitable = source.values.new_zeros(len(source))

    def sample(self, generator: torch.Generator) -> Any:
        return self.source.sample(generator)

    def refresh(self, population: Population[Any], step: int, rng: np.random.Generator) -> None:
        self.source.refresh(population, step, rng)
        totals = (self.numbers + 1).bincount(self.source.total_rewards.cpu().double())
        self.profitable.copy_((totals[self.numbers + 1] > 0) & (self.numbers >= 0))

    def state(self) -> dict[str, Tensor]:
        return {**self.source.state(), "profitable": self.profitable}


class MSFformerAgent(TD3Agent):
    """Its critics learn as TD3's do. Its actor is stochastic, and the mean action is traded."""

    config: MSFformerConfig

    def __init__(self, config: MSFformerConfig, session: Session, index: int, profitable: Tensor) -> None:
        super().__init__(config, session, index)
        width = session.encoder()[1]
        self.live.actor = AttendingActor(width, config.hidden, config.tokens)
        self.live.critics = AttendingCritics(width, config.hidden, session.data.sizing, config.tokens)
        self.target = deepcopy(self.live).requires_grad_(False)
        self.profitable, self.sampling = profitable, Noise()

    def actor_objective(self, batch: Batch, market: Tensor, action: Tensor) -> Tensor:
        """The critics value a sample around `action`. The actor also imitates profitable episodes."""
        log_deviation: Any = self.live.actor.log_deviation
        deviation, copied = log_deviation.exp(), self.profitable[batch.index]
        drawn = (action + deviation * self.sampling.normal(*action.shape)).clamp(-1, 1)
        negative_log_likelihood = (((batch.action - action) / deviation).square() / 2 + log_deviation).mean(1)
        cloning = (copied * negative_log_likelihood).sum() / copied.sum().clamp(min=1)
        return super().actor_objective(batch, market, drawn) + self.config.cloning * cloning
