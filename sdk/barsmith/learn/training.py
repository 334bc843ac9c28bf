"""`train`: from bars and a recipe to a registered version."""

from barsmith.core.errors import InputError, PluginError
from barsmith.learn.devices import pick_device, training_on
from barsmith.learn.ensemble import Ensemble
from barsmith.learn.progress import Progress
from barsmith.learn.recipe import Recipe
from barsmith.learn.run import Run
from barsmith.learn.seeds import seeded
from barsmith.learn.session import Session
from barsmith.market.market import Market
from barsmith.policy.policy import Policy
from barsmith.registry.model import Model
from barsmith.registry.versions import Registry
from barsmith.sim.arena import full_position
from barsmith.sim.dataset import Dataset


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
