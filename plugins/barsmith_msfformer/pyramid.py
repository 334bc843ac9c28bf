"""The pyramid: which node is linked to which, and the convolutions that make its levels (CSCM)."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn


class Pyramid:
    """Nodes are numbered level by level from the finest, each level oldest first.

    A parent's children are not adjacent but evenly spaced: under 24 parents, they are 24 nodes apart.
    """

    def __init__(self, finest: int, children: Sequence[int]) -> None:
        self.sizes = list(accumulate(children, lambda size, count: -(-size // count), initial=finest))
        starts = list(accumulate(self.sizes, initial=0))
        self.levels = [range(start, start + size) for start, size in zip(starts, self.sizes, strict=False)]
        self.links = [
            [other for other in (node - 1, node, node + 1) if other in level]
            for level in self.levels
            for node in level
        ]
        """For each node: itself, its neighbours, its parent and its children."""
        for below, above in zip(self.levels, self.levels[1:], strict=False):
            for age, child in enumerate(reversed(below)):
                parent = above[-1 - age % len(above)]
                self.links[child].append(parent)
                self.links[parent].append(child)

    def newest(self, count: int) -> list[int]:
        """The last `count` nodes of each level. With 1, they are the last bar's node and its ancestors."""
        return [node for level in self.levels for node in level[-count:]]

    def around(self, nodes: Sequence[int]) -> list[int]:
        """These nodes, followed by all others that they are linked to."""
        return list(dict.fromkeys([*nodes, *(other for node in nodes for other in self.links[node])]))


class CoarserScales(nn.Module):
    """From the finest level to all nodes, as [nodes, batch, width]."""

    def __init__(self, pyramid: Pyramid, children: Sequence[int], width: int) -> None:
        super().__init__()
        self.steps, self.width = list(zip(children, pyramid.sizes, pyramid.sizes[1:], strict=False)), width
        # A dilated convolution with one output per parent is a dense layer over its children.
        self.convolutions = nn.ModuleList(nn.Linear(count * width, width) for count in children)

    def forward(self, finest: Tensor) -> Tensor:
        levels = [finest]
        for convolution, (count, below, above) in zip(self.convolutions, self.steps, strict=True):
            level = levels[-1]
            if missing := count * above - below:  # pad with copies of the oldest node
                level = torch.cat([level[:1]] * missing + [level])
            siblings = level.reshape(count, above, -1, self.width).permute(1, 2, 0, 3)
            levels.append(nn.functional.elu(convolution(siblings.reshape(above, -1, count * self.width))))
        return torch.cat(levels)
