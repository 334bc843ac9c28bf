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

    def evidence(self, forecasts: Sequence[Tensor], explained: Sequence[Tensor] = ()) -> Tensor:
        """Of each fold's [held-out rows, candidates], joined: the t-statistic of following them at no cost.

        With `explained`, each fold's [rows], it counts only what they add to that forecast.
        """
        rest = [self.moves - each for each in explained] or [self.moves] * len(forecasts)
        moves = torch.cat([each[rows] for each, rows in zip(rest, self.held_out, strict=True)])
        gains = torch.cat(list(forecasts)) * (moves - moves.mean())[:, None]
        return gains.sum(0) / gains.square().sum(0).sqrt().clamp(min=1e-30)

    def evidence_of(self, table: Tensor) -> float:
        """The same, for one forecast as [folds, rows]."""
        return float(
            self.evidence([each[rows, None] for each, rows in zip(table, self.held_out, strict=True)])
        )
