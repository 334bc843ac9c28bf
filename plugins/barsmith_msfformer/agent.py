"""The second stage: TD3's actor and critics, which read the frozen encoder through cross-attention."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from barsmith import InputError
from barsmith.learn import Batch, Folds, Noise, Population, Samples, Session, Trainer, Transitions
from barsmith.policy import ACCOUNT_SIZE, ACTION_SIZE, Policy, Sizing
from barsmith_msfformer.settings import MSFformerConfig
from barsmith_td3.networks import Actor, Critics
from barsmith_td3.td3 import TD3Agent

OWN_TOKEN = 4.0  # each head starts on a token of its own, so that none is averaged away


class CrossAttention(nn.Module):
    """One query over the market state, cut into tokens, with as many heads.

    With a single query, the projection of the keys folds into the query's, and that of the values into the
    layer that follows.
    """

    def __init__(self, querying: int, width: int, tokens: int) -> None:
        super().__init__()
        if width % tokens:
            raise InputError(f"The encoder's {width} values cannot be cut into {tokens} equal tokens.")
        self.tokens, self.size = tokens, width // tokens
        self.query = nn.Linear(querying, width)
        self.positions = nn.Parameter(OWN_TOKEN * torch.eye(tokens)[..., None])

    def forward(self, querying: Tensor, market: Tensor) -> Tensor:
        # As [heads, tokens, size, batch]: with the batch last, these small sums are vectorised.
        query = self.query(querying).T.contiguous().reshape(self.tokens, 1, self.size, -1)
        tokens = market.T.contiguous().reshape(1, self.tokens, self.size, -1)
        weights = ((query * tokens).sum(2) * self.size**-0.5 + self.positions).softmax(1)
        return (weights[:, :, None] * tokens).sum(1).reshape(self.tokens * self.size, -1).T


class AttendingActor(Actor):
    """The account is the attention's query. The actor gives the mean of a normal distribution of actions."""

    def __init__(self, width: int, hidden: Sequence[int], tokens: int, sizing: Sizing | None) -> None:
        super().__init__(width, hidden, sizing=sizing)
        self.attention = CrossAttention(ACCOUNT_SIZE, width, tokens)
        self.log_deviation = nn.Parameter(torch.full((ACTION_SIZE,), -1.5))

    def forward(self, market: Tensor, account: Tensor) -> Tensor:
        return super().forward(self.attention(account, market), account)


class AttendingCritics(Critics):
    """The action is the attention's query."""

    def __init__(self, width: int, hidden: Sequence[int], sizing: Sizing, tokens: int) -> None:
        super().__init__(width, hidden, sizing)
        self.attention = CrossAttention(ACTION_SIZE, width, tokens)

    def forward(self, market: Tensor, account: Tensor, action: Tensor) -> Tensor:
        return super().forward(self.attention(action, market), account, action)

    def first(self, market: Tensor, account: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        return super().first(self.attention(action, market), account, action)


class MSFformer(Trainer):
    def train(self, session: Session) -> Policy:
        episodes = Episodes(session.experience, session.folds)  # this also fits the encoder
        return session.reinforce(
            lambda index: MSFformerAgent(self.config, session, index, episodes.profitable), episodes
        )


class Episodes(Samples):
    """Experience, with a mark on each transition of an episode that made money. Critics see all of it."""

    def __init__(self, source: Transitions, folds: Folds) -> None:
        self.source, self.folds, self.numbers, self.batch_size = (
            source,
            folds,
            source.episodes,
            source.batch_size,
        )
        self.profitable = source.values.new_zeros(len(folds), len(source))

    def __len__(self) -> int:
        return len(self.source)

    def weights(self, folds: Folds) -> Tensor:
        return self.source.weights(folds)

    def batch(self, index: Tensor, fold: Tensor) -> Batch:
        return self.source.batch(index, fold)

    def refresh(self, population: Population[Any], step: int, rng: np.random.Generator) -> None:
        """Each fold counts only what an episode earned on its own rows."""
        self.source.refresh(population, step, rng)
        rewards = self.source.total_rewards.cpu().double()
        for marks, allowed in zip(self.profitable, self.weights(self.folds), strict=True):
            totals = (self.numbers + 1).bincount(rewards * allowed)
            marks.copy_((totals[self.numbers + 1] > 0) & (self.numbers >= 0))

    def state(self) -> dict[str, Tensor]:
        return {**self.source.state(), "profitable": self.profitable}


class MSFformerAgent(TD3Agent):
    """Its critics learn as TD3's do. Its actor is stochastic, and the mean action is traded."""

    config: MSFformerConfig

    def __init__(self, config: MSFformerConfig, session: Session, index: int, profitable: Tensor) -> None:
        super().__init__(config, session, index)
        width = session.encoder()[1]
        self.live.actor = AttendingActor(width, config.hidden, config.tokens, self.live.actor.sizing)
        self.live.critics = AttendingCritics(width, config.hidden, session.data.sizing, config.tokens)
        self.target = deepcopy(self.live).requires_grad_(False)
        self.profitable, self.sampling = profitable, Noise()

    def actor_objective(self, batch: Batch, market: Tensor, action: Tensor) -> Tensor:
        """The critics value a sample around `action`. The actor also imitates profitable episodes."""
        log_deviation: Any = self.live.actor.log_deviation
        deviation, copied = log_deviation.exp(), self.profitable[batch.fold, batch.index]
        drawn = (action + deviation * self.sampling.normal(*action.shape)).clamp(-1, 1)
        negative_log_likelihood = (((batch.action - action) / deviation).square() / 2 + log_deviation).mean(1)
        cloning = (copied * negative_log_likelihood).sum() / copied.sum().clamp(min=1)
        return super().actor_objective(batch, market, drawn) + self.config.cloning * cloning
