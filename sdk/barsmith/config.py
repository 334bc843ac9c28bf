"""Strict, frozen settings. Nothing here imports torch."""

import difflib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from barsmith.errors import InputError


class Config(BaseModel):
    """Base of every group of settings. A string under a field is its help text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate a user's values, or raise one sentence about the first that is wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                raise InputError(f"Unknown setting '{prefix}{key}'{suggest(key, cls.model_fields)}") from None
            if problem["type"] == "missing":
                raise InputError(f"The setting '{prefix}{key}' is missing.") from None
            reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
            subject = f"The setting '{prefix}{key}' cannot be {problem['input']!r}" if key else "Bad settings"
            raise InputError(f"{subject}: {reason[0].lower()}{reason[1:]}.") from None


def suggest(word: str, known: Any) -> str:
    """The end of a sentence about an unknown name: the nearest known one, or all of them."""
    names = sorted(known)
    if close := difflib.get_close_matches(word, names, n=1):
        return f"; did you mean '{close[0]}'?"
    return f"; choose from {', '.join(names)}." if names else "."
