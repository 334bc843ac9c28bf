import pytest

import barsmith
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session


@pytest.fixture(scope="session")
def market(bars):
    return barsmith.open_market(bars[:1200])


@pytest.fixture(scope="session")
def dataset(market, tmp_path_factory):
    path = tmp_path_factory.mktemp("spot") / "random.parquet"
    barsmith.collect("random", market, out=path, settings={"episodes": 60, "length": 50}, progress=False)
    return str(path)


@pytest.fixture
def session(market):
    """A session whose trainer has not started. Two members, so that they run stacked."""

    def make(settings=None, algorithm="spot", steps=12, device="cpu", **recipe):
        settings = {
            "members": 2,
            "validation_folds": 2,
            "batch_size": 64,
            "features": "candle",
            "history": 4,
        } | (settings or {})
        return new_session(Recipe.resolve(algorithm, settings, steps=steps, **recipe), market, device)

    return make


@pytest.fixture
def trained(session):
    """Such a session after training, with every member's last weights. Nothing is exported."""

    def run(*arguments, **keywords):
        made = session(*arguments, **keywords)
        made.export, made.evidence = (
            lambda policy: None,
            lambda population, folds: [0.0] * (len(population) // len(folds)),
        )
        made.policy = made.recipe.trainer.build().train(made)
        return made

    return run
