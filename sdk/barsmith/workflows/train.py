"""`train`: from bars and a recipe to a registered version."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from barsmith.core.errors import BarsmithError, InputError, NotFoundError
from barsmith.core.storage import runs_of
from barsmith.learn.catalog import catalog
from barsmith.learn.progress import Progress
from barsmith.learn.recipe import PART_KINDS, Recipe, RecipeOptions, nested, upgraded
from barsmith.learn.run import Run, describe, identity, open_run, runs_like
from barsmith.learn.session import Session
from barsmith.learn.settings import TrainerConfig
from barsmith.learn.torch_setup import pick_device
from barsmith.learn.training import fit, new_session, training_market
from barsmith.market.market import Market
from barsmith.readers.markets import open_market
from barsmith.registry.model import Model
from barsmith.registry.publishing import register
from barsmith.registry.versions import Registry

SHAPES = ("features", "history", "window", "validation_folds", "forecast", "members", "shared_encoder")
"""The settings that another algorithm takes from `--init`, so that the weights fit."""


def train(
    algorithm: str,
    bars: Any,
    *,
    name: str,
    device: str = "auto",
    dataset: str | PathLike[str] | None = None,
    init: str | None = None,
    resume: bool = False,
    progress: bool | Progress = True,
    **options: Any,
) -> Model:
    """Train on `bars`, export, and register the next version of `name`.

    `options` are the fields of `RecipeOptions`, `Terms` and `ReadOptions`. `steps` is the run's total, also
    on `resume`.
    """
    asked = RecipeOptions.take(options)
    Registry().check_name(name)
    parent = Registry().resolve(str(init)) if init else None
    inputs = {"dataset": str(dataset) if dataset else None, "init": str(parent) if parent else None}

    def recipe_after(stored: Mapping[str, Any] | None) -> Recipe:
        return asked.resolve(algorithm, **inputs, **(_inherited(stored, algorithm, asked) if stored else {}))

    recipe = recipe_after(parent.manifest.provenance.recipe if parent else None)
    market = open_market(bars, expected=parent.manifest.card.symbol if parent else None, **options)
    if resume and not runs_like(name, identity(recipe, market)):
        recipe = _resumable(name, market, recipe_after) or recipe
    trained_on, on = training_market(recipe, market), pick_device(device)
    shown = progress if isinstance(progress, Progress) else Progress(progress)
    sources = {"bars": paths_of(bars), "options": options, "plugins": list(map(str, catalog().files))}
    with open_run(name, recipe, market, resume, sources) as run:
        session = Session(recipe, trained_on, on, run, shown)
        shown.say("\n".join([*trained_on.describe(), f"Training {algorithm} on {on.type}."]))
        model, weights, provenance = fit(session)
        return register(model, name, trained_on, weights, **provenance)


def export_run(name: str) -> Model:
    """The best model so far of the last run of `name`, finished or not. It is not registered."""
    if not (runs := runs_of(name)) or not any(runs[-1].glob("*.safetensors")):
        raise NotFoundError(f"'{name}' has no run with a checkpoint.")
    run = describe(runs[-1])
    if not run["bars"]:
        raise InputError(
            f"The last run of '{name}' took its bars from Python, so finish it there with resume=True."
        )
    for file in run["plugins"]:
        catalog().add_file(file)
    market = open_market(run["bars"], **run["options"] | {"symbol": nested(run["identity"])["symbol"]})
    if market.fingerprint != run["identity"]["bars"]:
        raise InputError(f"{market.bars.source} has changed since the last run of '{name}' began.")
    recipe, stopped = Recipe.resolve(**upgraded(run["recipe"])), Run(runs[-1], read_only=True)
    return fit(new_session(recipe, market, "cpu", run=stopped, progress=Progress())).model


def _resumable(
    name: str, market: Market, recipe_after: Callable[[Mapping[str, Any]], Recipe]
) -> Recipe | None:
    """The recipe of a run that differs only in settings that the user left out, whose defaults may change."""
    for folder in reversed(runs_of(name)):
        with suppress(BarsmithError):
            if runs_like(name, identity(recipe := recipe_after(describe(folder)["recipe"]), market)):
                return recipe
    return None


def _inherited(stored: Mapping[str, Any], algorithm: str, asked: RecipeOptions) -> dict[str, Any]:
    """A run that continues another starts from its parts and settings, as well as its weights."""
    recipe = upgraded(stored)
    if "algorithm" not in recipe or asked.preset:
        return {}
    if recipe["algorithm"] != algorithm:
        fields = (catalog().get("trainer", algorithm).config or TrainerConfig).model_fields
        shapes = {key: value for key, value in recipe["settings"].items() if key in SHAPES and key in fields}
        return {"settings": nested(shapes, asked.settings)}
    base = dict(recipe["settings"])
    parts = {kind: getattr(asked, kind) or recipe.get(kind) for kind in PART_KINDS}
    for kind, name in parts.items():
        if name != recipe.get(kind):
            base.pop(kind, None)
    if "features" in asked.settings:
        del base["feature"]
    return {"settings": nested(base, asked.settings), **parts}


def paths_of(bars: Any) -> list[str]:
    """Empty for bars that came from Python."""
    files = bars if isinstance(bars, list | tuple) else [bars]
    return [str(Path(file).absolute()) for file in files if isinstance(file, str | PathLike)]
