"""Skip-PAM: attention along the pyramid's links.

Each node gathers its few links, so no nodes-by-nodes matrix is made, and a layer computes only the nodes
that the layers after it read. The result equals that of masked attention over the whole pyramid.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from barsmith_msfformer.pyramid import Pyramid


def pick(nodes: Tensor, count: int, index: Tensor) -> Tensor:
    """`nodes[index]`, each flattened. Unlike indexing, its gradient is both quick and repeatable on a GPU."""
    return torch.embedding(nodes.reshape(count, -1), index)


class Layer(nn.Module):
    """From the nodes `given` to the first `queries` of them, each as [nodes, batch, width]."""

    links: Tensor
    padding: Tensor

    def __init__(self, pyramid: Pyramid, given: Sequence[int], queries: int, width: int, heads: int) -> None:
        super().__init__()
        place = {node: k for k, node in enumerate(given)}
        rows = [torch.tensor([place[other] for other in pyramid.links[node]]) for node in given[:queries]]
        links = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
        self.register_buffer("links", links.clamp(min=0), persistent=False)
        self.register_buffer("padding", torch.where(links < 0, -1e30, 0)[..., None, None], persistent=False)
        self.given, self.queries, self.slots = len(given), queries, links.shape[1]
        self.heads, self.size = heads, width // heads
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.merge = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, nodes: Tensor) -> Tensor:
        normed, per_head = self.norm(nodes), (-1, self.heads, self.size)
        query = self.query(normed[: self.queries]).reshape(self.queries, 1, *per_head)
        keys, values = (
            pick(project(normed), self.given, self.links).reshape(self.queries, self.slots, *per_head)
            for project in (self.key, self.value)
        )
        weights = ((query * keys).sum(4) * self.size**-0.5 + self.padding).softmax(1)
        attended = (weights[..., None] * values).sum(1).reshape(self.queries, -1, self.heads * self.size)
        nodes = nodes[: self.queries] + self.merge(attended)
        return nodes + self.feed_forward(nodes)


class SkipAttention(nn.Module):
    """From all nodes to those that are `read`, each as [nodes, batch, width]."""

    needed: Tensor

    def __init__(self, pyramid: Pyramid, read: Sequence[int], width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.layers, needed = nn.Sequential(), list(read)
        for _ in range(layers):
            queries, needed = len(needed), pyramid.around(needed)
            self.layers.insert(0, Layer(pyramid, needed, queries, width, heads))
        self.register_buffer("needed", torch.tensor(needed), persistent=False)
        self.count, self.shape = len(pyramid.links), (len(needed), -1, width)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.layers(pick(nodes, self.count, self.needed).reshape(self.shape))
