"""Blocked, purged folds. Each leaves out one block of the range, so every bar both trains and validates."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor

MOST_PURGED = 0.05  # of the shortest block, on each side of a block


@dataclass(frozen=True)
class Folds:
    rows: int
    blocks: tuple[range, ...]
    """The rows that each fold leaves out. The last block is the validation rows."""
    purged: int
    """Rows beside a block that its fold leaves out too, since their windows or results reach into it."""

    @classmethod
    def of(cls, rows: int, training_rows: int, count: int, window: int) -> Self:
        edges = [training_rows * k // (count - 1) for k in range(count - 1)]
        blocks = tuple(range(*pair) for pair in pairwise([*edges, training_rows, rows]))
        return cls(rows, blocks, min(window, int(MOST_PURGED * min(map(len, blocks)))))

    def __len__(self) -> int:
        return len(self.blocks)

    @cached_property
    def held_out(self) -> Tensor:
        """[folds, rows]: whether a row is in the fold's block."""
        return self._near_blocks(0)

    @cached_property
    def training(self) -> Tensor:
        """[folds, rows]: whether the fold may train on a row."""
        return ~self._near_blocks(self.purged)

    def only_last(self) -> Self:
        return replace(self, blocks=self.blocks[-1:])

    def _near_blocks(self, margin: int) -> Tensor:
        rows = torch.arange(self.rows)
        return torch.stack(
            [(rows >= each.start - margin) & (rows < each.stop + margin) for each in self.blocks]
        )
