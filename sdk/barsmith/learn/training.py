"""`train`: from bars and a recipe to a registered version."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from barsmith.artifact.model import Model
from barsmith.artifact.publishing import register
from barsmith.artifact.registry import Registry, Version
from barsmith.errors import InputError, NotFoundError, PluginError
from barsmith.learn.arena import full_position
from barsmith.learn.devices import pick_device, training_on
from barsmith.learn.ensemble import Ensemble
from barsmith.learn.progress import Progress
from barsmith.learn.recipe import PART_KINDS, Recipe, nested
from barsmith.learn.run import Run, describe, open_run, packed
from barsmith.learn.seeds import seeded
from barsmith.learn.session import Session
from barsmith.market.market import Market, open_market
from barsmith.plugins import catalog
from barsmith.policy.policy import Policy
from barsmith.sim.dataset import Dataset
from barsmith.storage import runs_of


def train(
    algorithm: str,
    bars: Any,
    *,
    name: str,
    settings: Mapping[str, Any] | None = None,
    encoder: str | None = None,
    regularizer: str | None = None,
    reward: str | None = None,
    seed: int = 0,
    steps: int | None = None,
    device: str = "auto",
    dataset: str | PathLike[str] | None = None,
    init: str | None = None,
    resume: bool = False,
    plugins: Iterable[str | PathLike[str]] = (),
    progress: bool | Progress = True,
    **options: Any,
) -> Model:
    """Train on `bars`, export, and register the next version of `name`.

    `options` are `Terms` and the options of `read_bars`. `steps` is the run's total, also on `resume`.
    """
    for file in plugins:
        catalog().add_file(file)
    Registry().check_name(name)
    parent = Registry().resolve(str(init)) if init else None
    named = {"encoder": encoder, "regularizer": regularizer, "reward": reward}
    if parent:
        settings, named = _inherited_settings(parent, algorithm, settings or {}, named)
    recipe = Recipe.resolve(
        algorithm,
        settings,
        seed=seed,
        steps=steps,
        init=str(parent) if parent else None,
        dataset=str(dataset) if dataset else None,
        **named,
    )
    market = open_market(bars, expected=parent.manifest.card.symbol if parent else None, **options)
    session = new_session(
        recipe, market, device, progress=progress if isinstance(progress, Progress) else Progress(progress)
    )
    session.progress.say(
        "\n".join([*session.market.describe(), f"Training {algorithm} on {session.device.type}."])
    )
    with open_run(name, recipe, market, resume, _sources(bars, options)) as session.run:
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


def new_session(
    recipe: Recipe, market: Market, device: str, run: Run | None = None, progress: Progress | None = None
) -> Session:
    if recipe.dataset:
        market = Dataset.read(recipe.dataset).narrowed(market)
    session = Session(recipe, market, pick_device(device), run, progress)
    if recipe.init:
        session.inherited = session.build_on(Registry().resolve(recipe.init))
    return session


def restore(model: str, market: Market) -> Session:
    """A version's session on other bars. Its stages load their weights and take no steps."""
    version = Registry().resolve(model)
    recipe = {key: value for key, value in version.manifest.provenance.recipe.items() if key != "device"}
    if "algorithm" not in recipe:
        raise InputError(f"{version} was not made by a trainer, so it has no weights.")
    recipe |= {"init": str(version), "dataset": None}
    return new_session(Recipe.resolve(**recipe), market, "cpu", Run(read_only=True))


def fit(session: Session) -> Model:
    """Run the trainer and export its policy, without registering it."""
    with training_on(session.device), seeded(session.recipe.seed, "trainer"):
        policy = session.recipe.trainer.build().train(session)
    if not isinstance(policy, Policy):
        raise PluginError(f"The trainer '{session.recipe.algorithm}' must return a barsmith.policy.Policy.")
    if session.untrained:
        session.note(
            f"Training ended before every network was updated ({', '.join(sorted(session.untrained))}), "
            "so this version stays flat and stores no weights. Train for more steps."
        )
        policy = Ensemble(session.observer, [], session.sizing)
        session.weights.clear()  # or --init would take them for trained
    _mention_small_deposit(session)
    return session.export(policy)


def _mention_small_deposit(session: Session) -> None:
    market = session.market
    largest = float(full_position(market, session.sizing, session.scales[-1:])[0])
    if largest < 4 * market.symbol.min_lot:
        session.note(
            f"With {market.terms.deposit:,.0f} {market.terms.currency}, a full position is only "
            f"{largest:.3f} lots: the smallest lot will often risk too much, and it then stays flat."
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


def _inherited_settings(
    parent: Version, algorithm: str, settings: Mapping[str, Any], named: dict[str, str | None]
) -> tuple[dict[str, Any], dict[str, str | None]]:
    """A run that continues a version starts from its settings, as well as its weights."""
    recipe = parent.manifest.provenance.recipe
    if recipe.get("algorithm") != algorithm:
        return dict(settings), named
    base = dict(recipe["settings"])
    for kind in PART_KINDS:
        if named[kind] not in (None, recipe.get(kind)):
            base.pop(kind, None)
    if "features" in settings:
        del base["feature"]
    return nested(base, settings), {kind: name or recipe.get(kind) for kind, name in named.items()}


def _sources(bars: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    files = bars if isinstance(bars, list | tuple) else [bars]
    paths = [str(Path(file).absolute()) for file in files if isinstance(file, str | PathLike)]
    return {"bars": paths, "options": dict(options), "plugins": [str(file) for file in catalog().files]}
