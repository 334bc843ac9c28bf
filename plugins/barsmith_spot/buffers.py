"""The article's changes to the training data: exploration bonuses, and priority for good episodes."""

import torch
from torch import Tensor

from barsmith.learn import Batch, Folds, NeighbourTargets, Session, Transitions, nearest
from barsmith_spot.density import Density, canonical_action
from barsmith_spot.penalty import DensityPenalty
from barsmith_spot.settings import SpotConfig

LATENT_SAMPLES = 32
HALF_WAY = 0.9


def diversity(sets: Tensor) -> Tensor:
    """Of each [rows, columns] matrix: its nuclear norm over its Frobenius norm, at most 1."""
    singular = torch.linalg.svdvals(sets)
    return singular.sum(-1) / (singular.norm(dim=-1).clamp(min=1e-9) * max(sets.shape[-2:]) ** 0.5)


def standardised(values: Tensor) -> Tensor:
    deviation, mean = torch.std_mean(values, dim=-1, keepdim=True)
    return (values - mean) / deviation.clamp(min=1e-9)


def novelty(points: Tensor, count: int) -> Tensor:
    return diversity(points[nearest(points, points, count + 1)[1]])


def latent_entropy(density: Density, batch: Batch) -> Tensor:
    canonical = canonical_action(batch.action, density.both_sides)
    mean, log_deviation = density.posterior(density.market(batch.observation), batch.account, canonical)
    # The same draws for all, so that only the latents make the figures differ.
    noise = torch.randn(LATENT_SAMPLES, density.latent_size, generator=torch.Generator().manual_seed(0))
    return diversity(mean[:, None] + log_deviation.exp()[:, None] * noise.to(mean))


class BonusPool(NeighbourTargets):
    def __init__(
        self, source: Transitions, config: SpotConfig, session: Session, penalty: DensityPenalty
    ) -> None:
        super().__init__(
            source,
            session,
            count=config.neighbours,
            reward_share=config.neighbour_reward,
            actions=bool(config.neighbour_action),
            pool=config.neighbour_pool,
        )
        self.config, self.unit, self.frozen = config, session.reward_unit, penalty.frozen

    def rewards(self, pool: Batch) -> Tensor:
        config, bonus = self.config, torch.zeros_like(pool.reward[:, 0])
        if config.novelty:
            points = self.embedding(pool.observation, pool.account, pool.action)
            bonus += config.novelty * standardised(novelty(points, self.count))
        if config.latent_entropy:
            bonus += config.latent_entropy * standardised(
                latent_entropy(self.frozen.densities.members[int(pool.fold[0])], pool)
            )
        return super().rewards(pool) + self.unit * bonus[:, None]


def episode_weights(returns: Tensor) -> Tensor:
    """The article's weights: they rise with the return, and fall off fast below the best fifth."""
    best = returns.max()
    floor = returns.min() - 0.1 * best.abs()
    if best <= floor:
        return torch.ones_like(returns)
    height, reach = (returns - floor) / (best - floor), float(best - returns.quantile(0.8)) or 1
    return height / (height + HALF_WAY) * ((returns - best) / reach).exp()


class Prioritised(Transitions):
    """Samples an episode by its weight, then one of its transitions uniformly."""

    def __init__(self, logged: Transitions) -> None:
        super().__init__(logged.states, 0, logged.batch_size, logged.luck)
        self.rows, self.values, self.exposures = logged.rows, logged.values, logged.exposures
        self.episodes = logged.episodes.unique(return_inverse=True)[1]

    def weights(self, folds: Folds) -> Tensor:
        """Each fold ranks the episodes by what they earned on its own rows."""
        weights, rewards = [], self.total_rewards.cpu().double()
        for allowed in super().weights(folds):
            returns, lengths = (
                self.episodes.bincount(each * allowed) for each in (rewards, torch.ones_like(rewards))
            )
            shares = torch.zeros_like(returns)
            shares[lengths > 0] = episode_weights(returns[lengths > 0]) / lengths[lengths > 0]
            weights.append(shares[self.episodes] * allowed)
        return torch.stack(weights)
