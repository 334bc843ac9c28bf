"""Taking a fitted encoder from a registered version, if it fits this run."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from barsmith import InputError, Registry, Version
from barsmith.learn import Recipe, Session
from barsmith_msfformer.settings import NetworkConfig


def stored_as(folds_before_last: int) -> str:
    return f"encoder-{folds_before_last}" if folds_before_last else "encoder"


def encoder_to_reuse(recipe: Recipe) -> Version | None:
    """The version of `encoder.reuse`. `--init` brings its own encoder, since its policy was trained on it."""
    parent = Registry().resolve(recipe.init) if recipe.init else None
    named = recipe.parts["encoder"].config.reuse
    if parent and _has_encoder(parent) and named in (None, _settings_of(parent)["encoder"]["reuse"]):
        _check_fit(parent, recipe)
        return None
    if not named:
        return None
    if not _has_encoder(source := Registry().resolve(named)):
        raise InputError(f"{source} was not trained with the encoder 'msfformer', so it has none to reuse.")
    _check_fit(source, recipe)
    return source


def saved_encoders(session: Session) -> list[dict[str, Tensor]]:
    """For each fold. If the version had fewer folds, its last encoder serves for the others."""
    if not session.parent or not _has_encoder(source := session.parent.version):
        return []
    session.note(f"The encoder is that of {source}, so the bars which that version saw count as seen.")
    if (clock := source.manifest.card.clock).lower() != session.data.market.bars.clock.name.lower():
        session.note(f"Its forecast follows the hours of {clock}, and these bars are on another clock.")
    saved = [session.parent.weights(stored_as(fold)) for fold in range(len(session.folds))]
    return [each or saved[0] for each in reversed(saved)]


def _has_encoder(version: Version) -> bool:
    return version.manifest.provenance.recipe.get("encoder") == "msfformer"


def _settings_of(version: Version) -> Any:
    return version.manifest.provenance.recipe["settings"]


def _check_fit(source: Version, recipe: Recipe) -> None:
    theirs = _shape(_settings_of(source), source.manifest.card.window)
    ours = _shape(recipe.dump()["settings"], recipe.trainer.config.bars_needed)
    if theirs != ours:
        raise InputError(
            f"The encoder of {source} was fitted with {_describe(theirs, ours)}, "
            f"but this run has {_describe(ours, theirs)}."
        )


def _shape(settings: Mapping[str, Any], window: int) -> dict[str, Any]:
    """Every setting that decides the shape or the meaning of the encoder's inputs and weights."""
    shape = {"history": settings["history"], "window": window, "features": settings["features"]}
    shape |= {f"encoder.{key}": settings["encoder"][key] for key in NetworkConfig.model_fields}
    for feature, own in settings["feature"].items():
        shape |= {f"feature.{feature}.{key}": value for key, value in own.items()}
    return shape | {"sizing.atr_period": settings["sizing"]["atr_period"]}


def _describe(shape: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    """As `--set` takes them: the history, features and horizon, and whatever else differs."""
    return " ".join(
        f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in shape.items()
        if key in ("history", "features", "encoder.horizon") or value != other.get(key, value)
    )
