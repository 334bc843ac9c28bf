import json
import shutil

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import load

import barsmith
import barsmith_server
from barsmith import InputError, Registry, open_market, simulated_bars
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session
from barsmith.registry.versions import WEIGHTS_FILE
from barsmith.runtime.sessions import has_gpu
from benchmarks.msfformer import check_parity

SMALL = {
    "history": 24,
    "encoder.horizon": 6,
    "encoder.width": 8,
    "encoder.children": "4,6",
    "validation_folds": 2,
}


def train(bars, name, algorithm="td3", settings=None, **options):
    settings = SMALL | {"encoder.steps": 5, "min_evidence": -100} | (settings or {})
    options = {"steps": 4, "device": "cpu", "progress": False, "encoder": "msfformer"} | options
    return barsmith.train(algorithm, bars, name=name, settings=settings, **options)


def session_of(bars, settings):
    return new_session(Recipe.resolve("msfformer", SMALL | settings), open_market(bars), "cpu")


def encoder_of(model):
    stored = load(model.version.read(WEIGHTS_FILE))
    return {name: tensor.tolist() for name, tensor in stored.items() if name.startswith("encoder")}


def forecast_of(model, bars):
    extras = model.predict(bars).extras
    return {name: float(values[0]) for name, values in extras.items() if name.startswith("forecast")}


@pytest.fixture(scope="module")
def _first_home(bars, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BARSMITH_HOME", str(folder := tmp_path_factory.mktemp("first")))
        train(bars[:1200], "first")
    return folder


@pytest.fixture
def first(_first_home, home):
    shutil.copytree(_first_home, home)
    return barsmith.load("first@1")


def test_the_artifact_forecasts_prices_that_can_be_foreseen():
    """A market that swings every 12 bars, far from any scale that a network works in."""
    bars = simulated_bars(1500, strength=0)
    bars.attrs["source"] = "simulated XAUUSD"
    swing = 2000 + 10 * np.sin(np.arange(1501) * np.pi / 6) + np.random.default_rng(0).normal(0, 0.2, 1501)
    bars["open"], bars["close"] = swing[:-1].round(2), swing[1:].round(2)
    bars["high"], bars["low"] = (
        bars[["open", "close"]].max(axis=1) + 1,
        bars[["open", "close"]].min(axis=1) - 1,
    )
    settings = {"encoder.steps": 250, "encoder.learning_rate": 0.01, "encoder.weight_decay": 1}
    model = train(bars[:1300], "gold", settings=settings)
    for end in (1400, 1404, 1407):
        forecast = forecast_of(model, bars[:end])
        for price in ("close", "high", "low"):
            found = [forecast[f"forecast_{price}_{bar}"] for bar in range(1, 7)]
            assert found == pytest.approx(bars[price][end : end + 6].tolist(), abs=1.5)
    provenance = model.version.manifest.provenance
    errors = provenance.training["forecaster"]
    assert errors["mse"] < errors["repeat_last_mse"] / 2
    assert errors["close_rmse"] < errors["repeat_last_close_rmse"] / 5
    assert f"{errors['repeat_last_mse']:.3f} for repeating the last value" in provenance.notes[0]


def test_predict_and_a_client_get_the_same_forecast(first, bars, bars_file, cli):
    printed = json.loads(cli("predict", "first", "--bars", bars_file, "--json").stdout)["extras"]
    with barsmith_server.running() as server, server.client() as client:
        served = client.predict("first@1", bars).extras
    assert len(expected := forecast_of(first, bars)) == 3 * 6
    assert {name: printed[name] for name in expected} == pytest.approx(expected)
    assert {name: served[name][0] for name in expected} == pytest.approx(expected)


def test_the_pyramids_first_level_holds_the_same_hour_of_five_days(bars):
    found = barsmith.features(bars[:500], {"features": "change,pyramid", "history": 120}).to_numpy()
    changes, nodes = found[:, :120], found[:, 120:]
    assert nodes.shape[1] == 24 + 6 + 1
    np.testing.assert_allclose(nodes[:, :24], changes.reshape(-1, 5, 24).mean(1), atol=1e-5)
    np.testing.assert_allclose(nodes[:, -1], changes.mean(1), atol=1e-5)


def test_the_artifact_holds_each_folds_encoder_once(first):
    operators = [node.op_type for node in onnx.load_from_string(first.content).graph.node]
    assert operators.count("Elu") == 2 * 2  # one for each coarser level


def test_a_reused_encoder_is_unchanged_and_its_bars_count_as_seen(first, bars):
    second = train(bars[1500:], "second", "msfformer", {"encoder.reuse": "first"})
    assert encoder_of(second) == encoder_of(first) != {}
    assert forecast_of(second, bars) == pytest.approx(forecast_of(first, bars), abs=1e-6)
    assert second.version.manifest.provenance.recipe["settings"]["encoder"]["reuse"] == "first@1"
    assert barsmith.backtest(second, bars[:1000]).verdict == "in_sample"


def test_init_keeps_the_encoder_that_its_policy_was_trained_on(first, bars):
    assert encoder_of(train(bars[:1500], "first", init="first@1")) == encoder_of(first)


@pytest.mark.parametrize(
    ("change", "theirs", "ours"),
    [
        ({"history": 48}, "history=24", "history=48"),
        ({"window": 300}, "window=260", "window=300"),
        ({"encoder.horizon": 12}, "horizon=6", "horizon=12"),
        ({"features": "candle,rsi"}, "features=candle,volume,momentum", "features=candle,rsi "),
        ({"feature.trend.bars": 7}, "trend.bars=6,18", "trend.bars=7"),
        ({"encoder.width": 16}, "width=8", "width=16"),
    ],
)
def test_a_saved_encoder_that_does_not_fit_is_refused_before_training(
    first, bars, home, change, theirs, ours
):
    with pytest.raises(InputError, match=f"first@1 was fitted with .*{theirs}.*, but this run has .*{ours}"):
        train(bars[:800], "second", settings={"encoder.reuse": "first@1"} | change)
    assert Registry().names() == ["first"]
    assert not list((home / "runs" / "second").rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"encoder.reuse": "rev"}, "There is no model 'rev'"),
        ({"encoder.reuse": "rule"}, "rule@1 was not trained with the encoder 'msfformer'"),
        ({"encoder.horizon": 200}, "too few to judge a forecast of 200 bars"),
        ({"encoder.patch": 25}, "longer than the history of 24"),
        ({"encoder.heads": 3}, "cannot be split among 3 heads"),
        ({"features": "time"}, "at least one feature with a value for each bar"),
        ({"tokens": 5}, "cannot be cut into 5 equal tokens"),
    ],
)
def test_bad_settings_name_their_cause(rule, bars, settings, cause):
    with pytest.raises(barsmith.BarsmithError, match=cause):
        train(bars[:800], "bad", "msfformer", settings)


def test_other_features_give_a_state_but_no_prices(bars):
    settings = {
        "features": "rsi,macd",
        "encoder.mix_features": False,
        "encoder.patch": 5,
        "encoder.recent": 0,
    }
    model = train(bars[:800], "plain", settings=settings)
    assert forecast_of(model, bars) == {}
    assert "no forecast of prices" in model.version.manifest.provenance.notes[0]


def test_the_forecaster_learns_from_the_bars_that_follow_and_from_no_validation_bar(bars):
    session = session_of(bars[:800], {"encoder.steps": 1})
    examples, validation = session.pretrained[0].encoder._examples(session)
    first, last = (examples.rows[own] for own in examples.weights(session.folds))
    end, layout = session.training_rows - session.folds.purged, session.observer.layout
    example, newest = examples.at(last[-1:]), layout.series(session.observations[:end])[:, -1]
    assert torch.equal(example.future[0].T, newest[-6:])
    assert torch.equal(example.past[0, -1], newest[-7])
    assert first.min() > validation[1].rows.min() == session.training_rows


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not has_gpu(), reason="needs a GPU"))]
)
def test_the_default_network_matches_torch(bars, device):
    recipe = Recipe.resolve("msfformer", {"members": 2, "min_evidence": -100, "encoder.steps": 3}, steps=4)
    session = new_session(recipe, open_market(bars[:900]), device)
    policy = recipe.trainer.build().train(session)
    model = session.export(policy)
    assert model.card.window == 356
    assert model.card.extras[-1] == "forecast_low_24"
    check_parity(session, policy, model, device)
