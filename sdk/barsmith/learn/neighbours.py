"""Nearest neighbours in a frozen random embedding, and the articles' targets that are made from them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from barsmith.learn.buffers import Transitions
from barsmith.learn.population import Population
from barsmith.learn.torch_setup import seeded
from barsmith.policy.columns import ACCOUNT_SIZE, ACTION_SIZE
from barsmith.sim.rollouts import Batch

QUERIES_AT_ONCE, POINTS_AT_ONCE = 512, 32_768  # 64 MB of distances
POOL = 16_384


class RandomEmbedding(nn.Module):
    """A frozen random network. Each input has the same influence, however wide it is."""

    def __init__(self, *widths: int, size: int = 16, hidden: int = 64) -> None:
        super().__init__()
        self.inputs = nn.ModuleList(nn.Linear(width, hidden, bias=False) for width in widths)
        self.output = nn.Linear(hidden, size, bias=False)
        self.requires_grad_(False)

    def forward(self, *inputs: Tensor) -> Tensor:
        """Missing inputs at the end count as zeros."""
        mixed = torch.stack([layer(values) for layer, values in zip(self.inputs, inputs, strict=False)])
        return self.output(mixed.sum(0).tanh())


@torch.no_grad()
def nearest(queries: Tensor, points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Distances to each query's nearest points, and their indices: [queries, count], nearest first.

    The search is exact, and its memory does not grow with the number of points.
    """
    distances, indices = [], []
    for some in queries.split(QUERIES_AT_ONCE):
        best, where = some.new_empty(len(some), 0), some.new_empty(len(some), 0, dtype=torch.int64)
        for start in range(0, len(points), POINTS_AT_ONCE):
            block = points[start : start + POINTS_AT_ONCE]
            squares = torch.addmm(
                block.square().sum(1), some, block.T, alpha=-2
            )  # minus the query's own norm
            found, at = squares.topk(min(count, len(block)), largest=False, sorted=False)
            best, order = torch.cat([best, found], 1).topk(min(count, start + len(block)), largest=False)
            where = torch.cat([where, at + start], 1).gather(1, order)
        distances.append((some[:, None] - points[where]).norm(dim=2))
        indices.append(where)
    return torch.cat(distances), torch.cat(indices)


class NeighbourTargets(Transitions):
    """A pool drawn from `source` in each round, with targets that are averaged over neighbours in the pool.

    `reward_share` of each reward becomes the mean reward of the nearest states and actions. With `actions`,
    `self.actions[batch.index]` is the mean action of the nearest states, weighted by their rewards.
    Each fold has its own share of the pool, so that no neighbour comes from its held-out rows.
    """

    def __init__(
        self,
        source: Transitions,
        session: Any,
        *,
        count: int = 16,
        reward_share: float = 1.0,
        actions: bool = False,
        pool: int = POOL,
    ) -> None:
        self.folds = session.folds
        each = min(pool, len(source)) // len(self.folds)
        super().__init__(source.states, each * len(self.folds), source.batch_size)
        self.source, self.count, self.reward_share = source, count, reward_share
        self.owners = torch.arange(len(self)) // each
        self.actions = self.values.new_zeros(len(self) if actions else 0, ACTION_SIZE)
        with seeded(session.recipe.seed, "embedding"):
            embedding = RandomEmbedding(self.states.width, ACCOUNT_SIZE, ACTION_SIZE)
        self.embedding = embedding.to(self.values.device)

    def state(self) -> dict[str, Tensor]:
        return {"rows": self.rows, "values": self.values, "actions": self.actions}

    def refresh(self, population: Population[Any], step: int, rng: np.random.Generator) -> None:
        source, device, each = self.source, self.values.device, len(self) // len(self.folds)
        source.refresh(population, step, rng)
        for fold, weights in enumerate(source.weights(self.folds).double().numpy()):
            drawn = torch.from_numpy(rng.choice(len(weights), each, p=weights / weights.sum())).to(device)
            own, pool = (
                slice(fold * each, (fold + 1) * each),
                source.batch(drawn, torch.full_like(drawn, fold)),
            )
            self.rows[:, own], self.values[own] = source.rows[:, drawn], source.values[drawn]
            self.column("reward")[own] = self.rewards(pool)
            if len(self.actions):
                states = self.embedding(pool.observation, pool.account)
                near = nearest(states, states, self.count)[1]
                shares = (pool.reward[near] / pool.reward.std().clamp(min=1e-9)).softmax(1)
                self.actions[own] = (shares * pool.action[near]).sum(1)

    def rewards(self, pool: Batch) -> Tensor:
        """[pool, 1]: what the critics learn in place of `pool.reward`."""
        if not self.reward_share:
            return pool.reward
        points = self.embedding(pool.observation, pool.account, pool.action)
        distances, near = nearest(points, points, self.count)
        averaged = ((-distances).softmax(1)[..., None] * pool.reward[near]).sum(1)
        return pool.reward.lerp(averaged, self.reward_share)
