"""Encoders turn an observation into the market state that actors and critics read.

Any `nn.Module` built as `Encoder(config, layout)` will do. One that defines `penalty()` chooses how it is
regularised; the rest get weight decay.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from barsmith.policy.networks import mlp
from barsmith.policy.observer import Layout
from barsmith.policy.settings import ConvConfig, MlpConfig


def penalty_of(encoder: nn.Module) -> Tensor | float:
    if own := getattr(encoder, "penalty", None):
        return own()
    return sum((weight.square().sum() for weight in encoder.parameters() if weight.dim() > 1), 0.0)


class SparseMlp(nn.Module):
    """Dense layers under a group lasso, which drops whole inputs: most of them are noise.

    An input from `ages[k]` bars ago starts smaller and has a larger penalty, since recent bars matter more.
    """

    prices: Tensor
    relaxed = False
    """If set, an input needs far more evidence to enter, but one that has entered is hardly shrunk."""

    def __init__(self, ages: Tensor, hidden: Sequence[int]) -> None:
        super().__init__()
        self.layers = mlp(len(ages), hidden)
        self.register_buffer("prices", 1 + ages.log1p() / 2)
        if hidden:
            self.first.data /= self.prices

    @property
    def first(self) -> Tensor:
        return self.layers[0].weight  # type: ignore[return-value]

    def forward(self, observation: Tensor) -> Tensor:
        return self.layers(observation)

    def penalty(self) -> Tensor | float:
        if not self.layers:
            return 0.0
        sizes = (self.first.square().sum(0) + 1e-10).sqrt()
        return ((0.6 * (sizes / 0.05).log1p() if self.relaxed else sizes) * self.prices).sum()


class MlpEncoder(SparseMlp):
    def __init__(self, config: MlpConfig, layout: Layout) -> None:
        super().__init__(layout.ages, config.hidden)


class ConvEncoder(nn.Module):
    """The articles' trunk: a convolution two bars wide, a second one bar wide, then dense layers."""

    def __init__(self, config: ConvConfig, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        # Dense layers over pairs of bars are these convolutions, and members stack into one product.
        self.convolutions = nn.Sequential(
            nn.Linear(2 * len(layout.per_bar), config.filters),
            nn.LeakyReLU(),
            nn.Linear(config.filters, config.filters),
            nn.LeakyReLU(),
        )
        maps = Layout(layout.history - 1, ("filter",) * config.filters, layout.per_window)
        self.layers = SparseMlp(maps.ages, config.hidden)

    def forward(self, observation: Tensor) -> Tensor:
        series = self.layout.series(observation)
        maps = self.convolutions(torch.cat([series[:, :-1], series[:, 1:]], dim=2))
        return self.layers(torch.cat([maps.flatten(1), self.layout.context(observation)], dim=1))

    def penalty(self) -> Tensor | float:
        return penalty_of(self.convolutions) / 2 + self.layers.penalty()
