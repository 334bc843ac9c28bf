"""Stage 2: TD3 on the market's reward, with a scheduler as its actor. It acts only through the skills."""

from copy import deepcopy
from typing import Self

import torch
from torch import Tensor

from barsmith.learn import Agent, Session
from barsmith_cic.networks import Skills
from barsmith_cic.settings import CICConfig
from barsmith_td3.networks import Actor
from barsmith_td3.td3 import Networks, TD3Agent


def skill_names(size: int) -> tuple[str, ...]:
    return tuple(f"skill_{number}" for number in range(1, size + 1))


class Scheduler(TD3Agent):
    """It has its own encoder, since that of the skills was trained without the market's reward."""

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
