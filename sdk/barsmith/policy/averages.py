"""Moving averages as fixed weights over a window: one matrix product, and no loop in the ONNX file."""

import torch
from torch import Tensor, nn


def simple_weights(length: int, period: int) -> Tensor:
    """[length, length]: column j averages the `period` values that end at j."""
    age = torch.arange(length) - torch.arange(length)[:, None]
    inside = ((age >= 0) & (age < period)).double()
    return inside / inside.sum(0)


def exponential_weights(length: int, rate: float) -> Tensor:
    """[length, length]: column j is `rate * x[j] + (1 - rate) * previous`, started at the first value."""
    age = torch.arange(length) - torch.arange(length)[:, None]
    weights = rate * (1 - rate) ** age.clamp(min=0).double() * (age >= 0)
    weights[0] /= rate
    return weights


class Average(nn.Module):
    """Takes [windows, length] and gives the average at each of the last `rows` bars."""

    weights: Tensor

    def __init__(self, weights: Tensor, rows: int) -> None:
        super().__init__()
        kept = weights[:, -rows:]
        # Denormal numbers would slow every product down.
        self.register_buffer(
            "weights", kept.where(kept.abs() > 1e-20, 0).float().contiguous(), persistent=False
        )

    @classmethod
    def simple(cls, period: int, length: int, rows: int) -> "Average":
        return cls(simple_weights(length, period), rows)

    @classmethod
    def exponential(cls, period: int, length: int, rows: int) -> "Average":
        return cls(exponential_weights(length, 2 / (period + 1)), rows)

    def forward(self, series: Tensor) -> Tensor:
        return series @ self.weights
