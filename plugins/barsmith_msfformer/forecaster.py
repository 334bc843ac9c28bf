"""The network: from a window of series to a hidden state and a forecast."""

import torch
from torch import Tensor, nn

from barsmith import InputError
from barsmith_msfformer.attention import SkipAttention
from barsmith_msfformer.pyramid import CoarserScales, Pyramid
from barsmith_msfformer.settings import ForecasterConfig

FADING_SPEED = 10  # this weight may have to go from 1 to 0, much farther than any other


class RevIN(nn.Module):
    """Takes each window's level and spread out of its series, and puts them back on the forecast.

    A `stationary` series returns to zero, so it learns how much of the level is left at each bar ahead.
    Otherwise the mean return of the window would be forecast to go on for ever.
    """

    def __init__(self, series: int, horizon: int, stationary: bool) -> None:
        super().__init__()
        self.log_scale, self.shift = (nn.Parameter(torch.zeros(series, 1)) for _ in range(2))
        self.fading = nn.Parameter(torch.zeros(series, horizon)) if stationary else None

    def forward(self, series: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The normalised [batch, series, bars], and the level and unit that `restore` needs."""
        level = series.mean(2, keepdim=True)
        centred = series - level
        unit = ((centred * centred).mean(2, keepdim=True) + 1e-5).sqrt() * self.log_scale.exp()
        return centred / unit + self.shift, level, unit

    def restore(self, forecast: Tensor, level: Tensor, unit: Tensor) -> Tensor:
        if self.fading is not None:
            level = level * (1 - FADING_SPEED * self.fading)
        return (forecast - self.shift) * unit + level


class Forecaster(nn.Module):
    """Sizes are Python numbers throughout, so that the exported graph computes no shapes."""

    def __init__(
        self, config: ForecasterConfig, history: int, series: int, context: int = 0, stationary: bool = False
    ) -> None:
        super().__init__()
        if history < config.patch:
            raise InputError(f"A patch of {config.patch} bars is longer than the history of {history}.")
        self.config, self.history, self.series = config, history, series
        self.together = series if config.mix_features else 1
        self.pyramid, width = Pyramid(history // config.patch, config.children), config.width
        self.read = self.pyramid.newest(config.readout)
        self.hidden_size = series // self.together * len(self.read) * width

        self.revin = RevIN(series, config.horizon, stationary)
        self.embedding = nn.Linear(self.together * config.patch, width)
        self.scales = CoarserScales(self.pyramid, config.children, width)
        self.positions = nn.Parameter(0.1 * torch.randn(len(self.pyramid.links), 1, width))
        self.attention: nn.Module = SkipAttention(self.pyramid, self.read, width, config.heads, config.layers)
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(config.dropout)
        self.head = nn.Linear(len(self.read) * width, self.together * config.horizon)
        self.head.weight.data *= 0.1
        self.head.bias.data.zero_()
        # Linear paths beside the pyramid, from each series' own past and from the calendar.
        self.direct = nn.Parameter(torch.zeros(self.together, history, config.horizon))
        self.calendar = nn.Parameter(torch.zeros(context, series * config.horizon)) if context else None

    def forward(self, past: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """`past` is [batch, history, series]. Gives [batch, series, horizon] and the hidden state."""
        normed, level, unit = self.revin(past.transpose(1, 2))
        grouped = normed.reshape(-1, self.together, self.history)
        hidden = self._hidden(grouped)
        shape = (-1, self.series, self.config.horizon)
        linear = (grouped.transpose(0, 1) @ self.direct).transpose(0, 1)
        forecast = self.head(self.dropout(hidden)).reshape(shape) + linear.reshape(shape)
        if self.calendar is not None:
            forecast = forecast + (context @ self.calendar).reshape(shape)
        return self.revin.restore(forecast, level, unit), hidden.reshape(-1, self.hidden_size)

    def _hidden(self, grouped: Tensor) -> Tensor:
        patch, finest = self.config.patch, self.pyramid.sizes[0]
        patches = grouped[:, :, -finest * patch :].reshape(-1, self.together, finest, patch)
        nodes = self.embedding(patches.permute(2, 0, 1, 3).reshape(finest, -1, self.together * patch))
        read: Tensor = self.norm(self.attention(self.scales(nodes) + self.positions))
        return read.transpose(0, 1).reshape(-1, len(self.read) * self.config.width)
