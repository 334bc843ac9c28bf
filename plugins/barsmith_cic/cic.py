"""The algorithm: discover skills, or take another version's, and then learn when to use which."""

from copy import deepcopy
from functools import partial
from typing import Self

import torch
from torch import Tensor

from barsmith import InputError
from barsmith.learn import Agent, NeighbourTargets, Session, Stage, Trainer
from barsmith.policy import Policy
from barsmith_cic.discovery import Discovery
from barsmith_cic.evaluation import evaluate_skills
from barsmith_cic.networks import Skills
from barsmith_cic.profiles import STAGE
from barsmith_cic.reuse import skills_to_reuse
from barsmith_cic.rollouts import SkillRollouts
from barsmith_cic.settings import CICConfig
from barsmith_td3.networks import Actor
from barsmith_td3.td3 import Networks, TD3Agent

MOST_SKILL_STEPS = 3000


class CIC(Trainer):
    config: CICConfig
    reuses = staticmethod(skills_to_reuse)

    def train(self, session: Session) -> Policy:
        config, skills = self.config, self.skills(session)
        if config.fixed_skill:
            session.note("This version always uses one skill. Nothing has checked that it makes a profit.")
            return session.ensemble([FixedSkill(skills, config.fixed_skill)])
        data = session.experience
        if config.neighbour_reward:
            data = NeighbourTargets(
                data, session, count=config.neighbours, reward_share=config.neighbour_reward
            )
        return session.reinforce(partial(Scheduler, config, session, skills), data)

    def skills(self, session: Session) -> Skills:
        """Stage 1's encoder and actor, frozen."""
        config, reused = self.config.skills, session.parent or self.config.skills_from
        if not reused and session.recipe.dataset:
            raise InputError(
                "Skills are discovered in the simulator, which --dataset forbids: take those of a version "
                "with --set skills_from=MODEL."
            )
        steps = 0 if reused else config.steps or min(session.steps, MOST_SKILL_STEPS)
        data, round_steps = SkillRollouts(config, session), self.config.round_steps
        stage = Stage(STAGE, lambda _: Discovery(config, session), data, steps, round_steps=round_steps)
        # With --init, the skills are the parent's, even if the encoder is reused from another version.
        learner = (
            (session.reusing() if reused and not session.parent else session).fit(stage).population.first
        )
        found = evaluate_skills(learner, session)
        session.record(STAGE, survey=found.model_dump(mode="json"), collapse=found.collapse)
        session.note(found.describe())
        if found.warning:
            session.note(found.warning)
        return learner.skills.requires_grad_(False)


def skill_names(size: int) -> tuple[str, ...]:
    return tuple(f"skill_{number}" for number in range(1, size + 1))


class Scheduler(TD3Agent):
    """Stage 2: TD3 on the market's reward, with an actor that chooses skills.

    It has its own encoder, since that of the skills was trained without that reward.
    """

    def __init__(self, config: CICConfig, session: Session, skills: Skills, index: int) -> None:
        super().__init__(config, session, index)
        self.skills, self.extras = skills, skill_names(config.skills.size)
        self.live.actor = Actor(skills.width, config.hidden, config.skills.size)
        self.target.actor = deepcopy(self.live.actor).requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.skills.eval()  # frozen, even if the encoder has dropout or running statistics
        return self

    def choose(self, networks: Networks, observation: Tensor, market: Tensor, account: Tensor) -> Tensor:
        skill = networks.choose(observation, market, account)
        return self.skills(self.skills.encoder(observation), account, skill)

    def encode(self, observation: Tensor) -> Tensor:
        return torch.cat([super().encode(observation), self.skills.encoder(observation)], dim=1)

    def explain(self, market: Tensor, account: Tensor) -> Tensor:
        return super().act(market[:, : self.skills.width], account)

    def act(self, market: Tensor, account: Tensor) -> Tensor:
        return self.skills.traded_action(
            market[:, self.skills.width :], account, self.explain(market, account)
        )


class FixedSkill(Agent):
    """One skill, whatever the market does."""

    skill: Tensor

    def __init__(self, skills: Skills, skill: tuple[float, ...]) -> None:
        super().__init__()
        self.skills, self.extras = skills, skill_names(len(skill))
        self.register_buffer("skill", torch.tensor([skill], dtype=torch.float32))

    def encode(self, observation: Tensor) -> Tensor:
        return self.skills.encoder(observation)

    def explain(self, market: Tensor, account: Tensor) -> Tensor:
        return account[:, :1] * 0 + self.skill  # no shape is computed, so a CUDA graph can capture it

    def act(self, market: Tensor, account: Tensor) -> Tensor:
        return self.skills.traded_action(market, account, self.explain(market, account))
