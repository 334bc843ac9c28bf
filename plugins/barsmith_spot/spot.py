"""The algorithm: TD3 under the density penalty, in cycles, with the article's additions where they are on."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from barsmith import InputError
from barsmith.learn import Batch, Session, Trainer
from barsmith.policy import Policy
from barsmith_spot.buffers import BonusPool, Prioritised
from barsmith_spot.cagrad import SplitCritics, split_reward
from barsmith_spot.density import canonical_action, cycles_of
from barsmith_spot.penalty import DensityPenalty
from barsmith_spot.settings import SpotConfig
from barsmith_td3.td3 import TD3Agent

ERROR_MEMORY = 100  # steps


class Spot(Trainer):
    def train(self, session: Session) -> Policy:
        config, penalty = self.config, _penalty(self.config, session)
        data = _with_additions(config, session, penalty)
        cycles = cycles_of(session)
        ends = [session.steps * cycle // cycles for cycle in range(cycles + 1)]
        for cycle, (start, end) in enumerate(pairwise(ends[:-1]), 1):
            agent = partial(SpotAgent, config, session, data, start)
            stage = session.stage_of_agents(f"policy-{cycle}", agent, data, end - start)
            population = session.fit(replace(stage, continues="policy")).population
            experience = session.experience
            with torch.no_grad():
                experience.refresh(population, end, np.random.default_rng([session.recipe.seed, cycle]))
            penalty.refit(session, experience, f"density-{cycle + 1}")
        agent = partial(SpotAgent, config, session, data, ends[-2])
        return session.reinforce(agent, data, steps=ends[-1] - ends[-2])


class SpotAgent(TD3Agent):
    """With no addition on, it is TD3's agent, which applies the session's regularizer."""

    config: SpotConfig
    critic_error: Tensor

    def __init__(self, config: SpotConfig, session: Session, data: Any, elapsed: int, index: int) -> None:
        super().__init__(config, session, index)
        self.elapsed, self.action_targets = elapsed, data.actions if config.neighbour_action else None
        if config.split_reward:
            width, sizing = session.encoder()[1], session.data.sizing
            self.live.critics = SplitCritics(width, config.hidden, sizing, config.cagrad)
            self.target.critics = deepcopy(self.live.critics).requires_grad_(False)
        if config.max_critic_error:
            self.register_buffer("critic_error", torch.tensor(1.0))

    def critic_loss(self, batch: Batch) -> Tensor:
        loss = super().critic_loss(split_reward(batch) if self.config.split_reward else batch)
        if self.config.max_critic_error:
            self.critic_error.add_((loss.detach() - self.critic_error) / ERROR_MEMORY)
        return loss

    def actor_objective(self, batch: Batch, market: Tensor, action: Tensor) -> Tensor:
        config, loss = self.config, super().actor_objective(batch, market, action)
        if config.max_critic_error:
            loss = loss * (self.critic_error <= config.max_critic_error)
        if self.action_targets is not None:
            ours = canonical_action(action, config.sizing.both_sides)
            theirs = canonical_action(self.action_targets[batch.index], config.sizing.both_sides)
            loss = loss + config.neighbour_action * (ours - theirs).square().mean()
        return loss

    def begin_round(self, step: int) -> None:
        super().begin_round(self.elapsed + step)


def _penalty(config: SpotConfig, session: Session) -> DensityPenalty:
    """Refuses impossible settings first, since fitting the density takes time."""
    offline = session.recipe.dataset
    if session.recipe.parts["regularizer"].part.name != "spot":
        raise InputError("The trainer 'spot' is its own regularizer; use another with 'td3'.")
    if cycles_of(session) > 1 and offline:
        raise InputError("Cycles collect new experience, which --dataset forbids: pass --set cycles=1.")
    if cycles_of(session) > session.steps:
        raise InputError(f"{config.cycles} cycles cannot share {session.steps} steps.")
    if config.priority and not offline:
        raise InputError("Priority ranks the episodes of a dataset: pass --dataset, or --set priority=false.")
    assert isinstance(session.regularizer, DensityPenalty)
    return session.regularizer


def _with_additions(config: SpotConfig, session: Session, penalty: DensityPenalty) -> Any:
    data = session.experience
    if config.priority:
        data = Prioritised(data)
    if config.neighbour_reward or config.neighbour_action or config.novelty or config.latent_entropy:
        data = BonusPool(data, config, session, penalty)
    return data
