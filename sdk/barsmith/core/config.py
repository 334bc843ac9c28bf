"""Strict, frozen settings. Nothing here imports torch."""

import ast
import difflib
import inspect
import textwrap
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from barsmith.core.errors import InputError

PLAIN_REASONS = {
    "float_parsing": "write a plain number, such as 10000 or 0.5",
    "int_parsing": "write a whole number, such as 10000",
}


class Config(BaseModel):
    """Base of every group of settings. A string under a field is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True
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
            subject = f"The setting '{prefix}{key}' cannot be {problem['input']!r}" if key else "Bad settings"
            raise InputError(f"{subject}: {reason_for(problem)}.") from None

    @classmethod
    def take(cls, keywords: dict[str, Any], **defaults: Any) -> Self:
        """Remove this group's keys from a call's keywords, and parse them. None means the default."""
        own = {name: keywords.pop(name, None) for name in cls.model_fields}
        return cls.parse(defaults | {name: value for name, value in own.items() if value is not None})

    @classmethod
    def help_for(cls, name: str) -> str:
        texts = (_strings_under_fields(each).get(name) for each in cls.__mro__ if issubclass(each, Config))
        return cls.model_fields[name].description or next(filter(None, texts), "")


@cache
def _strings_under_fields(config: type[Config]) -> dict[str, str]:
    """Read on demand: pydantic's own option for this would double a command's start-up time."""
    try:
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(config))).body[0]
    except OSError:
        return {}  # a class that was made at run time has no source
    return {
        ast.unparse(field.target): inspect.cleandoc(str(below.value.value))
        for field, below in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign)
        and isinstance(below, ast.Expr)
        and isinstance(below.value, ast.Constant)
    }


def reason_for(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors, as the end of a sentence."""
    reason: str = PLAIN_REASONS.get(problem["type"], problem["msg"]).removeprefix("Value error, ").rstrip(".")
    return reason[0].lower() + reason[1:]


def suggest(word: str, known: Any) -> str:
    """The end of a sentence about an unknown name: the nearest known one, or all of them."""
    names = sorted(known)
    lowered = {name.lower(): name for name in names}
    if close := difflib.get_close_matches(word.lower(), lowered, n=1):
        return f"; did you mean '{lowered[close[0]]}'?"
    return f"; choose from {', '.join(names)}." if names else "."
