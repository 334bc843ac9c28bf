"""The first stage: fit a forecaster with the FreDF loss."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from barsmith.learn import Folds, Learner, Population, Samples, Stage, Update
from barsmith_msfformer.forecaster import Forecaster

WINDOWS_AT_ONCE = 256
AVERAGED_SHARE = 0.1  # of the stage: the span of the running average of the weights


class Example(NamedTuple):
    past: Tensor
    """[batch, history, series]"""
    context: Tensor
    future: Tensor
    """[batch, series, horizon]"""


@dataclass
class Examples(Samples):
    """Windows by their row numbers, so that none is stored twice."""

    at: Callable[[Tensor], Example]
    rows: Tensor
    batch_size: int

    def __len__(self) -> int:
        return len(self.rows)

    def weights(self, folds: Folds) -> Tensor:
        """No window's future reaches into the fold's block."""
        rows, horizon = self.rows.cpu(), self.at(self.rows[:1]).future.shape[2]
        left_out = (~folds.training).cumsum(1)
        return folds.training[:, rows] & (left_out[:, rows + horizon] == left_out[:, rows])

    def batch(self, index: Tensor, fold: Tensor) -> Example:
        return self.at(self.rows[index])

    def __iter__(self) -> Iterator[Example]:
        return map(self.at, self.rows.split(WINDOWS_AT_ONCE))

    @torch.no_grad()
    def errors(self, forecast: Callable[[Example], Tensor]) -> Tensor:
        """[rows, series, horizon]"""
        return torch.cat([forecast(example) - example.future for example in self])


def repeat_last(example: Example) -> Tensor:
    """The forecast to beat."""
    return example.past[:, -1, :, None]


class FreDF(nn.Module):
    """The error's mean modulus over frequencies, mixed with its mean square over bars."""

    basis: Tensor

    def __init__(self, horizon: int, weight: float) -> None:
        super().__init__()
        self.weight = weight
        # At these lengths, the Fourier transform is quickest as one product.
        transform = torch.view_as_real(torch.fft.rfft(torch.eye(horizon))).flatten(1)
        self.register_buffer("basis", transform, persistent=False)

    def forward(self, error: Tensor) -> Tensor:
        moduli = torch.linalg.vector_norm((error @ self.basis).unflatten(-1, (-1, 2)), dim=-1)
        return torch.lerp(error.square().mean(), moduli.mean(), self.weight)


class Forecasting(Learner):
    def __init__(self, forecaster: Forecaster, steps: int, weight_decay: float) -> None:
        super().__init__()
        self.tau, self.weight_decay = min(1, 1 / (AVERAGED_SHARE * steps)), weight_decay
        self.live, self.averaged = forecaster, deepcopy(forecaster).requires_grad_(False)
        self.fredf = FreDF(forecaster.config.horizon, forecaster.config.frequency_weight)

    def updates(self) -> list[Update]:
        return [
            Update(
                self.forecast_loss,
                [self.live],
                self.live.config.learning_rate,
                targets=[(self.averaged, self.live)],
                tau=self.tau,
                weight_decay=self.weight_decay,
            )
        ]

    def forecast_loss(self, example: Example) -> Tensor:
        return self.fredf(self.live(example.past, example.context)[0] - example.future)

    def forecast(self, example: Example) -> Tensor:
        return self.averaged(example.past, example.context)[0]


def forecasting(
    build: Callable[[], Forecaster],
    training: Examples,
    validation: Sequence[Examples],
    steps: int,
    weight_decay: float,
) -> Stage[Forecasting]:
    """The stage. It keeps the averaged weights with the least squared error on each fold's `validation`."""

    def score(population: Population[Forecasting]) -> Tensor:
        errors = [
            own.errors(member.forecast) for member, own in zip(population.members, validation, strict=True)
        ]
        return -torch.cat(errors).square().mean()[None]

    def member(_: int) -> Forecasting:
        return Forecasting(build(), steps, weight_decay)

    return Stage("forecaster", member, training, steps, score if validation else None)
