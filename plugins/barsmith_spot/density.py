"""The behaviour's density: a conditional VAE of the action, given the market and the account."""

from typing import NamedTuple

import torch
from torch import Tensor

from barsmith import InputError
from barsmith.learn import Folds, Learner, Noise, Population, Samples, Session, Stage, Transitions, Update
from barsmith.policy import ACCOUNT_SIZE, ACTION_SIZE, SparseMlp, mlp
from barsmith.policy.columns import LEVELS, SIZE, only
from barsmith_spot.settings import PenaltyConfig

STAGE = "density"
MARKET_WIDTH = 32
MOST_STEPS, CYCLES = 5000, 3
SPARSITY = 0.005
HELD_OUT, MOST_HELD_OUT = 0.15, 4096
MOST_UNLIKELY = 0.2  # of a dataset, beyond a kept density's 99th percentile


class StateActions(NamedTuple):
    observation: Tensor
    account: Tensor
    action: Tensor


def canonical_action(action: Tensor, both_sides: bool) -> Tensor:
    """One form for all actions that give the same orders: the size, and the levels times that size.

    An ensemble and its members write the same orders as different actions.
    """
    buy, sell = action.chunk(2, dim=1)
    if both_sides:
        return torch.cat([_sized(side, (side[:, only(SIZE)] + 1) / 2) for side in (buy, sell)], dim=1)
    net = (buy[:, only(SIZE)] - sell[:, only(SIZE)]) / 2
    return _sized(torch.where(net > 0, buy, sell), net)


def _sized(side: Tensor, size: Tensor) -> Tensor:
    return torch.cat([size, size.abs() * side[:, LEVELS]], dim=1)


class Density(Learner):
    percentiles: Tensor
    """Percentiles 0 to 100 of `negative_elbo`, on transitions that the fit did not use."""

    def __init__(self, config: PenaltyConfig, width: int, both_sides: bool, sparsity: float = 0) -> None:
        super().__init__()
        self.config, self.both_sides, self.sparsity = config, both_sides, sparsity
        size, given = ACTION_SIZE if both_sides else ACTION_SIZE // 2, MARKET_WIDTH + ACCOUNT_SIZE
        self.latent_size = 2 * size
        self.market = SparseMlp(torch.zeros(width), [MARKET_WIDTH])
        self.encoder = mlp(given + size, config.hidden, 2 * self.latent_size)
        self.decoder = mlp(given + self.latent_size, config.hidden, size)
        self.noise = Noise()
        self.register_buffer("percentiles", torch.zeros(101))

    def updates(self) -> list[Update]:
        return [Update(self.density_loss, [self], self.config.learning_rate)]

    def density_loss(self, batch: StateActions) -> Tensor:
        noise = self.noise.normal(len(batch.action), self.latent_size)
        return self.surprise(batch, noise).mean() + self.sparsity * self.market.penalty()

    def posterior(self, market: Tensor, account: Tensor, canonical: Tensor) -> tuple[Tensor, Tensor]:
        """The latent's mean and the log of its deviation."""
        mean, log_deviation = self.encoder(torch.cat([market, account, canonical], dim=1)).chunk(2, dim=1)
        return mean, log_deviation.clamp(-4, 4)

    def negative_elbo(
        self, market: Tensor, account: Tensor, action: Tensor, noise: Tensor | None = None
    ) -> Tensor:
        """[batch]: the negative evidence lower bound, from one sample of the latent.

        Without `noise` it uses two fixed samples. The mean alone would decode well even between two clusters.
        """
        canonical = canonical_action(action, self.both_sides)
        mean, log_deviation = self.posterior(market, account, canonical)
        deviation = log_deviation.exp()

        def error(latent: Tensor) -> Tensor:
            residual: Tensor = self.decoder(torch.cat([market, account, latent], dim=1)) - canonical
            return (residual * residual).mean(1)

        divergence = (mean * mean + deviation * deviation - 1) / 2 - log_deviation
        if noise is None:
            return (
                error(mean + deviation) + error(mean - deviation)
            ) / 2 + self.config.beta * divergence.mean(1)
        return error(mean + deviation * noise) + self.config.beta * divergence.mean(1)

    def surprise(self, batch: StateActions, noise: Tensor, threshold: float = 0) -> Tensor:
        """[batch]: the negative ELBO, but no less than that of the likeliest `threshold` of actions."""
        losses = self.negative_elbo(self.market(batch.observation), batch.account, batch.action, noise)
        return losses.maximum(self.percentiles[round(100 * threshold)]) if threshold else losses

    @torch.no_grad()
    def evaluate(self, batch: StateActions) -> Tensor:
        return self.negative_elbo(self.market(batch.observation), batch.account, batch.action)


class BehaviourData(Samples):
    """A fold's transitions, all equally likely. Those of its latest bars only judge its density."""

    def __init__(self, transitions: Transitions, folds: Folds) -> None:
        self.transitions, self.batch_size = transitions, transitions.batch_size
        self.fitted, order = (
            transitions.weights(folds).clone(),
            transitions.rows[0].cpu().argsort(stable=True),
        )
        self.held_out = []
        for fold, allowed in enumerate(self.fitted):
            own = order[allowed[order]]
            latest = own[round(len(own) * (1 - HELD_OUT)) :]
            allowed[latest] = False
            index = latest[:: -(-len(latest) // MOST_HELD_OUT)].to(transitions.rows.device)
            self.held_out.append(self.batch(index, torch.full_like(index, fold)))

    def __len__(self) -> int:
        return len(self.transitions)

    def weights(self, folds: Folds) -> Tensor:
        return self.fitted

    def batch(self, index: Tensor, fold: Tensor) -> StateActions:
        batch = self.transitions.batch(index, fold)
        return StateActions(batch.observation, batch.account, batch.action)

    def losses(self, densities: Population[Density]) -> list[Tensor]:
        return [density.evaluate(own) for density, own in zip(densities.members, self.held_out, strict=True)]


def density_stage(
    config: PenaltyConfig, session: Session, data: BehaviourData, name: str, steps: int
) -> Stage[Density]:
    """One density for each fold: a logged trader may know something about the held-out bars."""
    width, both_sides = session.states.shape[1], session.config.sizing.both_sides
    sparsity = SPARSITY / session.training_rows**0.5

    def member(_: int) -> Density:
        return Density(config, width, both_sides, sparsity)

    def score(densities: Population[Density]) -> Tensor:
        return -torch.cat(data.losses(densities)).mean()[None]

    return Stage(name, member, data, steps, score, continues=STAGE, folds=session.folds)


def fit_density(
    config: PenaltyConfig, session: Session, transitions: Transitions, name: str = STAGE
) -> Population[Density]:
    data, cycles = BehaviourData(transitions, session.folds), cycles_of(session)
    steps = config.steps or min(
        -(-session.steps // (1 if session.recipe.dataset else 2 * cycles)), MOST_STEPS
    )
    densities = session.fit(density_stage(config, session, data, name, steps)).population
    for density, losses in zip(densities.members, data.losses(densities), strict=True):
        density.percentiles.copy_(losses.quantile(torch.linspace(0, 1, 101).to(losses)))
        density.requires_grad_(False)
    session.store(STAGE, densities.state())
    return densities


def cycles_of(session: Session) -> int:
    """Another trainer that uses the regularizer has one."""
    usual = 1 if session.recipe.dataset else min(max(session.steps // session.config.round_steps, 1), CYCLES)
    return int(getattr(session.config, "cycles", 1) or usual)


def has_density(session: Session) -> bool:
    return session.parent is not None and "percentiles" in session.parent.weights(STAGE)


def keep_density(config: PenaltyConfig, session: Session, transitions: Transitions) -> Population[Density]:
    """The densities of `--init`, unchanged."""
    init, dataset = session.recipe.init, session.recipe.dataset
    if not has_density(session):
        raise InputError(f"{init or 'A run without --init'} has no density to use: only SPOT fits one.")
    data = BehaviourData(transitions, session.folds)
    densities = session.fit(density_stage(config, session, data, STAGE, steps=0)).population
    unlikely = float((data.losses(densities)[-1] > densities.members[-1].percentiles[99]).float().mean())
    if dataset and unlikely > MOST_UNLIKELY:
        raise InputError(
            f"The density of {init} does not fit {dataset}: it finds {unlikely:.0%} of the actions unlikely, "
            "against 1% of its own; pass --set regularizer.refit=true."
        )
    for density in densities.members:
        density.requires_grad_(False)
    return densities
