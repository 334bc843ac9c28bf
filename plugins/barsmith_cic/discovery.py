"""Stage 1: an actor is paid for doing something new, and for showing which skill it was given."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from barsmith.learn import Learner, RandomEmbedding, Session, Sparsity, Update
from barsmith.policy import ACCOUNT_SIZE, ACTION_SIZE, Sizing, TwinMlp
from barsmith_cic.networks import EMBEDDING_SIZE, STANCE_SIZE, Contrast, Skills
from barsmith_cic.practice import Lesson
from barsmith_cic.settings import SkillsConfig

TAU = 0.02
REST_BONUS = 1.5  # more than novelty and likeness could pay for trading instead
Situation = tuple[Tensor, Tensor, Tensor]
"""The encoded market, the account and the skill."""


def entropy(points: Tensor, crowd: int, nearest: int) -> Tensor:
    """[points, 1]: grows with each point's mean distance to its nearest among the first `crowd`."""
    squares = points.square().sum(1, keepdim=True)
    squared = torch.addmm(squares + squares[:crowd].T, points, points[:crowd].T, alpha=-2)
    squared.diagonal().fill_(torch.inf)  # no point is its own neighbour
    closest = squared.topk(min(nearest, crowd - 1), largest=False, sorted=False).values
    return closest.clamp(min=0).sqrt().mean(1, keepdim=True).log1p()


class Prospects(nn.Module):
    """Twin critics that foresee the transitions' embedding, and the rest of the reward in a last column.

    A skill's value is a dot product with these. One number for it would teach far less from each sample.
    """

    def __init__(self, width: int, config: SkillsConfig, sizing: Sizing) -> None:
        super().__init__()
        self.sizing = Sizing(sizing.config)
        self.layers = TwinMlp(
            width + ACCOUNT_SIZE + config.size + ACTION_SIZE + 1, config.hidden, EMBEDDING_SIZE + 1
        )

    def forward(self, situation: Situation, action: Tensor, first_only: bool = False) -> Tensor:
        inputs = [*situation, action, 3 * self.sizing.exposure(action)]
        return self.layers(torch.cat(inputs, dim=1), first_only)


class Discovery(Learner):
    def __init__(self, config: SkillsConfig, session: Session) -> None:
        super().__init__()
        self.config, self.skills, self.contrast = config, Skills(config, session), Contrast(config)
        self.critics = Prospects(self.skills.width, config, session.sizing)
        self.target_critics = deepcopy(self.critics).requires_grad_(False)
        self.random_embedding = RandomEmbedding(2 * STANCE_SIZE)
        self.sparsity = Sparsity(session, 0)

    def updates(self) -> list[Update]:
        config = self.config
        return [
            Update(self.contrastive_loss, [self.contrast], config.learning_rate),
            Update(self.critic_loss, [self.skills.encoder, self.critics], config.learning_rate),
            Update(
                self.actor_loss,
                [self.skills.actor],
                config.actor_learning_rate,
                every=2,
                targets=[(self.target_critics, self.critics)],
                tau=TAU,
            ),
        ]

    def contrastive_loss(self, lesson: Lesson) -> Tensor:
        chosen = len(lesson.skill) // 2
        return self.contrast(lesson.transition[:chosen], lesson.skill[:chosen])

    def rewards(self, lesson: Lesson) -> Tensor:
        """The reward is the dot product of these with `wishes`."""
        config, keys = self.config, self.contrast.keys(lesson.transition)
        points = (
            keys if config.embedding == "learned" else self.random_embedding(lesson.transition.flatten(1))
        )
        novelty = entropy(points, len(points) // 2, config.nearest)
        resting = lesson.skill[:, :1] < 2 * config.resting - 1
        idling = (REST_BONUS * resting - config.idle_penalty) * lesson.idle
        return torch.cat([keys, config.entropy_weight * novelty + idling], dim=1)

    def wishes(self, skill: Tensor) -> Tensor:
        return nn.functional.pad(self.config.contrast_weight * self.contrast.queries(skill), (0, 1), value=1)

    def critic_loss(self, lesson: Lesson) -> Tensor:
        skills = self.skills
        with torch.no_grad():
            later = skills.encoder(lesson.next_observation), lesson.next_account, lesson.skill
            one, other = self.target_critics(later, skills(*later))
            lower = ((one - other) * self.wishes(lesson.skill)).sum(1, keepdim=True) < 0
            wanted = self.rewards(lesson).add_(one.where(lower, other), alpha=self.config.gamma)
        values = self.critics(
            (skills.encoder(lesson.observation), lesson.account, lesson.skill), lesson.action
        )
        loss = nn.functional.mse_loss(values, wanted.expand_as(values)) * wanted.shape[1]
        return self.sparsity(loss, skills.encoder, self.critics.layers.weights)

    def actor_loss(self, lesson: Lesson) -> Tensor:
        config, skills, chosen = self.config, self.skills, len(lesson.skill) // 2
        with torch.no_grad():  # the other half holds the same states
            now = skills.encoder(lesson.observation[:chosen]), lesson.account[:chosen], lesson.skill[:chosen]
            wishes = self.wishes(lesson.skill[:chosen])
        drive = skills.drive(*now)
        action = drive.tanh()
        value = (self.critics(now, action, first_only=True) * wishes).sum(2).mean()
        # An actor pressed against its limits does the same for every skill, and no gradient brings it back.
        strain, tilt = drive.square().mean(), skills.sizing.exposure(action).mean().square()
        return config.restraint * strain + config.balance * tilt - value
