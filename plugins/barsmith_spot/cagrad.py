"""The reward in parts, each with a value of its own, and CAGrad (Liu and others, 2021) between them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from barsmith.learn import Batch
from barsmith.policy import Sizing
from barsmith.policy.columns import PROFITS
from barsmith_td3.networks import Critics

PARTS = 2
ITERATIONS = 15


def split_reward(batch: Batch) -> Batch:
    """The reward as [batch, 2]: what was realised, and the change of floating profit."""
    floating = (batch.next_account - batch.account)[:, PROFITS].sum(1, keepdim=True)
    return batch._replace(reward=torch.cat([batch.reward - floating, floating], dim=1))


def cagrad(gradients: Tensor, c: float) -> Tensor:
    """From two gradients, the direction within `c` of their mean that most improves the worse objective."""
    mean, gap = gradients.mean(0), gradients[0] - gradients[1]
    radius = c * mean.norm()
    # The dual problem is convex in the first gradient's weight, so halving its range finds it.
    weight = torch.zeros_like(radius) + 0.5
    for halving in range(2, ITERATIONS + 2):
        mixed = gradients[1] + weight * gap
        direction = mean + radius * mixed / mixed.norm().clamp(min=1e-12)
        weight = weight - (gap * direction).sum().sign() / 2**halving
    return direction / (1 + c * c)


class SplitCritics(Critics):
    def __init__(self, width: int, hidden: Sequence[int], sizing: Sizing, c: float) -> None:
        super().__init__(width, hidden, sizing, PARTS)
        self.c = c

    def first(self, market: Tensor, account: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The sum of the parts' values, with CAGrad's direction as its gradient in the action."""
        parts, fixed = super().first, action.detach()
        values, pull_back, *_ = torch.func.vjp(lambda tried: parts(market, account, tried)[0], fixed)
        picks = torch.eye(PARTS, device=action.device)
        gradients = torch.stack([pull_back(pick.expand_as(values))[0].flatten() for pick in picks])
        direction = PARTS * cagrad(gradients.detach(), self.c).view_as(action)
        value = values.detach().sum(2, keepdim=True) + ((action - fixed) * direction).sum(1, keepdim=True)
        return value, self.sizing.exposure(action)
