"""From a window to the flat, standardised observation that encoders take."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.jit import is_tracing

from barsmith.core.errors import InputError, PluginError
from barsmith.policy.features import Feature
from barsmith.policy.window import Window

CLIP = 5.0  # standard deviations: one extreme bar must not dominate a network's input


@dataclass(frozen=True)
class Layout:
    """An observation is `history` bars of `per_bar` values, oldest first, then the `per_window` values."""

    history: int
    per_bar: tuple[str, ...]
    per_window: tuple[str, ...]

    @property
    def width(self) -> int:
        return self.history * len(self.per_bar) + len(self.per_window)

    @property
    def names(self) -> tuple[str, ...]:
        return self.per_bar * self.history + self.per_window

    @property
    def ages(self) -> Tensor:
        """[width]: how many bars before the last one each value is."""
        per_bar = torch.arange(self.history - 1.0, -1, -1) if self.per_bar else torch.zeros(0)
        return torch.cat([per_bar.repeat_interleave(len(self.per_bar)), torch.zeros(len(self.per_window))])

    def series(self, observation: Tensor) -> Tensor:
        """[batch, history, per_bar]"""
        return observation[:, : self.history * len(self.per_bar)].reshape(-1, self.history, len(self.per_bar))

    def context(self, observation: Tensor) -> Tensor:
        """[batch, per_window]"""
        return observation[:, self.history * len(self.per_bar) :]


class Observer(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, features: Mapping[str, Feature], history: int, example: Window) -> None:
        super().__init__()
        self.names, self.features, self.history = list(features), nn.ModuleList(features.values()), history
        columns: dict[bool, list[str]] = {True: [], False: []}
        for name, feature in features.items():
            count = self.values(name, feature, example).shape[-1]
            columns[feature.per_bar] += [name] if count == 1 else [f"{name}_{k}" for k in range(count)]
        self.layout = Layout(history, tuple(columns[True]), tuple(columns[False]))
        self.register_buffer("mean", torch.zeros(self.layout.width))
        self.register_buffer("deviation", torch.ones(self.layout.width))

    def named_features(self) -> Iterator[tuple[str, Any]]:
        return zip(self.names, self.features, strict=True)

    def values(self, name: str, feature: Feature, bars: Window) -> Tensor:
        """One feature: [windows, history, values] if it is per bar, else [windows, values]."""
        values: Tensor = feature(bars).float()
        if not feature.per_bar and values.dim() == 2:
            return values
        if feature.per_bar and values.dim() in (2, 3) and (is_tracing() or values.shape[1] >= self.history):
            return (values[:, :, None] if values.dim() == 2 else values)[:, -self.history :]
        wanted = f"[windows, at least {self.history} rows]" if feature.per_bar else "[windows, values]"
        raise PluginError(f"The feature '{name}' returns the shape {list(values.shape)}, not {wanted}.")

    def raw(self, bars: Window) -> Tensor:
        found: dict[bool, list[Tensor]] = {True: [], False: []}
        for name, feature in self.named_features():
            found[feature.per_bar].append(self.values(name, feature, bars))
        series = [torch.cat(found[True], dim=2).flatten(1)] if found[True] else []
        return torch.cat(series + found[False], dim=1)

    def fit(self, raw: Tensor) -> None:
        """Take the scale of each column from training bars. A column that never varies is ignored."""
        deviation, mean = torch.std_mean(raw, dim=0)
        self.mean.copy_(mean)
        self.deviation.copy_(deviation.where(deviation > 1e-6 * (1 + mean.abs()), 1e30))

    def load_scale(self, stored: Mapping[str, Tensor], source: str) -> None:
        """Take another model's scale, so that its weights keep their meaning."""
        if stored["mean"].shape != self.mean.shape or stored.keys() != self.state_dict().keys():
            raise InputError(
                f"{source} observes {len(stored['mean'])} values, "
                f"but these features and history give {len(self.mean)}."
            )
        self.load_state_dict(stored)

    def scale(self, raw: Tensor) -> Tensor:
        return (raw - self.mean).div_(self.deviation).clamp_(-CLIP, CLIP)

    def forward(self, bars: Window) -> Tensor:
        return self.scale(self.raw(bars))
