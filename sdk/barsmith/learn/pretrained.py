"""What stands between the observation and a fold's members: a frozen encoder, a forecast, or both."""

from typing import Any

import torch
from torch import Tensor, nn

from barsmith.policy.window import Window


class Pretrained(nn.Module):
    """Gives the encoder's state or the observation, followed by the forecast in units of its usual size."""

    def __init__(self, encoder: Any, forecast: nn.Module | None, usual: float = 1.0) -> None:
        super().__init__()
        self.encoder, self.forecast, self.usual = encoder, forecast, usual
        self.extras = tuple(getattr(encoder, "extras", ()))

    def forward(self, observation: Tensor) -> Tensor:
        return self._with_forecast(observation if self.encoder is None else self.encoder(observation))

    def explain(self, observation: Tensor, bars: Window) -> tuple[Tensor, Tensor]:
        state, extras = self.encoder.explain(observation, bars)
        return self._with_forecast(state), extras

    def _with_forecast(self, state: Tensor) -> Tensor:
        return (
            state if self.forecast is None else torch.cat([state, self.forecast(state) / self.usual], dim=1)
        )


class ForecastFirst(nn.Module):
    """A member's encoder of such a state. The forecast passes through it unchanged, as the first value."""

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, state: Tensor) -> Tensor:
        return torch.cat([state[:, -1:], self.encoder(state)], dim=1)

    def penalty(self) -> Tensor | float:
        return self.encoder.penalty()
