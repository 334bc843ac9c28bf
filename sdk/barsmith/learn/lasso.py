"""A sparse linear forecast for each fold. It is solved exactly, since noisy gradients hide a weak edge."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

MOST_INPUTS = 256
TAIL = 1.5  # standard deviations
STEPS = 200
# An input's penalty is higher if it is old, if it is a tail, and if it changes fast and so costs more to trade.
AGE_COST, TAIL_COST, SPEED_COST = 0.3, 1.1, 0.5
ROWS_AT_ONCE = 65_536


def terms(state: Tensor) -> Tensor:
    """The newest inputs, and the part of each that lies in its tails, which shows a rare event."""
    inputs = state[..., -MOST_INPUTS:]
    return torch.cat([inputs, inputs - inputs.clamp(-TAIL, TAIL)], dim=-1)


class LinearForecast(nn.Linear):
    def __init__(self, width: int) -> None:
        super().__init__(2 * min(width, MOST_INPUTS), 1)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(terms(input))


def lasso_path(
    state: Tensor, target: Tensor, ages: Tensor, strengths: Sequence[float]
) -> tuple[Tensor, Tensor]:
    """The weights, [terms, strengths], and the biases that give each forecast a mean of zero.

    `state` and `target` hold one fold's training rows, in order. A term enters at about the t-statistic that
    its strength gives. The weights are then scaled up by what the penalty took from them.
    """
    count, target = len(state), target - target.mean()
    sums, gram, moment, changes = torch.zeros(4, 1, dtype=torch.float64)
    for rows, wanted in zip(state.split(ROWS_AT_ONCE), target.split(ROWS_AT_ONCE), strict=True):
        x = terms(rows)
        sums, gram, moment = sums + x.sum(0), gram + x.T @ x, moment + wanted @ x
        changes = changes + x.diff(dim=0).square().sum(0)
    mean = sums / count
    covariance = gram / count - mean.outer(mean)
    deviation = covariance.diag().clamp(min=0.05**2).sqrt()  # a term that is nearly never set stays small
    gram, moment = covariance / deviation.outer(deviation), (moment / count / deviation)[:, None]

    speed = (changes / count / 2).sqrt() / deviation  # 1 for white noise
    by_age = 1 + AGE_COST * ages[-MOST_INPUTS:].log1p()
    costs = torch.cat([by_age, TAIL_COST * by_age]) * (1 + SPEED_COST * (speed - 0.6))
    weights = _solve(gram, moment, costs.outer(costs.new_tensor(strengths)) * target.std() / count**0.5)
    weights *= (weights * moment).sum(0) / (weights * (gram @ weights)).sum(0).clamp(min=1e-30)
    weights /= deviation[:, None]
    return weights.float(), (-mean @ weights).float()


def _solve(gram: Tensor, moment: Tensor, penalties: Tensor) -> Tensor:
    """FISTA (Beck and Teboulle, 2009)."""
    rate = 1 / float(torch.linalg.eigvalsh(gram)[-1].clamp(min=1))
    weights = ahead = torch.zeros_like(penalties)
    for step in range(STEPS):
        moved = ahead - rate * (gram @ ahead - moment)
        before, weights = weights, moved - moved.clamp(-rate * penalties, rate * penalties)
        ahead = weights + step / (step + 3) * (weights - before)
    return weights
