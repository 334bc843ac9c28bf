"""What a run produces beside its policy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from barsmith.runtime.card import Period


@dataclass
class Results:
    seen: list[Period] = field(default_factory=list)
    """All bars that went into the policy."""
    weights: dict[str, Mapping[str, Tensor]] = field(default_factory=dict)
    """By stage or part, for `--init`."""
    report: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Figures for the manifest, by stage or part."""
    notes: list[str] = field(default_factory=list)
    untrained: set[str] = field(default_factory=set)
    """The stages that ended before all their networks were updated. Their weights are never exported."""
    steps: int = 0
    """Of all stages together."""
    exported: bool = False

    def add_seen(self, periods: Iterable[Period]) -> None:
        self.seen = list(dict.fromkeys([*self.seen, *periods]))
