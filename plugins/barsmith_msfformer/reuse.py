"""Taking a fitted encoder from a registered version, if it fits this run."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from barsmith import InputError, Registry
from barsmith.learn import Session, section
from barsmith_msfformer.settings import EncoderConfig, NetworkConfig

STORED_AS = "encoder"


def saved_encoder(session: Session, config: EncoderConfig) -> dict[str, Tensor] | None:
    """Those of `encoder.reuse`, or under `--init` the parent's, since its policy was trained on them."""
    parent = Registry().resolve(session.recipe.init) if session.recipe.init else None
    recipe = parent.manifest.provenance.recipe if parent else {}
    if recipe.get("encoder") == "msfformer" and config.reuse in (
        None,
        recipe["settings"]["encoder"]["reuse"],
    ):
        source = parent
    else:
        source = Registry().resolve(config.reuse) if config.reuse else None
    if source is None:
        return None
    recipe = source.manifest.provenance.recipe
    if recipe.get("encoder") != "msfformer":
        raise InputError(f"{source} was not trained with the encoder 'msfformer', so it has none to reuse.")
    theirs = _shape(recipe["settings"], source.manifest.card.window)
    ours = _shape(session.recipe.dump()["settings"], session.window)
    if theirs != ours:
        raise InputError(
            f"The encoder of {source} was fitted with {_describe(theirs, ours)}, "
            f"but this run has {_describe(ours, theirs)}."
        )
    weights = section(session.inherited if source is parent else session.build_on(source), STORED_AS)
    session.note(f"The encoder is that of {source}, so the bars which that version saw count as seen.")
    if (clock := source.manifest.card.clock).lower() != session.market.bars.clock.name.lower():
        session.note(f"Its forecast follows the hours of {clock}, and these bars are on another clock.")
    return weights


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
