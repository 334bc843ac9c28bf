"""What a SPOT version gives later: its support score, and a density to go on from."""

import shutil

import pytest
import torch
from safetensors.torch import load

import barsmith
from barsmith.learn import Session, nearest, restore
from barsmith.policy import Policy, action_for
from barsmith.sim.dataset import ACTION_COLUMNS
from barsmith_spot.density import canonical_action

SMALL = {
    "members": 2,
    "validation_folds": 2,
    "features": "candle",
    "history": 4,
    "batch_size": 64,
    "min_evidence": -99,
}


class Buyer(Policy):
    def encode(self, bars):
        return 0.5 + 0.1 * bars.close[:, -2].tanh()


@pytest.fixture(scope="module")
def _stored(bars, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BARSMITH_HOME", str(folder))
        patch.setattr(
            Session, "evidence", lambda session, population, folds: [0.0, 0.0]
        )  # keeps the last weights
        barsmith.publish(Buyer(), bars[:400], name="buyer")
        dataset, settings = (
            folder / "buyer.parquet",
            {"model": "buyer", "noise": 0.1, "length": 50, "episodes": 60},
        )
        barsmith.collect("model", bars, out=dataset, settings=settings)
        settings = SMALL | {
            "regularizer.weight": 30,
            "regularizer.steps": 200,
            "tau": 0.2,
            "actor_learning_rate": 0.01,
        }
        barsmith.train(
            "spot", bars, name="spot", dataset=dataset, steps=600, settings=settings | {"round_steps": 200}
        )
    return folder


@pytest.fixture
def spot(_stored, home):
    """`spot@1`, trained on a trader who only buys."""
    shutil.copytree(_stored, home)
    return barsmith.load("spot")


def density_of(model):
    return {
        k: v for k, v in load(model.version.read("weights.safetensors")).items() if k.startswith("density/")
    }


def test_support_falls_in_another_regime_and_seldom_in_the_same(spot):
    same = barsmith.simulated_bars(1200, strength=0.3, seed=1)
    prices = ["open", "high", "low", "close"]
    wild = same.assign(**(1.1 * (same[prices] / 1.1) ** 2).round(5))
    trending = barsmith.simulated_bars(1200, strength=-0.5, seed=1)
    scores = [barsmith.backtest(spot, each).bars["support"] for each in (same, wild, trending)]
    assert (scores[0] < 0.5).mean() < 0.1
    assert min((each < 0.5).mean() for each in scores[1:]) > 0.9
    assert spot.predict(wild).support < 0.1
    assert barsmith.backtest(spot, wild, min_support=0.5).figures["trades"] == 0


def test_support_falls_for_an_action_that_the_trader_never_took(spot, market):
    session = restore("spot", market)
    score = session.regularizer.support()
    encoded = torch.cat([torch.ones(len(session.states), 1), score.density.market(session.states)], dim=1)
    flat = torch.zeros(len(encoded), 10)
    buying, selling = (score(encoded, flat, action_for(flat[:, 0] + position)) for position in (0.5, -0.5))
    assert buying.median() > 0.9 and selling.max() < 0.1


def test_online_fine_tuning_keeps_the_density(spot, bars):
    tuned = barsmith.train("spot", bars[:1200], name="tuned", init="spot", steps=4)
    torch.testing.assert_close(density_of(tuned), density_of(spot), rtol=0, atol=0)


def test_a_density_that_does_not_fit_is_refused(spot, trained, dataset):
    with pytest.raises(
        barsmith.InputError, match=r"The density of spot@1 does not fit .* of the actions unlikely"
    ):
        trained({"regularizer.refit": False}, init="spot@1", dataset=dataset)
    with pytest.raises(barsmith.InputError, match="do not fit these settings"):
        trained({"regularizer.hidden": 8}, init="spot@1", dataset=dataset)
    refitted = trained(init="spot@1", dataset=dataset).results().weights["density"]["percentiles"]
    assert refitted[0, 50] > density_of(spot)["density/percentiles"][0, 99]


def test_exorl_seeks_new_actions_and_those_that_a_density_finds_unlikely(spot, rule, market, tmp_path):
    def meanings(source, **settings):
        settings |= {"episodes": 20, "length": 40}
        dataset = barsmith.collect(source, market, out=tmp_path / "d.parquet", settings=settings)
        canonical = canonical_action(
            torch.from_numpy(dataset.columns(ACTION_COLUMNS)[dataset.transitions]), False
        )
        return torch.cat([canonical[1:], canonical[:-1]], dim=1)  # each action, and the one that it replaced

    def room(points):
        return nearest(points, points, 5)[0].median()

    random, novel = meanings("random", holding=1), meanings("exorl")
    assert room(novel) > 1.1 * room(random)
    assert abs(novel[:, 0].mean()) < 0.15
    assert meanings("exorl", model="spot", steering=3)[:, 0].mean() < -0.5
    with pytest.raises(barsmith.InputError, match="no weights"):
        meanings("exorl", model="rule")
