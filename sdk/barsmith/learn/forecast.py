"""Each fold's forecast of the next move: a lasso, and a network for what a line cannot express.

A reward is a little skill and much luck. Agents learn from the profit that the forecast expects, so the luck
is averaged out once, here, and they only have to learn what to hold at the market's costs.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn

from barsmith.core.errors import InputError
from barsmith.learn.data import Samples
from barsmith.learn.folds import Folds, states_at
from barsmith.learn.lasso import LinearForecast, lasso_path
from barsmith.learn.learner import Learner, Update
from barsmith.learn.loop import Stage
from barsmith.learn.population import Population
from barsmith.learn.sparsity import Sparsity
from barsmith.learn.training_data import TrainingData
from barsmith.learn.validation import NEAR_THE_BEST, select_members
from barsmith.policy.encoders import SparseMlp
from barsmith.policy.observer import Layout
from barsmith.runtime.card import Period
from barsmith.sim.tables import ROWS_AT_ONCE

STAGE = "forecast"
LASSO_STRENGTHS = (1.0, 1.5, 2.0, 2.5, 3.0)
NETWORK_EVIDENCE = 3.0  # what a network must add to the lasso on held-out rows, as a t-statistic
STEPS_PER_ROW, FEWEST_STEPS, MOST_STEPS, ROUNDS = 0.1, 20, 5000, 10
LEARNING_RATE, TAU = 3e-3, 0.01
USUAL_REWARD = 0.15  # of a usual forecast at full exposure, in units of `reward_unit`
OUTLIER = 4.0  # standard deviations


@dataclass(frozen=True)
class Targets:
    """What a forecast learns from, on the CPU."""

    moves: Tensor
    """[rows]: from each decision to the next, in ATRs a bar. Outliers are clipped."""
    training: Tensor
    """[folds, rows]: the rows that each fold fits."""
    held_out: Tensor
    """[folds, rows]: the rows that judge it."""

    @classmethod
    def of(cls, moves: Tensor, decisions: Tensor, usable: Tensor, folds: Folds) -> "Targets":
        """Only `decisions` count, since nobody can trade in the rollover. Only `usable` rows are fitted."""
        most = OUTLIER * moves[folds.training[-1]].std()
        return cls(moves.clamp(-most, most), folds.training & decisions & usable, folds.held_out & decisions)

    def evidence(self, forecasts: Sequence[Tensor], explained: Sequence[Tensor] = ()) -> Tensor:
        """Of each fold's [held-out rows, candidates], joined: the t-statistic of following them at no cost.

        With `explained`, each fold's [rows], it counts only what they add to that forecast.
        """
        rest = [self.moves - each for each in explained] or [self.moves] * len(forecasts)
        moves = torch.cat([each[rows] for each, rows in zip(rest, self.held_out, strict=True)])
        gains = torch.cat(list(forecasts)) * (moves - moves.mean())[:, None]
        return gains.sum(0) / gains.square().sum(0).sqrt().clamp(min=1e-30)

    def evidence_of(self, table: Tensor) -> float:
        """The same, for one forecast as [folds, rows]."""
        return float(
            self.evidence([each[rows, None] for each, rows in zip(table, self.held_out, strict=True)])
        )


class Forecast(nn.Module):
    """From a state to [batch, 1]: the expected move of the next bar, in ATRs."""

    def __init__(self, linear: LinearForecast, networks: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.linear, self.networks = linear, nn.ModuleList(networks)

    def forward(self, state: Tensor) -> Tensor:
        forecast: Tensor = self.linear(state)
        for network in self.networks:
            forecast = forecast + network(state) / len(self.networks)
        return forecast


@torch.no_grad()
def table_of(modules: Sequence[nn.Module], states: Tensor) -> Tensor:
    """[folds, rows, width]: each fold's module on each row of its `states`."""
    tables = states.expand(len(modules), -1, -1)
    return torch.stack(
        [
            torch.cat([*map(each, table.split(8 * ROWS_AT_ONCE))])
            for each, table in zip(modules, tables, strict=True)
        ]
    )


@torch.no_grad()
def fit_linear(
    states: Tensor, targets: Targets, ages: Tensor, start: Sequence[LinearForecast] = ()
) -> tuple[list[LinearForecast], float]:
    """Each fold's lasso, and their evidence. With `start`, the lasso corrects those forecasts.

    The strength is the highest one that is not clearly behind the best on the joined held-out rows.
    """
    fits, held_out = [], []
    for fold, state in enumerate(states.cpu().expand(len(targets.training), -1, -1)):
        linear, rows = (
            deepcopy(start[fold]) if start else LinearForecast(state.shape[1]),
            targets.training[fold],
        )
        if not start:
            nn.init.zeros_(linear.weight), nn.init.zeros_(linear.bias)
        rest = targets.moves[rows] - linear(state[rows])[:, 0] if start else targets.moves[rows]
        weights, biases = lasso_path(state[rows], rest, ages, LASSO_STRENGTHS)
        linear.weight.data, linear.bias.data = linear.weight + weights.T, linear.bias + biases
        fits.append(linear)
        held_out.append(linear(state[targets.held_out[fold]]))
    scores = targets.evidence(held_out)
    in_use = torch.stack([linear.weight.any(1) for linear in fits]).any(0)
    near = in_use & (scores >= scores.where(in_use, -torch.inf).max() - NEAR_THE_BEST)
    chosen = int(near.nonzero().max()) if near.any() else 0
    for linear in fits:
        linear.weight.data, linear.bias.data = linear.weight[[chosen]], linear.bias[[chosen]]
    return fits, float(scores[chosen])


def load_linear(stored: Mapping[str, Tensor], width: int, folds: int, source: str) -> list[LinearForecast]:
    fits = [LinearForecast(width) for _ in range(folds)]
    if stored["weight"].shape != (folds, *fits[0].weight.shape):
        raise InputError(f"The forecast of {source} has other inputs or another number of validation_folds.")
    for fold, linear in enumerate(fits):
        linear.load_state_dict({name: stored[name][fold] for name in ("weight", "bias")})
    return fits


class Network(Learner):
    """Learns what the lasso left. The running average of its weights is the one that is used."""

    def __init__(self, encoder: nn.Module, width: int, sparsity: Sparsity, deviation: float) -> None:
        super().__init__()
        self.live, self.sparsity, self.deviation = (
            nn.Sequential(encoder, nn.Linear(width, 1)),
            sparsity,
            deviation,
        )
        self.live[1].weight.data *= 0.1
        self.live[1].bias.data.zero_()
        for part in encoder.modules():
            if isinstance(part, SparseMlp):
                part.relaxed = True
        self.averaged = deepcopy(self.live).requires_grad_(False)

    def updates(self) -> list[Update]:
        pair = (self.averaged, self.live)
        return [Update(self.forecast_loss, [self.live], LEARNING_RATE, targets=[pair], tau=TAU)]

    def forecast_loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        state, rest = batch
        error = (self.live(state)[:, 0] - rest / self.deviation).square().mean() / 4
        return self.sparsity(error, *self.live)


class Prediction(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.layers, self.deviation = network.averaged, network.deviation

    def forward(self, state: Tensor) -> Tensor:
        return self.layers(state) * self.deviation


class Residuals(Samples):
    """The moves that each fold's lasso left. Their mean is taken out, so that no network learns the drift."""

    def __init__(self, states: Tensor, targets: Targets, explained: Tensor, batch_size: int) -> None:
        rest, self.training = targets.moves - explained, targets.training
        mean = (rest * self.training).sum(1, keepdim=True) / self.training.sum(1, keepdim=True)
        self.states, self.rest, self.batch_size = states, (rest - mean).to(states.device), batch_size

    def __len__(self) -> int:
        return self.states.shape[1]

    def weights(self, folds: Folds) -> Tensor:
        return self.training

    def batch(self, index: Tensor, fold: Tensor) -> tuple[Tensor, Tensor]:
        return states_at(self.states, fold, index), self.rest[fold, index]


def network_stage(
    session: Any,
    states: Tensor,
    targets: Targets,
    explained: Tensor,
    encoder: Callable[[], tuple[nn.Module, int]],
) -> Stage[Network]:
    config, folds, strengths = session.config, session.data.folds, len(session.config.sparsity)
    # Not from `--steps`: a run that is resumed with more steps must not change the inputs of its policy.
    steps = config.forecast_steps or min(max(int(STEPS_PER_ROW * folds.rows), FEWEST_STEPS), MOST_STEPS)
    deviation = max(float(targets.moves[targets.training[-1]].std()), 1e-6)

    def member(index: int) -> Network:
        return Network(*encoder(), Sparsity(session, index, strengths), deviation)

    def score(population: Population[Network]) -> Tensor:
        forecasts, tables = [], states.expand(len(folds), -1, -1)
        for fold, rows in enumerate(targets.held_out):
            own = population.members[fold * strengths : (fold + 1) * strengths]
            found = table_of([*map(Prediction, own)], tables[fold, rows][None])[..., 0].T.cpu()
            forecasts.append(
                found - found.mean(0)
            )  # or a network that gives a constant could score by chance
        return targets.evidence(forecasts, list(explained))

    data = Residuals(states, targets, explained, config.batch_size)
    return Stage(f"{STAGE}-network", member, data, steps, score, strengths, -(-steps // ROUNDS), folds=folds)


@dataclass(frozen=True)
class Forecasts:
    modules: Sequence[nn.Module]
    table: Tensor
    """[folds, rows], on the CPU."""
    data: TrainingData

    @cached_property
    def usual(self) -> float:
        """The size of a usual forecast, or of the cost if that is more: a smaller forecast is not traded."""
        rows = self.data.folds.training[-1]
        size, cost = self.table[:, rows].square().mean().sqrt(), self.data.holds.cost[rows].median() / 2
        return max(float(size), float(cost), 1e-6)

    @property
    def reward_unit(self) -> float:
        per_atr = self.data.reward_per_atr[: self.data.training_rows].median()
        return self.usual * float(per_atr) / USUAL_REWARD

    @property
    def luck(self) -> Tensor:
        """[folds, rows, 1]: what full exposure gained, beyond the forecast, until the next decision."""
        holds = self.data.holds
        return ((holds.move - self.table) * holds.bars * self.data.reward_per_atr)[..., None]


def fit_forecasts(
    session: Any,
    states: Tensor,
    layout: Layout,
    encoder: Callable[[], tuple[nn.Module, int]],
    restoring: bool,
) -> Forecasts:
    """When `restoring` a version, nothing is fitted or chosen again."""
    data, targets, parent = session.data, session.targets, session.parent
    stored = parent.weights(STAGE) if parent else {}
    # Weights that have seen these bars would pass for a skill on the held-out ones, so they are not used.
    inherits = restoring or bool(
        stored and not parent.version.manifest.card.has_seen(Period.of(data.market.period))
    )
    linear = load_linear(stored, states.shape[2], len(data.folds), str(parent.version)) if inherits else []
    if not restoring:
        linear = fit_linear(states, targets, layout.ages, linear)[0]
    explained = table_of(linear, states.cpu())[..., 0]
    fitted = session.fit(
        replace(network_stage(session, states, targets, explained, encoder), inherits=inherits)
    )
    kept = torch.zeros(len(fitted.scores), dtype=torch.bool)
    kept[select_members(fitted.scores, NETWORK_EVIDENCE)] = True
    kept = stored["networks"] if restoring else kept
    modules = [
        Forecast(each, [*map(Prediction, compress(fitted.population.members[fold * len(kept) :], kept))])
        for fold, each in enumerate(linear)
    ]
    table = table_of([each.to(states.device).requires_grad_(False) for each in modules], states)[..., 0].cpu()
    weights = {name: torch.stack([each.state_dict()[name] for each in linear]) for name in ("weight", "bias")}
    session.store(STAGE, weights | {"networks": kept})
    session.record(STAGE, evidence=targets.evidence_of(table), networks=int(kept.sum()))
    return Forecasts(modules, table, data)
