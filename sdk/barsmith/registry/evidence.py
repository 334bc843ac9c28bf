"""All the unseen bars that a version has been scored on, joined, each with its worst result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from barsmith.core.arrays import Array
from barsmith.registry.deflated_sharpe import Evidence, Moments
from barsmith.registry.evaluations import EvaluationRecord

BARS, SUM, SQUARES, CUBES, FOURTHS, GROWTH, NO_SKILL = range(7)
"""What is summed over a stretch's returns. `GROWTH` is their logarithms, `NO_SKILL` the ratio to beat."""
USUAL_DEVIATION = 1e-3  # of a bar's return, where no evaluation has kept any


@dataclass(frozen=True)
class JoinedRecord:
    """Time is cut into *stretches* at the start and the end of each test."""

    evaluations: Sequence[EvaluationRecord]
    """Those that traded on unseen bars, oldest first."""
    edges: NDArray[np.int64]
    traded: NDArray[np.bool_]
    """[evaluation, stretch]"""
    sums: Array
    """[stretch, sum], from the evaluation that did worst there."""
    unreliable: NDArray[np.bool_]
    """[stretch]: scored only on doubted bars or at too low a cost, so only a loss counts."""

    @classmethod
    def of(
        cls, evaluations: Sequence[EvaluationRecord], trained_costs: Mapping[str, float]
    ) -> "JoinedRecord | None":
        kept = sorted(filter(_has_traded, evaluations), key=lambda evaluation: evaluation.time)
        if not kept:
            return None
        spans = np.array([_span(evaluation) for evaluation in kept])
        edges = np.unique(spans)
        sums = _sums(kept, edges)
        traded = sums[..., SQUARES] > 0
        doubted = np.array([evaluation.doubted for evaluation in kept])[:, None]
        cheap = np.array([_is_cheap(evaluation, trained_costs) for evaluation in kept])[:, None]
        covers = (spans[:, :1] <= edges[:-1]) & (edges[1:] <= spans[:, 1:])
        reliable = (covers & ~doubted & ~cheap).any(axis=0)
        # A result on doubted bars is dropped once the same bars have been tested on trusted data.
        counts = traded & ~(doubted & reliable)
        worst = np.where(counts, sums[..., GROWTH], np.inf).argmin(axis=0)
        chosen = sums[worst, np.arange(len(worst))] * counts.any(axis=0)[:, None]
        unreliable = ~reliable & counts.any(axis=0)
        for column in (SUM, GROWTH):
            chosen[unreliable, column] = chosen[unreliable, column].clip(max=0)
        return cls(kept, edges, traded, chosen, unreliable)

    @property
    def bars(self) -> int:
        return round(self.sums[:, BARS].sum())

    @property
    def profit(self) -> float:
        """As a share of the deposit."""
        return float(np.expm1(self.sums[:, GROWTH].sum().clip(max=700)))

    @property
    def spans(self) -> NDArray[np.int64]:
        """[stretch, 2]: the start and end of each that counts."""
        return np.column_stack([self.edges[:-1], self.edges[1:]])[self.sums[:, BARS] > 0]

    def evidence(self, stretches: Any = slice(None)) -> Evidence:
        total = self.sums[stretches].sum(axis=0)
        bars = max(total[BARS], 1)
        moments = Moments.of_means(round(bars), *total[SUM : FOURTHS + 1] / bars)
        return Evidence(moments=moments, no_skill=max(0.0, total[NO_SKILL] / bars))

    def looks(self, fewest_bets: int) -> list[NDArray[np.bool_]]:
        """The stretches known after each test that added bars, once there were enough bets to judge."""
        looks, known, bets = [], np.zeros(len(self.sums), bool), 0
        for evaluation, traded in zip(self.evaluations, self.traded, strict=True):
            if (traded & ~known).any():
                known = known | traded
                bets += evaluation.returns.bets if evaluation.returns else fewest_bets
                looks += [known] if bets >= fewest_bets else []
        return looks or [known]


def _has_traded(evaluation: EvaluationRecord) -> bool:
    if evaluation.from_format_1:
        return evaluation.out_of_sample and evaluation.evidence.moments.sharpe != 0
    return evaluation.returns is not None


def _span(evaluation: EvaluationRecord) -> tuple[int, int]:
    scored = evaluation.returns or evaluation.trial
    return scored.start, scored.end


def _is_cheap(evaluation: EvaluationRecord, trained_costs: Mapping[str, float]) -> bool:
    if evaluation.trained_costs is None:
        return bool(evaluation.lowered_costs)
    return any(cost > evaluation.trained_costs.get(name, 0) for name, cost in trained_costs.items())


def _sums(evaluations: Sequence[EvaluationRecord], edges: NDArray[np.int64]) -> Array:
    """[evaluation, stretch, sum]"""
    sums = np.zeros((len(evaluations), len(edges) - 1, NO_SKILL + 1))
    for row, evaluation in zip(sums, evaluations, strict=True):
        if evaluation.returns:
            times, values = evaluation.returns.unpacked()
            stretch, squares = edges.searchsorted(times, side="right") - 1, values * values
            growth = np.log1p(values.clip(min=1e-9 - 1))
            for column, terms in enumerate([None, values, squares, squares * values, squares**2, growth]):
                row[:, column] = np.bincount(stretch, terms, len(row))
            row[:, NO_SKILL] = evaluation.returns.no_skill * row[:, BARS]
    bars, squares = sums[..., BARS].sum(), sums[..., SQUARES].sum()
    deviation = np.sqrt(squares / bars) if squares else USUAL_DEVIATION
    for row, evaluation in zip(sums, evaluations, strict=True):
        if not evaluation.returns:  # format 1 kept only moments, so they are spread evenly over its time
            moments, (start, end) = evaluation.evidence.moments, _span(evaluation)
            means = moments.means(deviation)
            per_bar = [1, *means, means[0] - means[1] / 2, evaluation.evidence.no_skill]
            row[:] = np.outer(moments.bars * np.diff(edges.clip(start, end)) / (end - start), per_bar)
    return sums
