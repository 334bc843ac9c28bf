"""`train`: from bars and a recipe to a registered version."""

from os import PathLike
from pathlib import Path
from typing import Any

from barsmith.core.errors import InputError, NotFoundError
from barsmith.core.storage import runs_of
from barsmith.learn.catalog import catalog
from barsmith.learn.progress import Progress
from barsmith.learn.recipe import PART_KINDS, Recipe, RecipeOptions, nested
from barsmith.learn.run import Run, describe, open_run, packed
from barsmith.learn.training import fit, new_session
from barsmith.readers.markets import open_market
from barsmith.registry.model import Model
from barsmith.registry.publishing import register
from barsmith.registry.versions import Registry, Version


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
    inherited = _inherited(parent, algorithm, asked) if parent else {}
    recipe = asked.resolve(algorithm, dataset=str(dataset) if dataset else None, **inherited)
    market = open_market(bars, expected=parent.manifest.card.symbol if parent else None, **options)
    session = new_session(
        recipe, market, device, progress=progress if isinstance(progress, Progress) else Progress(progress)
    )
    session.progress.say(
        "\n".join([*session.market.describe(), f"Training {algorithm} on {session.device.type}."])
    )
    sources = {"bars": paths_of(bars), "options": options, "plugins": list(map(str, catalog().files))}
    with open_run(name, recipe, market, resume, sources) as session.run:
        model = fit(session)
        weights = packed(session.weights, {}) if session.weights else None
        recorded = recipe.dump() | {"device": session.device.type}
        return register(
            model,
            name,
            session.market,
            weights,
            recipe=recorded,
            training=session.report,
            notes=session.notes,
        )


def export_run(name: str) -> Model:
    """The best that the last run of `name` has reached, finished or not. It is not registered."""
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
    return fit(
        new_session(Recipe.resolve(**run["recipe"]), market, "cpu", Run(runs[-1], read_only=True), Progress())
    )


def _inherited(parent: Version, algorithm: str, asked: RecipeOptions) -> dict[str, Any]:
    """A run that continues a version starts from its parts and settings, as well as its weights."""
    recipe = parent.manifest.provenance.recipe
    if recipe.get("algorithm") != algorithm:
        return {"init": str(parent)}
    base = dict(recipe["settings"])
    parts = {kind: getattr(asked, kind) or recipe.get(kind) for kind in PART_KINDS}
    for kind, name in parts.items():
        if name != recipe.get(kind):
            base.pop(kind, None)
    if "features" in asked.settings:
        del base["feature"]
    return {"init": str(parent), "settings": nested(base, asked.settings), **parts}


def paths_of(bars: Any) -> list[str]:
    """Empty for bars that came from Python."""
    files = bars if isinstance(bars, list | tuple) else [bars]
    return [str(Path(file).absolute()) for file in files if isinstance(file, str | PathLike)]
