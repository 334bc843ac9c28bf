"""Finding the skills of a registered version, and checking that they suit another run."""

from collections.abc import Iterator, Mapping
from typing import Any

import barsmith
from barsmith import InputError
from barsmith.learn import Recipe, flattened, upgraded
from barsmith_cic.profiles import STAGE

MUST_MATCH = ("features", "feature", "history", "window", "encoder", "forecast", "sizing", "skills")
"""The settings on which a skill's meaning depends."""
FREE_TO_CHANGE = ("sizing.risk",)


def with_skills(model: str) -> "barsmith.Version":
    version = barsmith.Registry().resolve(model)
    if "survey" not in version.manifest.provenance.training.get(STAGE, {}):
        raise InputError(f"{version} has no skills; `barsmith train cic` makes a version that does.")
    return version


def skills_to_reuse(recipe: Recipe) -> "barsmith.Version | None":
    """The version of `skills_from`. `--init` brings its own skills, since its scheduler knows only those."""
    parent, named = recipe.init, recipe.trainer.config.skills_from
    if not (parent or named):
        return None
    version = with_skills(parent or named)
    if named not in (None, str(version), version.manifest.provenance.recipe["settings"]["skills_from"]):
        raise InputError(f"--init {parent} brings its own skills, so it cannot take those of {named}.")
    _check_fit(version, recipe.dump())
    return None if parent else version


def _check_fit(version: "barsmith.Version", recipe: Mapping[str, Any]) -> None:
    theirs, ours = (dict(_settings_to_match(each)) for each in (version.manifest.provenance.recipe, recipe))
    for key, value in theirs.items():
        if ours.get(key) != value and key not in FREE_TO_CHANGE:
            raise InputError(
                f"The skills of {version} were learned with {key} = {value}, not {ours.get(key)}; "
                "use the same here."
            )


def _settings_to_match(recipe: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    yield "--encoder", recipe["encoder"]
    yield from flattened({name: upgraded(recipe)["settings"][name] for name in MUST_MATCH})
