"""ExORL (Yarats and others, 2022): collect by seeking novelty, with no regard for profit."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from barsmith import InputError, Market
from barsmith.learn import RandomEmbedding, nearest, restore
from barsmith.policy import ACCOUNT_SIZE, ACTION_SIZE
from barsmith.policy.columns import ATR, LAST_CLOSE, only
from barsmith.sim import Source, VectorEnvironment, random_actions
from barsmith_spot.buffers import standardised
from barsmith_spot.density import StateActions, canonical_action
from barsmith_spot.penalty import DensityPenalty
from barsmith_spot.settings import NoveltyConfig

RECENT_BARS, MEMORY, NEIGHBOURS = 4, 2048, 4


class NoveltySearch(Source):
    """Of a few random actions, each episode takes the one that lies farthest from recent decisions."""

    def __init__(self, config: NoveltyConfig, market: Market) -> None:
        super().__init__(config, market)
        self.density = None
        if config.model:
            session = restore(config.model, market)
            if not isinstance(session.regularizer, DensityPenalty):
                raise InputError(f"{config.model} has no density to steer by: only SPOT fits one.")
            self.market, self.sizing = session.data.market, session.config.sizing
            self.seen = session.results().seen
            self.density, self.states = session.regularizer.frozen.density, session.states
        self.embedding = RandomEmbedding(
            RECENT_BARS, ACCOUNT_SIZE, ACTION_SIZE // (2 - self.sizing.both_sides)
        )
        self.memory = torch.zeros(1, self.embedding.output.out_features)

    def act(self, env: VectorEnvironment, rng: np.random.Generator) -> NDArray[Any]:
        episodes, each = len(env.rows), self.config.candidates
        rows, account = (
            values.repeat_interleave(each, 0) for values in (torch.from_numpy(env.rows), env.account())
        )
        actions = torch.from_numpy(random_actions(rng, episodes * each)).float()
        canonical = canonical_action(actions, self.sizing.both_sides)
        points = self.embedding(_recent_moves(env, rows), account, canonical)
        scores = standardised(nearest(points, self.memory, NEIGHBOURS)[0].mean(1).view(episodes, each))
        if self.density:
            negative_elbo = self.density.evaluate(StateActions(self.states[rows], account, actions))
            scores += self.config.steering * standardised(negative_elbo.view(episodes, each))
        chosen = scores.argmax(1) + each * torch.arange(episodes)
        self.memory = torch.cat([self.memory, points[chosen]])[-MEMORY:]
        return actions[chosen].numpy()


def _recent_moves(env: VectorEnvironment, rows: Tensor) -> Tensor:
    closes = env.scales[(rows[:, None] - torch.arange(RECENT_BARS + 1)).clamp(min=0), LAST_CLOSE]
    return (closes.diff(dim=1) / env.scales[rows, only(ATR)].clamp(min=1e-12)).float()
