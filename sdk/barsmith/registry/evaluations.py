"""The verdicts on record, and the returns behind each.

    verdicts/SHA256/HASH.json

A backtest's folder is named after the model's file, so the verdict holds for it as a version, as an export
and on another machine. A walk-forward has its own folder, since other models made its trades.
"""

import base64
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from barsmith.core.config import Config
from barsmith.core.errors import CorruptError
from barsmith.core.storage import home, read_file, sha256, write_atomically
from barsmith.core.stored import Stored
from barsmith.registry.deflated_sharpe import Evidence
from barsmith.registry.trials import Trial
from barsmith.registry.versions import Registry, Version

WALKFORWARD_KEY = "walkforward_id"
"""In a manifest's `training`: the walk-forward that made the version."""
FORMAT_1_ID = "format 1: "
COSTS = ("spread", "commission", "swap", "slippage")


class Returns(Config):
    """The return of each unseen bar, at costs no lower than the symbol's and the training's."""

    start: int
    end: int
    """UTC seconds."""
    bars: int = Field(ge=1, le=10**8)
    bets: int
    no_skill: float
    """The random traders' mean Sharpe ratio per bar."""
    packed: str

    @classmethod
    def of(cls, times: NDArray[np.int64], values: NDArray[np.float64], **facts: Any) -> Self:
        content = np.diff(times, prepend=0).astype("<i8").tobytes() + values.astype("<f4").tobytes()
        return cls(bars=len(times), packed=base64.b64encode(zlib.compress(content, 1)).decode(), **facts)

    def unpacked(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Each bar's opening time in UTC, and its return."""
        try:
            content = zlib.decompressobj().decompress(base64.b64decode(self.packed), 12 * self.bars)
            values = np.frombuffer(content, "<f4", self.bars, offset=8 * self.bars)
        except (ValueError, zlib.error):
            raise CorruptError("A verdict on record is damaged: its returns cannot be read.") from None
        return np.frombuffer(content, "<i8", self.bars).cumsum(), values.astype(np.float64)


class EvaluationRecord(Stored):
    format: int = 2
    verdict: str
    reason: str
    method: str
    """backtest, walkforward or tune."""
    time: datetime
    """When this result was first seen."""
    conditions: str
    """A hash of the bars, the terms and the returns. Only the very same result replaces an evaluation."""
    span: str
    """The days of the first bar and the last, on their file's clock."""
    lowered_costs: tuple[str, ...]
    """Those under the symbol's or the training's. The verdict is at these costs, and `returns` are not."""
    trial: Trial
    trials: int
    out_of_sample: bool
    evidence: Evidence
    returns: Returns | None = None
    """None if no bar was unseen, and in format 1, which kept only `evidence`."""
    trained_costs: dict[str, float] | None = None
    """Those of the version that was scored; another version can have the same file. None in format 1."""
    doubted: bool = False
    variant: str = ""
    """A hash of the account and the guards; empty for the defaults."""
    deals: str = ""
    """A hash of the deals."""
    walkforward: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        if stored.get("format") != 1:
            return stored
        trial = Trial.model_validate(stored.get("trial"))
        name = f"{FORMAT_1_ID}{trial.strategy} {trial.symbol} {next(iter(trial.prices.values()), '')}"
        return stored | {"format": 2, "walkforward": name if stored.get("method") == "walkforward" else None}

    @property
    def from_format_1(self) -> bool:
        return self.trained_costs is None

    def summary(self) -> dict[str, Any]:
        fields = {"verdict", "reason", "method", "trials", "out_of_sample", "lowered_costs"}
        return self.model_dump(mode="json", include=fields) | {"period": self.span}

    def path(self, file_hash: str) -> Path:
        own_folder = self.walkforward and not self.from_format_1
        name = sha256(f"{self.method} {self.conditions}".encode())[:16]
        return _folder(sha256(str(self.walkforward).encode()) if own_folder else file_hash) / f"{name}.json"

    def record(self, file_hash: str) -> None:
        path = self.path(file_hash)
        first_seen = _read(path).time if path.exists() else self.time
        write_atomically(path, self.model_copy(update={"time": first_seen}).model_dump_json())


def stated_costs(terms: Mapping[str, Any]) -> dict[str, float]:
    """The costs that were given among a manifest's terms. A swap is a charge whatever its sign."""
    return {name: abs(terms[name]) for name in COSTS if terms.get(name) is not None}


def evaluations_of(version: Version) -> list[EvaluationRecord]:
    """Of the version's file, and of the walk-forward that made it. Out of sample first, then the longest."""
    of_file = evaluations_in(version.file_hash)
    found = [evaluation for evaluation in of_file if not evaluation.walkforward]
    if walkforward := walkforward_of(version):
        found += evaluations_in(sha256(walkforward.encode()))
    if walkforward and walkforward.startswith(
        FORMAT_1_ID
    ):  # format 1 stored each under its final model's file
        hashes = {each.file_hash for each in _readable(Registry().versions(version.name))}
        earlier = (each for file_hash in hashes for each in evaluations_in(file_hash))
        found += {each.conditions: each for each in earlier if each.walkforward == walkforward}.values()
    return sorted(found, key=lambda f: (f.out_of_sample, f.trial.end - f.trial.start, f.time), reverse=True)


def evaluations_in(folder: str) -> list[EvaluationRecord]:
    return [_read(path) for path in _folder(folder).glob("*.json")]


def walkforward_of(version: Version) -> str | None:
    """The name of the walk-forward that made this version. Retraining keeps it."""
    if name := version.manifest.provenance.training.get(WALKFORWARD_KEY):
        return str(name)
    # Format 1 did not say. It wrote a walk-forward's verdict just after its version.
    created = version.manifest.created
    later = [each for each in evaluations_in(version.file_hash) if each.walkforward and each.time >= created]
    if not later:
        return None
    first = min(later, key=lambda evaluation: evaluation.time)
    twins = versions_with(version.file_hash)
    return None if any(created < twin.manifest.created <= first.time for twin in twins) else first.walkforward


def versions_with(file_hash: str) -> list[Version]:
    registry = Registry()
    versions = (version for name in registry.names() for version in registry.versions(name))
    return [version for version in _readable(versions) if version.file_hash == file_hash]


def adopt(file_hash: str, packed: Iterable[EvaluationRecord]) -> None:
    """Add the evaluations of a packed version, without replacing any that are already here."""
    for evaluation in packed:
        if not evaluation.path(file_hash).exists():
            evaluation.record(file_hash)


def _readable(versions: Iterable[Version]) -> Iterator[Version]:
    for version in versions:
        with suppress(CorruptError):
            if version.file_hash:
                yield version


def _read(path: Path) -> EvaluationRecord:
    return EvaluationRecord.read(read_file(path), f"The verdict {path}")


def _folder(name: str) -> Path:
    return home() / "verdicts" / name
