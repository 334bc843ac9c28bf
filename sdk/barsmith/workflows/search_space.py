"""The settings that a search varies, and the values that each may take."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from barsmith.core.config import Config
from barsmith.core.errors import InputError

USUAL = {
    "history": "8:48:log",
    "sparsity_decay": "0.05:1.0:log",
    "critic_learning_rate": "0.001:0.01:log",
    "risk_aversion": "0.05:0.5:log",
}
"""Searched when the user names nothing, as far as the trainer has these settings."""


@dataclass(frozen=True)
class Choices:
    values: tuple[Any, ...]

    @property
    def extremes(self) -> Sequence[Any]:
        return self.values

    def draw(self, trial: Any, key: str) -> Any:
        return self.values[trial.suggest_categorical(key, range(len(self.values)))]


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool

    @property
    def extremes(self) -> Sequence[Any]:
        return self.low, self.high

    def draw(self, trial: Any, key: str) -> Any:
        if isinstance(self.low, int):
            return trial.suggest_int(key, self.low, self.high, log=self.log)
        drawn = trial.suggest_float(key, self.low, self.high, log=self.log)
        return min(max(float(f"{drawn:.4g}"), self.low), self.high)  # short enough to type again


def parse_space(space: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Choices | Range]:
    """Each value is `LOW:HIGH`, `LOW:HIGH:log`, or choices: a list, `A,B,C`, or `A/B/C` if each has commas.

    A range is of whole numbers if both its ends are, unless the setting's default is a fraction.
    """
    return {key: _dimension(key, values, defaults.get(key)) for key, values in space.items()}


def _dimension(key: str, values: Any, default: Any) -> Choices | Range:
    if isinstance(values, str) and ":" not in values:
        values = [value.strip() for value in re.split("/" if isinstance(default, list) else "[,/]", values)]
    if isinstance(values, list | tuple) and len(values) > 1:
        return Choices(tuple(values))
    ends = str(values).removesuffix(":log").split(":")
    log = str(values).endswith(":log")
    try:
        whole = not isinstance(default, float) and all(end.strip().lstrip("-").isdigit() for end in ends)
        low, high = map(int if whole else float, ends)
        usable = low < high and math.isfinite(high - low) and (low > 0 or not log)
    except (ValueError, OverflowError):
        usable = False
    if not usable:
        raise InputError(
            f"The search for '{key}' must be LOW:HIGH, LOW:HIGH:log with LOW above 0, or choices: A,B,C."
        )
    return Range(low, high, log)


class Search(Config):
    trials: int = Field(default=16, ge=2, le=10_000)
    """Settings to try."""
    holdout: float = Field(default=0.2, ge=0.05, le=0.5)
    """The share of the range, at its end, that the search never sees."""
