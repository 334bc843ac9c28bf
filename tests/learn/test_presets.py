"""`--preset article` sets each algorithm up as its article does."""

import json

import numpy as np
import pytest
from safetensors.torch import load

import barsmith
from barsmith.learn.recipe import Recipe
from barsmith.sim import Dataset, Outcome
from barsmith.sim.rewards import BalanceReward
from barsmith.sim.settings import EquityRewardConfig

SMALLER = {"hidden": 16, "round_steps": 2, "batch_size": 32}
OWN = {
    "td3": {},
    "spot": {"encoder.hidden": 16, "regularizer.hidden": 16, "neighbour_pool": 256},
    "cic": {"skills.hidden": 16},
    "msfformer": {"encoder.steps": 2},
}


@pytest.mark.parametrize(
    ("algorithm", "inputs"), [("td3", 240), ("spot", 188), ("cic", 188), ("msfformer", 1088)]
)
def test_it_trains_on_the_whole_range_and_trades_its_last_weights(bars, algorithm, inputs):
    options = {"preset": "article", "settings": SMALLER | OWN[algorithm], "steps": 6, "progress": False}
    model = barsmith.train(algorithm, bars[:600], name="m", **options)
    provenance, stored = model.version.manifest.provenance, load(model.version.read("weights.safetensors"))
    assert len(stored["observer/mean"]) == inputs
    assert (model.card.sizing.mode, model.card.sizing.both_sides) == ("absolute", algorithm == "td3")
    assert provenance.training["policy"]["chosen"] == [0] and "Nothing was validated" in provenance.notes[-1]
    assert {score for point in provenance.training["policy"]["curve"] for score in point["scores"]} == {0}
    assert barsmith.backtest(model, bars[600:1000], deposit=1e6).bars["wanted_lots"].any()


def test_what_the_user_gives_wins():
    recipe = Recipe.resolve("td3", {"gamma": 0.5, "sizing.max_lots": 0.1}, preset="article", encoder="mlp")
    config = recipe.trainer.config
    assert (config.gamma, config.sizing.max_lots, config.sizing.mode) == (0.5, 0.1, "absolute")
    assert (recipe.parts["encoder"].config.hidden, recipe.parts["reward"].part.name) == ((32,), "balance")
    assert Recipe.resolve(**recipe.dump()) == recipe


@pytest.mark.parametrize(
    ("algorithm", "naming"), [("td3", ["--algorithm", "td3", "--set", "hidden=16"]), ("spot", [])]
)
def test_collect_takes_the_same_preset_and_settings(cli, bars_file, tmp_path, algorithm, naming):
    out, shared = tmp_path / "d.parquet", ["--bars", bars_file, "--to", "2020-03-01", "--preset", "article"]
    assert cli("collect", "random", *shared, *naming, "--episodes", 3, "--out", out).exit_code == 0
    assert len(np.unique(Dataset.read(out).utc)) > 600 and Dataset.read(out).summary()["episodes"] == 3
    settings = [
        word for pair in (SMALLER | OWN[algorithm]).items() for word in ("--set", "{}={}".format(*pair))
    ]
    trained = cli(
        "train", algorithm, *shared, *settings, "--dataset", out, "--steps", 4, "--name", "m", "--json"
    )
    assert json.loads(trained.stdout)["name"] == "m"


def test_an_unknown_preset_is_named(cli, bars_file):
    assert (
        "did you mean 'article'"
        in cli("train", "td3", "--bars", bars_file, "--name", "m", "--preset", "articles").stderr
    )
    assert (
        "'linear' has no preset"
        in cli("train", "linear", "--bars", bars_file, "--name", "m", "--preset", "article").stderr
    )
    assert "gamma=0.99 " in cli("train", "td3", "--preset", "article", "--help").stdout


def test_the_balance_counts_a_profit_when_it_is_realised():
    flat, floating, closed = np.zeros((3, 1, 11))
    flat[:, 0], floating[:, :3], closed[:, 0] = 1000, [1020, 1, 20], 1020
    reward = BalanceReward(EquityRewardConfig())
    assert reward(Outcome(flat, floating, 0.01)) == pytest.approx(0)
    assert reward(Outcome(floating, closed, 0.01)) == pytest.approx(20 / 10.2)
