"""A sparse linear forecast for each fold. It is solved exactly, since noisy gradients hide a weak edge."""

from collections.abc import Mapping, Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from barsmith.core.errors import InputError
from barsmith.learn.targets import Targets
from barsmith.learn.validation import NEAR_THE_BEST

STRENGTHS = (1.0, 1.5, 2.0, 2.5, 3.0)
NO_CHANGE = 1e6  # a strength that keeps the forecast at its start
MOST_INPUTS = 256
TAIL = 1.5  # standard deviations
STEPS = 200
# A penalty is higher for an old input, for a tail, and for an input that changes fast and so costs more.
AGE_COST, TAIL_COST, SPEED_COST = 0.3, 1.1, 0.5
ROWS_AT_ONCE = 65_536


def terms(state: Tensor) -> Tensor:
    """The newest inputs, and the part of each that lies in its tails, which shows a rare event."""
    inputs = state[..., -MOST_INPUTS:]
    return torch.cat([inputs, inputs - inputs.clamp(-TAIL, TAIL)], dim=-1)


class LinearForecast(nn.Linear):
    def __init__(self, width: int) -> None:
        super().__init__(2 * min(width, MOST_INPUTS), 1)

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(terms(input))


@torch.no_grad()
def fit_linear(
    states: Tensor, targets: Targets, ages: Tensor, start: Sequence[LinearForecast] = ()
) -> tuple[list[LinearForecast], float]:
    """Each fold's lasso, and their evidence. With `start`, the lasso corrects those forecasts.

    The strength is the highest one that is not clearly behind the best on the joined held-out rows.
    """
    fits, held_out = [], []
    for fold, state in enumerate(states.cpu().expand(len(targets.training), -1, -1)):
        linear = deepcopy(start[fold]) if start else LinearForecast(state.shape[1])
        rows = targets.training[fold]
        rest = targets.moves[rows] - linear(state[rows])[:, 0] if start else targets.moves[rows]
        weights, biases = lasso_path(state[rows], rest, ages, (*STRENGTHS, NO_CHANGE))
        linear.weight.data, linear.bias.data = linear.weight + weights.T, linear.bias + biases
        fits.append(linear)
        held_out.append(linear(state[targets.held_out[fold]]))
    scores = targets.evidence(held_out)
    in_use = torch.stack([linear.weight.any(1) for linear in fits]).any(0)
    near = in_use & (scores >= scores.where(in_use, -torch.inf).max() - NEAR_THE_BEST)
    chosen = int(near.nonzero().max()) if near.any() else 0
    for linear in fits:
        linear.weight.data, linear.bias.data = linear.weight[[chosen]], linear.bias[[chosen]]
    return fits, float(scores[chosen])


def load_linear(stored: Mapping[str, Tensor], width: int, folds: int, source: str) -> list[LinearForecast]:
    fits = [LinearForecast(width) for _ in range(folds)]
    if stored["weight"].shape != (folds, *fits[0].weight.shape):
        raise InputError(f"The forecast of {source} has other inputs or another number of validation_folds.")
    for fold, linear in enumerate(fits):
        linear.load_state_dict({name: stored[name][fold] for name in ("weight", "bias")})
    return fits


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
