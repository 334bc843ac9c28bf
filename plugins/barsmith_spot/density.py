"""The behaviour's density: a conditional VAE of the action, given the market and the account."""

from typing import NamedTuple

import torch
from torch import Tensor

from barsmith import InputError
from barsmith.learn import Data, Learner, Noise, Population, Session, Stage, Transitions, Update
from barsmith.policy import ACCOUNT_SIZE, ACTION_SIZE, SparseMlp, mlp
from barsmith.policy.columns import LEVELS, SIZE, only
from barsmith_spot.settings import PenaltyConfig

STAGE = "density"
MARKET_WIDTH = 32
MOST_STEPS = 5000
SPARSITY = 0.005
HELD_OUT, MOST_HELD_OUT = 0.15, 8192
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
        loss = self.negative_elbo(self.market(batch.observation), batch.account, batch.action, noise).mean()
        return loss + self.sparsity * self.market.penalty()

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

    @torch.no_grad()
    def evaluate(self, batch: StateActions) -> Tensor:
        return self.negative_elbo(self.market(batch.observation), batch.account, batch.action)


class BehaviourData(Data):
    """Every transition is as likely as any other, but those of the latest bars are held out."""

    def __init__(self, transitions: Transitions) -> None:
        self.observations, self.batch_size = transitions.observations, transitions.batch_size
        self.rows, order = transitions.rows[0].sort(stable=True)
        self.values = torch.cat([transitions.column("account"), transitions.column("action")], 1)[order]
        self.fitted = round(len(order) * (1 - HELD_OUT))
        stride = -(-(len(order) - self.fitted) // MOST_HELD_OUT)
        self.held_out = self.at(torch.arange(self.fitted, len(order), stride, device=order.device))

    def sample(self, generator: torch.Generator) -> StateActions:
        return self.at(
            torch.randint(self.fitted, (self.batch_size,), generator=generator, device=generator.device)
        )

    def at(self, index: Tensor) -> StateActions:
        observation = torch.embedding(self.observations, self.rows.index_select(0, index))
        return StateActions(
            observation, *self.values.index_select(0, index).split([ACCOUNT_SIZE, ACTION_SIZE], 1)
        )


def density_stage(
    config: PenaltyConfig, session: Session, data: BehaviourData, name: str, steps: int
) -> Stage[Density]:
    width, both_sides = session.states.shape[1], session.config.sizing.both_sides
    sparsity = SPARSITY / session.training_rows**0.5

    def score(population: Population[Density]) -> Tensor:
        return -population.first.evaluate(data.held_out).mean()[None]

    return Stage(
        name, lambda _: Density(config, width, both_sides, sparsity), data, steps, score, continues=STAGE
    )


def fit_density(
    config: PenaltyConfig, session: Session, transitions: Transitions, name: str = STAGE
) -> Density:
    data, steps = BehaviourData(transitions), config.steps or min(-(-session.steps // 2), MOST_STEPS)
    population = session.fit(density_stage(config, session, data, name, steps)).population
    losses = population.first.evaluate(data.held_out)
    population.first.percentiles.copy_(losses.quantile(torch.linspace(0, 1, 101).to(losses)))
    session.store(STAGE, population.state())
    return population.first.requires_grad_(False)


def has_density(session: Session) -> bool:
    return session.parent is not None and "percentiles" in session.parent.weights(STAGE)


def keep_density(config: PenaltyConfig, session: Session, transitions: Transitions) -> Density:
    """The density of `--init`, unchanged."""
    init, dataset = session.recipe.init, session.recipe.dataset
    if not has_density(session):
        raise InputError(f"{init or 'A run without --init'} has no density to use: only SPOT fits one.")
    data = BehaviourData(transitions)
    density = session.fit(density_stage(config, session, data, STAGE, steps=0)).population.first
    unlikely = float((density.evaluate(data.held_out) > density.percentiles[99]).float().mean())
    if dataset and unlikely > MOST_UNLIKELY:
        raise InputError(
            f"The density of {init} does not fit {dataset}: it finds {unlikely:.0%} of the actions unlikely, "
            "against 1% of its own; pass --set regularizer.refit=true."
        )
    return density.requires_grad_(False)
