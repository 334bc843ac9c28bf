"""Small building blocks for actors, critics and encoders."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


def mlp(inputs: int, hidden: Sequence[int], outputs: int | None = None) -> nn.Sequential:
    """ReLU layers, then a linear one if `outputs` is given."""
    widths = [inputs, *hidden]
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers, *([] if outputs is None else [nn.Linear(widths[-1], outputs)]))


class TwinMlp(nn.Module):
    """Independent MLPs on one input, each layer a single batched product. Gives [copies, batch, outputs]."""

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, copies: int = 2) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise([inputs, *hidden, outputs]):
            bound = before**-0.5  # as nn.Linear starts
            self.weights.append(torch.empty(copies, before, after).uniform_(-bound, bound))
            self.biases.append(torch.empty(copies, 1, after).uniform_(-bound, bound))

    def forward(self, x: Tensor, first_only: bool = False) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if first_only:
                weight, bias = weight[:1], bias[:1]
            x = torch.baddbmm(bias, x.relu_() if depth else x.expand(len(weight), -1, -1), weight)
        return x
