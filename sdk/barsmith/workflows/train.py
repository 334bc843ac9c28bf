"""`train`: from bars and a recipe to a registered version."""

from os import PathLike
from pathlib import Path
from typing import Any

from barsmith.core.errors import InputError, NotFoundError
from barsmith.core.storage import runs_of
from barsmith.learn.catalog import catalog
from barsmith.learn.progress import Progress
from barsmith.learn.recipe import PART_KINDS, Recipe, RecipeOptions, nested
from barsmith.learn.run import Run, describe, open_run
from barsmith.learn.session import Session
from barsmith.learn.torch_setup import pick_device
from barsmith.learn.training import fit, new_session, training_market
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
    recipe, stopped = Recipe.resolve(**run["recipe"]), Run(runs[-1], read_only=True)
    return fit(new_session(recipe, market, "cpu", run=stopped, progress=Progress())).model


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
