"""The skills, and the networks that identify a skill from its transitions."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from barsmith.learn import Session
from barsmith.policy import ACCOUNT_SIZE, ACTION_SIZE, Sizing, mlp
from barsmith_cic.settings import SkillsConfig

POSITION_STATE_SIZE = 5
SKILL_SCALE = 4  # a skill is a few inputs among dozens, and must affect the action from the first step
HIDDEN, EMBEDDING_SIZE = 64, 16


class Skills(nn.Module):
    """The encoder and the actor that turn a skill into actions. They are frozen after stage 1."""

    def __init__(self, config: SkillsConfig, session: Session) -> None:
        super().__init__()
        self.config, self.sizing = config, Sizing(session.data.sizing.config)
        self.encoder, self.width = session.encoder()
        self.actor = mlp(self.width + ACCOUNT_SIZE + config.size, config.hidden, ACTION_SIZE)

    def forward(self, market: Tensor, account: Tensor, skill: Tensor) -> Tensor:
        return self.pre_activation(market, account, skill).tanh()

    def pre_activation(self, market: Tensor, account: Tensor, skill: Tensor) -> Tensor:
        """The action before its tanh."""
        return self.actor(torch.cat([market, account, SKILL_SCALE * skill], dim=1))

    def traded_action(self, market: Tensor, account: Tensor, skill: Tensor) -> Tensor:
        """The action as it is traded. Losses use `forward`, whose gradient has no dead zone."""
        return self.close_if_small(self(market, account, skill))

    def close_if_small(self, action: Tensor) -> Tensor:
        """Close a position that is too small to matter. Otherwise a skill would almost never be flat."""
        exposure = self.sizing.exposures(action).sum(1, keepdim=True)
        return action.masked_fill(exposure < self.config.least_exposure, -1)


def position_state(account: Tensor) -> Tensor:
    """What a skill controls of an account: each side's exposure, the two distances and the position's age."""
    exposure, profit, aged_profit, take, stop = account.view(len(account), 2, -1).unbind(2)
    age = ((profit - aged_profit) / profit.abs().clamp(min=1e-6)).amax(1, keepdim=True)
    distances = [level.abs().amax(1, keepdim=True) for level in (take, stop)]
    return torch.cat([2 * exposure, *distances, (age / 4).tanh()], dim=1)


class Contrast(nn.Module):
    """Embeds transitions and skills on one sphere, each transition near the skill that made it."""

    def __init__(self, config: SkillsConfig) -> None:
        super().__init__()
        self.temperature = config.temperature
        self.state = mlp(POSITION_STATE_SIZE, [HIDDEN], EMBEDDING_SIZE)
        self.transition = mlp(2 * EMBEDDING_SIZE, [HIDDEN], EMBEDDING_SIZE)
        self.skill = mlp(config.size, [HIDDEN], EMBEDDING_SIZE)

    def keys(self, transition: Tensor) -> Tensor:
        """`transition` is [batch, 2, POSITION_STATE_SIZE]: before and after."""
        return normalize(self.transition(self.state(transition).flatten(1)))

    def queries(self, skill: Tensor) -> Tensor:
        return normalize(self.skill(skill))

    def forward(self, transition: Tensor, skill: Tensor) -> Tensor:
        """The loss. Each transition's negatives are the other skills in the batch."""
        similarity = self.keys(transition) @ self.queries(skill).T / self.temperature
        return cross_entropy(similarity, torch.arange(len(skill), device=skill.device))
