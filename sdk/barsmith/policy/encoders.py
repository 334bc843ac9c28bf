"""Encoders turn an observation into the market state that actors and critics read.

Any `nn.Module` built as `Encoder(config, layout)` will do. One that defines `penalty()` chooses how it is
regularised; the rest get weight decay.
"""

import torch
from torch import Tensor, nn

from barsmith.policy.networks import mlp
from barsmith.policy.observer import Layout
from barsmith.policy.settings import ConvConfig, MlpConfig


def penalty_of(encoder: nn.Module) -> Tensor | float:
    if own := getattr(encoder, "penalty", None):
        return own()  # type: ignore[no-any-return]
    return sum((weight.square().sum() for weight in encoder.parameters() if weight.dim() > 1), 0.0)


def input_lasso(layers: nn.Sequential) -> Tensor | float:
    """A group lasso on the first layer, which drops whole inputs: most of them are noise."""
    first = next((layer for layer in layers if isinstance(layer, nn.Linear)), None)
    return 0.0 if first is None else (first.weight.square().sum(0) + 1e-10).sqrt().sum()


class MlpEncoder(nn.Module):
    def __init__(self, config: MlpConfig, layout: Layout) -> None:
        super().__init__()
        self.layers = mlp(layout.width, config.hidden)

    def forward(self, observation: Tensor) -> Tensor:
        return self.layers(observation)

    def penalty(self) -> Tensor | float:
        return input_lasso(self.layers)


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
        self.layers = mlp((layout.history - 1) * config.filters + len(layout.per_window), config.hidden)

    def forward(self, observation: Tensor) -> Tensor:
        series = self.layout.series(observation)
        maps = self.convolutions(torch.cat([series[:, :-1], series[:, 1:]], dim=2))
        return self.layers(torch.cat([maps.flatten(1), self.layout.context(observation)], dim=1))

    def penalty(self) -> Tensor | float:
        return input_lasso(self.convolutions) + input_lasso(self.layers)
