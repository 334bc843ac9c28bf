"""Stage 1: an actor is rewarded for new transitions, and for transitions that identify its skill."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from barsmith.learn import Learner, RandomEmbedding, Session, Sparsity, Update
from barsmith.policy import ACCOUNT_SIZE, ACTION_SIZE, Sizing, TwinMlp
from barsmith_cic.networks import EMBEDDING_SIZE, POSITION_STATE_SIZE, Contrast, Skills
from barsmith_cic.rollouts import SkillBatch
from barsmith_cic.settings import SkillsConfig

TAU = 0.02
REST_BONUS = 1.5  # more than trading could earn from the entropy and contrastive rewards
CriticInputs = tuple[Tensor, Tensor, Tensor]
"""The encoded market, the account and the skill."""


def entropy(points: Tensor, candidates: int, nearest: int) -> Tensor:
    """[points, 1]: grows with each point's mean distance to its nearest among the first `candidates`."""
    squares = points.square().sum(1, keepdim=True)
    squared = torch.addmm(squares + squares[:candidates].T, points, points[:candidates].T, alpha=-2)
    squared.diagonal().fill_(torch.inf)  # no point is its own neighbour
    closest = squared.topk(min(nearest, candidates - 1), largest=False, sorted=False).values
    return closest.clamp(min=0).sqrt().mean(1, keepdim=True).log1p()


class SuccessorFeatures(nn.Module):
    """Twin critics that predict the transitions' embedding, and the rest of the reward in a last column.

    A skill's value is a dot product with these. They learn more from a sample than one value would.
    """

    def __init__(self, width: int, config: SkillsConfig, sizing: Sizing) -> None:
        super().__init__()
        self.sizing = Sizing(sizing.config)
        self.layers = TwinMlp(
            width + ACCOUNT_SIZE + config.size + ACTION_SIZE + 1, config.hidden, EMBEDDING_SIZE + 1
        )

    def forward(self, state: CriticInputs, action: Tensor, first_only: bool = False) -> Tensor:
        inputs = [*state, action, 3 * self.sizing.exposure(action)]
        return self.layers(torch.cat(inputs, dim=1), first_only)


class Discovery(Learner):
    def __init__(self, config: SkillsConfig, session: Session) -> None:
        super().__init__()
        self.config, self.skills, self.contrast = config, Skills(config, session), Contrast(config)
        self.critics = SuccessorFeatures(self.skills.width, config, session.data.sizing)
        self.target_critics = deepcopy(self.critics).requires_grad_(False)
        self.random_embedding = RandomEmbedding(2 * POSITION_STATE_SIZE)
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

    def contrastive_loss(self, batch: SkillBatch) -> Tensor:
        chosen = len(batch.skill) // 2
        return self.contrast(batch.transition[:chosen], batch.skill[:chosen])

    def rewards(self, batch: SkillBatch) -> Tensor:
        """The reward is the dot product of these with `reward_weights`."""
        config, keys = self.config, self.contrast.keys(batch.transition)
        points = keys if config.embedding == "learned" else self.random_embedding(batch.transition.flatten(1))
        novelty = entropy(points, len(points) // 2, config.nearest)
        resting = batch.skill[:, :1] < 2 * config.resting - 1
        idling = (REST_BONUS * resting - config.idle_penalty) * batch.idle
        return torch.cat([keys, config.entropy_weight * novelty + idling], dim=1)

    def reward_weights(self, skill: Tensor) -> Tensor:
        return nn.functional.pad(self.config.contrast_weight * self.contrast.queries(skill), (0, 1), value=1)

    def critic_loss(self, batch: SkillBatch) -> Tensor:
        skills = self.skills
        with torch.no_grad():
            later = skills.encoder(batch.next_observation), batch.next_account, batch.skill
            one, other = self.target_critics(later, skills(*later))
            lower = ((one - other) * self.reward_weights(batch.skill)).sum(1, keepdim=True) < 0
            wanted = self.rewards(batch).add_(one.where(lower, other), alpha=self.config.gamma)
        values = self.critics((skills.encoder(batch.observation), batch.account, batch.skill), batch.action)
        loss = nn.functional.mse_loss(values, wanted.expand_as(values)) * wanted.shape[1]
        return self.sparsity(loss, skills.encoder, self.critics.layers.weights)

    def actor_loss(self, batch: SkillBatch) -> Tensor:
        config, skills, chosen = self.config, self.skills, len(batch.skill) // 2
        with torch.no_grad():  # the other half holds the same states
            now = skills.encoder(batch.observation[:chosen]), batch.account[:chosen], batch.skill[:chosen]
            reward_weights = self.reward_weights(batch.skill[:chosen])
        pre_activation = skills.pre_activation(*now)
        action = pre_activation.tanh()
        value = (self.critics(now, action, first_only=True) * reward_weights).sum(2).mean()
        # An actor with a saturated tanh does the same for every skill, and gets no gradient to recover.
        saturation, imbalance = pre_activation.square().mean(), skills.sizing.exposure(action).mean().square()
        return config.restraint * saturation + config.balance * imbalance - value
