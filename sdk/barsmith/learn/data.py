"""Where a stage's batches come from, and how each member is kept to the rows of its fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.node import map_aggregate

from barsmith.core.errors import InputError
from barsmith.learn.folds import Folds
from barsmith.learn.population import Population


class Data:
    """Subclass it and define `sample`. To train on every fold, subclass `Samples` instead."""

    def sample(self, generator: torch.Generator) -> Any:
        """A batch, drawn on the device from tensors that are changed only in place."""
        raise NotImplementedError

    def refresh(self, population: Population[Any], step: int, rng: np.random.Generator) -> None:
        """Called before each round, to renew those tensors in place."""

    def state(self) -> dict[str, Tensor]:
        """The tensors that `refresh` changes. A checkpoint saves them and copies them back."""
        return {}


class Samples(Data):
    """Numbered samples that each come from known rows. Subclass it and define the first three methods."""

    batch_size: int

    def __len__(self) -> int:
        raise NotImplementedError

    def weights(self, folds: Folds) -> Tensor:
        """[folds, samples]: how often each fold draws each sample. It is 0 where the fold may not train."""
        raise NotImplementedError

    def batch(self, index: Tensor, fold: Tensor) -> Any:
        """These samples, each as its fold sees it."""
        raise NotImplementedError

    def sample(self, generator: torch.Generator) -> Any:
        index = torch.randint(len(self), (self.batch_size,), generator=generator, device=generator.device)
        return self.batch(index, torch.full_like(index, -1))


class Rows(Samples):
    """Batches of the same random rows from each table, for supervised learning."""

    def __init__(self, tables: Sequence[Tensor], count: int, batch_size: int) -> None:
        self.tables, self.count, self.batch_size = tables, count, batch_size

    def __len__(self) -> int:
        return self.count

    def weights(self, folds: Folds) -> Tensor:
        return folds.training[:, : self.count]

    def batch(self, index: Tensor, fold: Tensor) -> tuple[Tensor, ...]:
        return tuple(table.index_select(0, index) for table in self.tables)


class Sampler:
    """Draws a batch for each member, as [members, batch, ...]. With one fold, all members share one batch."""

    def __init__(self, data: Samples, folds: Folds, members: int, device: torch.device) -> None:
        """`members` counts those of one fold."""
        self.data, self.folds, self.stacked = data, folds, len(folds) > 1
        self.draws = data.batch_size * (members if self.stacked else 1)
        self.fold = torch.arange(len(folds), device=device).repeat_interleave(self.draws)
        self.cumulative = torch.ones(len(folds), len(data), dtype=torch.float64, device=device)

    def refresh(self) -> None:
        """Call it whenever the data has changed."""
        cumulative = (
            self.data.weights(self.folds).cpu().double().cumsum(1)
        )  # a GPU's sums vary from run to run
        if not cumulative[:, -1].all():
            raise InputError("A fold has nothing to train on: give more bars, or --set validation_folds=1.")
        self.cumulative.copy_(cumulative / cumulative[:, -1:])

    def __call__(self, generator: torch.Generator) -> Any:
        shape, like = (len(self.folds), self.draws), self.cumulative
        shares = torch.rand(shape, generator=generator, device=like.device, dtype=like.dtype)
        batch = self.data.batch(torch.searchsorted(like, shares, right=True).flatten(), self.fold)
        if not self.stacked:
            return batch
        return map_aggregate(batch, self._by_member)

    def _by_member(self, values: Any) -> Any:
        return values.unflatten(0, (-1, self.data.batch_size))
