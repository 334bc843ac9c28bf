"""EvaluationRecord the skills of a registered version, and checking that they suit another run."""

from collections.abc import Iterator, Mapping
from typing import Any

import barsmith
from barsmith import InputError
from barsmith.learn import flattened
from barsmith_cic.profiles import STAGE

SHAPING = ("features", "feature", "history", "window", "encoder", "sizing", "skills")
"""The settings on which a skill's meaning depends."""
HARMLESS = ("sizing.risk",)


def with_skills(model: str) -> "barsmith.Version":
    version = barsmith.Registry().resolve(model)
    if "survey" not in version.manifest.provenance.training.get(STAGE, {}):
        raise InputError(f"{version} has no skills; `barsmith train cic` makes a version that does.")
    return version


def source_of(recipe: Mapping[str, Any]) -> "barsmith.Version | None":
    """The version whose skills a run takes. `--init` brings its own, since its scheduler knows only those."""
    parent, named = recipe["init"], recipe["settings"]["skills_from"]
    if not (parent or named):
        return None
    version = with_skills(parent or named)
    if named not in (None, str(version), version.manifest.provenance.recipe["settings"]["skills_from"]):
        raise InputError(f"--init {parent} brings its own skills, so it cannot take those of {named}.")
    _check_fit(version, recipe)
    return version


def _check_fit(version: "barsmith.Version", recipe: Mapping[str, Any]) -> None:
    theirs, ours = (dict(_shaping(each)) for each in (version.manifest.provenance.recipe, recipe))
    for key, value in theirs.items():
        if ours.get(key) != value and key not in HARMLESS:
            raise InputError(
                f"The skills of {version} were learned with {key} = {value}, not {ours.get(key)}; "
                "use the same here."
            )


def _shaping(recipe: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    yield "--encoder", recipe["encoder"]
    yield from flattened({name: recipe["settings"][name] for name in SHAPING})
