"""The promotion gate. It reads a version's whole record, to which scoring again can only add."""

from collections.abc import Sequence
from typing import Any

from barsmith.core.errors import InputError
from barsmith.core.formatting import percent
from barsmith.registry.deflated_sharpe import CONFIDENCE, FEWEST_BETS
from barsmith.registry.evaluations import EvaluationRecord, findings, stated_costs
from barsmith.registry.evidence import Joined
from barsmith.registry.versions import Version

LATER_LOOKS = 0.01
"""The chance of a false edge that all the looks at a record after the first may add, together."""


def clearance(version: Version, force: bool = False) -> dict[str, Any]:
    """What to record with a promotion, or an error if the version has not earned one."""
    found = findings(version)
    reason = objection(version, found)
    if reason and not force:
        raise InputError(f"{version} is not promoted, because {reason}; --force promotes it all the same.")
    deciding = next(iter(found if reason else _edges(found)), None)
    return {
        "forced": bool(reason),
        "objection": reason,
        "verdict": deciding.verdict if deciding else None,
        "lowered_costs": list(deciding.lowered_costs) if deciding else [],
    }


def caution(version: Version | None) -> str | None:
    """For the ways to trade that need no promotion."""
    reason = version and objection(version, findings(version))
    return f"Caution: {version} has not earned real money, because {reason}." if reason else None


def objection(version: Version, found: Sequence[EvaluationRecord]) -> str | None:
    """Why this version, whose findings these are, may not be promoted."""
    if not (unseen := [finding for finding in found if finding.out_of_sample]):
        return "it has no out-of-sample edge on record (run `barsmith backtest` on bars after its training)"
    if not _edges(found):
        longest = next(finding for finding in unseen if finding.verdict != "edge")
        return f"its longest out-of-sample test, {longest.span}, gave {longest.verdict}, not edge"
    joined = Joined.of(found, stated_costs(version.manifest.provenance.terms))
    if joined is None:
        return "it does not trade at the costs of its symbol and its training"
    weakness = _weakness(joined)
    if weakness and joined.unreliable.any():
        weakness += (
            " (a profit does not count where it was scored only on doubted bars or at lower costs than "
            "the symbol's or the training's: test those bars again)"
        )
    return weakness


def needed_at(look: int) -> float:
    """A record that is tested again each time it grows would sooner or later pass by luck."""
    return CONFIDENCE if look == 1 else 1 - LATER_LOOKS / (look * (look - 1))


def _edges(found: Sequence[EvaluationRecord]) -> list[EvaluationRecord]:
    """The `edge` verdicts, less those whose bars were part of a longer test that gave another."""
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


def _weakness(joined: Joined) -> str | None:
    record = (
        f"all {joined.bars:,} unseen bars that it has traded, each at the highest costs that it was scored "
        "under and at no less than its symbol's and its training's"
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


def _trials(joined: Joined) -> int:
    """The version's own tests count once for each account and set of guards, whatever their ranges."""
    own = sorted(joined.findings, key=lambda finding: finding.trial.end - finding.trial.start)
    spans = joined.spans
    whole = own[-1].trial.model_copy(
        update={
            "start": int(spans.min()),
            "end": int(spans.max()),
            "prices": {week: price for each in own for week, price in each.trial.prices.items()},
        }
    )
    return whole.count(spans, {each.trial.strategy: each.variant for each in own})
