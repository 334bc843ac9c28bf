"""The pyramid as a feature. A forecaster keeps little of a weak edge, and these means keep all of it."""

import torch
from torch import Tensor

from barsmith.policy import Feature, Window
from barsmith_msfformer.pyramid import Pyramid
from barsmith_msfformer.settings import PyramidConfig


class PyramidMeans(Feature):
    """For each node above the bars, the mean change of the close over the bars under it.

    On H1, a node of the first level holds the same hour of each of the last five days.
    """

    per_bar = False
    weights: Tensor

    def __init__(self, config: PyramidConfig, window: int, history: int) -> None:
        super().__init__(config, window, history)
        pyramid, under = Pyramid(history, config.children), list(torch.eye(history))
        for below, level in zip(pyramid.levels, pyramid.levels[1:], strict=False):
            for node in level:
                under.append(
                    torch.stack([under[child] for child in pyramid.links[node] if child in below]).sum(0)
                )
        bars = torch.stack(under[history:], dim=1)
        self.register_buffer("weights", bars / bars.sum(0), persistent=False)

    def forward(self, bars: Window) -> Tensor:
        closes = bars.close[:, -self.history - 1 :]
        return (closes[:, 1:] - closes[:, :-1]) @ self.weights
