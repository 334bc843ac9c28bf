"""What a forecast learns from, and how it is judged."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from barsmith.learn.folds import Folds

OUTLIER = 4.0  # standard deviations


@dataclass(frozen=True)
class Targets:
    """What a forecast learns from, on the CPU."""

    moves: Tensor
    """[rows]: from each decision to the next, in ATRs a bar. Outliers are clipped."""
    training: Tensor
    """[folds, rows]: the rows that each fold fits."""
    held_out: Tensor
    """[folds, rows]: the rows that judge it."""

    @classmethod
    def of(cls, moves: Tensor, decisions: Tensor, usable: Tensor, folds: Folds) -> "Targets":
        """Only `decisions` count, since nobody can trade in the rollover. Only `usable` rows are fitted."""
        most = OUTLIER * moves[folds.training[-1]].std()
        return cls(moves.clamp(-most, most), folds.training & decisions & usable, folds.held_out & decisions)

    def evidence(self, forecasts: Sequence[Tensor]) -> Tensor:
        """Of each fold's [held-out rows, candidates], joined: the t-statistic of their gain before costs."""
        return _t_statistic(torch.cat(list(forecasts)) * self._joined(self.moves.expand_as(self.held_out)))

    def improvement(self, corrections: Sequence[Tensor], table: Tensor) -> Tensor:
        """The same for corrections to a forecast, which is [folds, rows]. They must also lower its error.

        One that is mostly noise can point the right way and still do harm. If its size is right, the fall of
        the squared error has half the t-statistic, so that one is doubled.
        """
        added, error = torch.cat(list(corrections)), self._joined(self.moves - table)
        return _t_statistic(added * error).minimum(2 * _t_statistic(added * (2 * error - added)))

    def evidence_of(self, table: Tensor) -> float:
        """The same, for one forecast as [folds, rows]."""
        return float(
            self.evidence([each[rows, None] for each, rows in zip(table, self.held_out, strict=True)])
        )

    def _joined(self, table: Tensor) -> Tensor:
        held_out = table[self.held_out]
        return (held_out - held_out.mean())[:, None]


def _t_statistic(gains: Tensor) -> Tensor:
    return gains.sum(0) / gains.square().sum(0).sqrt().clamp(min=1e-30)
