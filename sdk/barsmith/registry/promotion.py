"""The promotion gate. It reads every test of a version, so a new test cannot hide an earlier loss."""

from collections.abc import Sequence
from typing import Any

from barsmith.core.errors import InputError
from barsmith.core.formatting import percent
from barsmith.registry.deflated_sharpe import CONFIDENCE, FEWEST_BETS
from barsmith.registry.evaluations import EvaluationRecord, evaluations_of, stated_costs
from barsmith.registry.evidence import JoinedRecord
from barsmith.registry.versions import Version

LATER_LOOKS = 0.01
"""How much all the tests after the first may add, together, to the chance of a false promotion."""


def check_promotion(version: Version, force: bool = False) -> dict[str, Any]:
    """What to record with a promotion, or an error if the version has not earned one."""
    if (reason := objection(version)) and not force:
        raise InputError(f"{version} is not promoted, because {reason}; --force promotes it all the same.")
    found = evaluations_of(version)
    deciding = next(iter(found if reason else _edges(found)), None)
    return {
        "forced": bool(reason),
        "objection": reason,
        "verdict": deciding.verdict if deciding else None,
        "lowered_costs": list(deciding.lowered_costs) if deciding else [],
    }


def caution(version: Version | None) -> str | None:
    """A warning for the ways to trade that need no promotion."""
    reason = version and objection(version)
    return f"Caution: {version} has not passed an out-of-sample test: {reason}." if reason else None


def objection(version: Version) -> str | None:
    """Why this version may not be promoted, or None."""
    found = evaluations_of(version)
    if not (unseen := [evaluation for evaluation in found if evaluation.out_of_sample]):
        return "it has no out-of-sample edge on record (run `barsmith backtest` on bars after its training)"
    if not _edges(found):
        longest = next(evaluation for evaluation in unseen if evaluation.verdict != "edge")
        return f"its longest out-of-sample test, {longest.span}, gave {longest.verdict}, not edge"
    joined = JoinedRecord.of(found, stated_costs(version.manifest.provenance.terms))
    if joined is None:
        return "it does not trade at the costs of its symbol and its training"
    weakness = _weakness(joined)
    if weakness and joined.unreliable.any():
        weakness += (
            "; some bars were tested only on doubted data or at lower costs than these, so their profit "
            "does not count: test those bars again"
        )
    return weakness


def needed_at(look: int) -> float:
    """The confidence needed at the nth test that adds bars. At a fixed level, luck would pass in the end."""
    return CONFIDENCE if look == 1 else 1 - LATER_LOOKS / (look * (look - 1))


def _edges(found: Sequence[EvaluationRecord]) -> list[EvaluationRecord]:
    """The `edge` verdicts, except those whose bars are part of a longer test with another verdict."""
    against = [
        each.trial
        for each in found
        if each.out_of_sample and each.verdict != "edge" and each.evidence.moments.sharpe and not each.doubted
    ]
    return [
        each
        for each in found
        if each.verdict == "edge" and not any(trial.extends(each.trial) for trial in against)
    ]


def _weakness(joined: JoinedRecord) -> str | None:
    record = (
        f"all {joined.bars:,} unseen bars that it has traded (each counts at the highest costs tested, and "
        "at least at its symbol's and its training's)"
    )
    if joined.profit <= 0:
        return f"it {f'lost {-joined.profit:.1%}' if joined.profit else 'made no profit'} over {record}"
    trials, looks = _trials(joined), joined.looks(FEWEST_BETS)
    if (confidence := joined.evidence().confidence(trials)) < CONFIDENCE:
        among = f"{trials} trials have by now been scored on its bars, and " if trials > 1 else ""
        return (
            f"{among}the confidence in its edge is {percent(confidence)}, not {CONFIDENCE:.0%}, over {record}"
        )
    if all(joined.evidence(known).confidence(trials) < needed_at(n) for n, known in enumerate(looks, 1)):
        return (
            f"it has been tested {len(looks)} times on a growing set of bars without passing, so it now "
            f"needs a confidence of {100 * needed_at(len(looks)):.6g}%, and has {percent(confidence)}"
        )
    return None


def _trials(joined: JoinedRecord) -> int:
    """The version's own tests count once for each account and set of guards, whatever their ranges."""
    own = sorted(joined.evaluations, key=lambda evaluation: evaluation.trial.end - evaluation.trial.start)
    spans = joined.spans
    whole = own[-1].trial.model_copy(
        update={
            "start": int(spans.min()),
            "end": int(spans.max()),
            "prices": {week: price for each in own for week, price in each.trial.prices.items()},
        }
    )
    return whole.count(spans, {each.trial.strategy: each.variant for each in own})
