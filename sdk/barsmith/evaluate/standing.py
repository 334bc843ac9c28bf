"""The verdicts on record for a model's file, and the gate that reads them.

    verdicts/SHA256_OF_THE_FILE/HASH.json

They follow the file, so they hold for it as a version, as an export and on the machine it is packed for.
"""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from barsmith.artifact.registry import MODEL_FILE, Version
from barsmith.errors import InputError
from barsmith.evaluate.luck import CONFIDENCE, Evidence, percent
from barsmith.evaluate.stored import Stored
from barsmith.evaluate.trials import Trial
from barsmith.storage import home, sha256, write_atomically


class Finding(Stored):
    verdict: str
    reason: str
    method: str
    """backtest, walkforward or tune."""
    time: datetime
    conditions: str
    """A hash of the bars and the terms. A later finding under the same conditions replaces this one."""
    span: str
    """The days of the first bar and the last, on their file's clock."""
    lowered_costs: tuple[str, ...]
    """Those under the defaults, or under the training's."""
    trial: Trial
    trials: int
    out_of_sample: bool
    evidence: Evidence

    def summary(self) -> dict[str, Any]:
        fields = {"verdict", "reason", "method", "trials", "out_of_sample", "lowered_costs"}
        return self.model_dump(mode="json", include=fields) | {"period": self.span}

    def path(self, file_hash: str) -> Path:
        name = sha256(f"{self.method} {self.conditions}".encode())[:16]
        return _folder(file_hash) / f"{name}.json"

    def record(self, file_hash: str) -> None:
        write_atomically(self.path(file_hash), self.model_dump_json())


def findings(version: Version) -> list[Finding]:
    """The weightiest first: out of sample, then on the longest period, an edge, at default costs, latest."""
    paths = _folder(version.manifest.files[MODEL_FILE]).glob("*.json")
    found = [Finding.read(path.read_bytes(), f"The verdict {path}") for path in paths]
    return sorted(found, key=_weight, reverse=True)


def adopt(file_hash: str, packed: Iterable[Finding]) -> None:
    """Take in the findings that came with a packed version. This machine's own are kept."""
    for finding in packed:
        if not finding.path(file_hash).exists():
            finding.record(file_hash)


def clearance(version: Version, force: bool = False) -> dict[str, Any]:
    """What to record with a promotion, or an error if the version has not earned one."""
    finding = next(iter(findings(version)), None)
    objection = _objection(finding)
    if objection and not force:
        raise InputError(f"{version} is not promoted, because {objection}; --force promotes it all the same.")
    return {
        "forced": bool(objection),
        "objection": objection,
        "verdict": finding.verdict if finding else None,
        "lowered_costs": list(finding.lowered_costs) if finding else [],
    }


def caution(version: Version | None) -> str | None:
    """For the ways to trade that need no promotion."""
    objection = version and clearance(version, force=True)["objection"]
    return f"Caution: {version} has not earned real money, because {objection}." if objection else None


def _objection(finding: Finding | None) -> str | None:
    if finding is None or not finding.out_of_sample:
        return "it has no out-of-sample edge on record (run `barsmith backtest` on bars after its training)"
    if finding.verdict != "edge":
        return f"its longest out-of-sample test, {finding.span}, gave {finding.verdict}, not edge"
    # The best of many is no better for having been scored first.
    trials = max(finding.trials, finding.trial.count())
    if (confidence := finding.evidence.confidence(trials)) < CONFIDENCE:
        return (
            f"{trials} trials have by now been scored on {finding.span}, which leaves "
            f"{percent(confidence)} confidence in its edge where {CONFIDENCE:.0%} is needed"
        )
    return None


def _weight(finding: Finding) -> tuple[Any, ...]:
    length = finding.trial.end - finding.trial.start
    return finding.out_of_sample, length, finding.verdict == "edge", not finding.lowered_costs, finding.time


def _folder(file_hash: str) -> Path:
    return home() / "verdicts" / file_hash
