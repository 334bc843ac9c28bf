"""Running a trainer: from a recipe and a market to a checked model."""

from typing import Any, NamedTuple

from barsmith.core.errors import InputError, PluginError
from barsmith.learn.ensemble import Ensemble
from barsmith.learn.recipe import Recipe, upgraded
from barsmith.learn.run import Run, packed
from barsmith.learn.session import Session
from barsmith.learn.torch_setup import pick_device, seeded, training_on
from barsmith.learn.training_data import trainable
from barsmith.market.market import Market
from barsmith.policy.policy import Policy
from barsmith.registry.model import Model
from barsmith.registry.versions import Registry
from barsmith.sim.dataset import Dataset
from barsmith.sim.environment import full_position


class Trainer:
    """Subclass it and define `train`. On `--resume`, `train` runs again and finished stages are loaded."""

    def __init__(self, config: Any) -> None:
        self.config = config

    def train(self, session: Session) -> Policy:
        raise NotImplementedError


class TrainingResult(NamedTuple):
    model: Model
    weights: bytes
    """A safetensors file, or empty if there is nothing for `--init` to use."""
    provenance: dict[str, Any]


def training_market(recipe: Recipe, market: Market) -> Market:
    """The range that the recipe trains on."""
    if recipe.dataset:
        market = Dataset.read(recipe.dataset).narrowed(market)
    return trainable(market, recipe.trainer.config)


def new_session(recipe: Recipe, market: Market, device: str, **options: Any) -> Session:
    """`options` are the other arguments of `Session`."""
    return Session(recipe, training_market(recipe, market), pick_device(device), **options)


def restore(model: str, market: Market) -> Session:
    """A version's session on other bars. Its stages load their weights and take no steps."""
    version = Registry().resolve(model)
    recipe = upgraded(version.manifest.provenance.recipe)
    if "algorithm" not in recipe:
        raise InputError(f"{version} was not made by a trainer, so it has no weights.")
    recipe |= {"init": str(version), "dataset": None}
    return new_session(Recipe.resolve(**recipe), market, "cpu", run=Run(read_only=True))


def fit(session: Session) -> TrainingResult:
    """Run the trainer and export its policy, without registering it."""
    recipe = session.recipe
    with training_on(session.device), seeded(recipe.seed, "trainer"):
        policy = recipe.trainer.build().train(session)
    if not isinstance(policy, Policy):
        raise PluginError(f"The trainer '{recipe.algorithm}' must return a barsmith.policy.Policy.")
    if untrained := session.results().untrained:
        session.note(
            f"Training ended before every network was updated ({', '.join(sorted(untrained))}), "
            "so this version stays flat and stores no weights. Train for more steps."
        )
        policy = Ensemble(session.observer, [], session.data.sizing)
    _mention_small_deposit(session)
    model, results = session.export(policy), session.results()
    weights = packed(results.weights, {}) if results.weights and not untrained else b""
    recorded = recipe.dump() | {"device": session.device.type}
    return TrainingResult(
        model, weights, {"recipe": recorded, "training": results.report, "notes": tuple(results.notes)}
    )


def _mention_small_deposit(session: Session) -> None:
    data, market = session.data, session.data.market
    largest = float(full_position(market, data.sizing, data.scales[-1:])[0])
    if largest < 4 * market.symbol.min_lot:
        session.note(
            f"With {market.terms.deposit:,.0f} {market.terms.currency}, a full position is only "
            f"{largest:.3f} lots. The smallest lot will often risk too much, and the model then stays flat."
        )
