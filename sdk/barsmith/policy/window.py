"""Closed bars as a policy sees them: without units, so that all symbols look alike."""

from typing import NamedTuple

import torch
from torch import Tensor

from barsmith.signature import CLOSE, HIGH, LOW, PRICES, VOLUME


class Window(NamedTuple):
    """Each series is [windows, bars], oldest first. Prices are in ATRs above the last close."""

    open: Tensor
    high: Tensor
    low: Tensor
    close: Tensor
    volume: Tensor
    """A multiple of the window's mean volume; 1 throughout if the feed has none."""
    times: Tensor
    """int64 seconds since 1970 on the artifact's clock."""
    last_close: Tensor
    """[windows, 1], float64. A price is `last_close + atr * close`."""
    atr: Tensor
    """[windows, 1], float64, in price units."""

    @classmethod
    def of(cls, bars: Tensor, times: Tensor, atr_period: int) -> "Window":
        # float32 cannot tell 1.10001 from 1.10002 well enough, so subtract first.
        last_close = bars[:, -1:, CLOSE]
        prices = (bars[:, :, PRICES] - last_close[:, :, None]).float()
        recent = prices[:, -atr_period - 1 :]
        atr = true_range(recent[:, :, HIGH], recent[:, :, LOW], recent[:, :, CLOSE]).mean(1, keepdim=True)
        open, high, low, close = (prices / atr.clamp(min=1e-12)[:, :, None]).unbind(2)
        volume = bars[:, :, VOLUME].float() + 1e-12
        return cls(
            open, high, low, close, volume / volume.mean(1, keepdim=True), times, last_close, atr.double()
        )


def true_range(high: Tensor, low: Tensor, close: Tensor) -> Tensor:
    """The true range of every bar except the first."""
    return torch.maximum(high[:, 1:], close[:, :-1]) - torch.minimum(low[:, 1:], close[:, :-1])
