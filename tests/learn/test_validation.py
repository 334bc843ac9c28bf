"""Drift earns no member a place, and weights that were never trained are never exported."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from safetensors.torch import load as load_tensors

import barsmith
from barsmith.learn import Agent, Population
from barsmith.learn.progress import Progress
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session
from barsmith.policy import action_for
from barsmith.workflows.train import export_run

SMALL = {"members": 2, "features": "candle", "history": 4, "round_steps": 10, "min_evidence": -100}
FREE = {"spread": 0, "swap": 0}


class Rule(Agent):
    """Holds `lean`, and fades the last four candles by `fade`."""

    def __init__(self, lean, fade):
        super().__init__()
        self.register_buffer("weights", torch.tensor([lean, fade], dtype=torch.float32))

    def decide(self, observation, account):
        return action_for(self.weights[0] - self.weights[1] * observation[:, ::3].sum(1))


def scores(bars, rules, settings=None, **terms):
    recipe = Recipe.resolve("td3", SMALL | {"forecast": False} | (settings or {}))
    session = new_session(recipe, barsmith.open_market(bars, **FREE | terms), "cpu")
    members = [Rule(*rule) for _ in session.folds.blocks for rule in rules]
    return session.evidence(Population(members, session.device))


def drifting(strength, drift):
    """`drift` is in deviations of one bar's move."""
    bars = barsmith.simulated_bars(3000, strength=strength)
    step = drift * np.log(bars["close"]).diff().std()
    growth = np.exp(step * np.arange(len(bars)))
    opens, closes = bars["open"] * growth, bars["close"] * growth * np.exp(step)
    high, low = np.maximum(bars["high"] * growth, closes), np.minimum(bars["low"] * growth, closes)
    return bars.assign(open=opens, high=high, low=low, close=closes).round(5)


@pytest.mark.parametrize("sizing", [{}, {"sizing.mode": "absolute", "sizing.max_lots": 0.5}])
@pytest.mark.parametrize("side", [1, -1])
def test_drift_earns_nothing(side, sizing):
    found = scores(drifting(0, 0.2 * side), [(side, 0), (0.3 * side, 0)], sizing)  # the drift has a t of 10
    assert ((found > -1) & (found < 0.5)).all()


def test_swap_earns_nothing(tmp_path):
    (symbol := tmp_path / "carry.toml").write_text(
        'name = "CARRY"\ndigits = 5\ncontract_size = 100000\nprofit_currency = "USD"\n'
        "spread = 1\nswap_long = 800\nswap_short = -800\n"
    )
    assert abs(scores(drifting(0, 0), [(1, 0)], symbol=symbol, swap=None)[0]) < 0.5


def test_timing_still_scores_on_a_market_that_drifts():
    assert (scores(drifting(0.3, 0.2), [(0, 0.3), (0.5, 0.3)]) > 2.5).all()


def test_timing_without_a_profit_does_not_pass():
    assert scores(drifting(0.3, -0.3), [(0.6, 0.2)])[0] < 0
    assert scores(drifting(0.3, 0), [(0, 0.3)], commission=300)[0] < 0


def train(bars, algorithm, steps, settings=None, **options):
    options = {"name": "m", "device": "cpu", "progress": False, "deposit": 1e6} | options
    return barsmith.train(algorithm, bars, steps=steps, settings=SMALL | (settings or {}), **options)


def is_flat(model, bars):
    return not barsmith.backtest(model, bars[:400], deposit=1e6).bars["wanted_lots"].any()


@pytest.mark.parametrize("forecast", [False, True])
def test_members_that_learn_only_the_drift_are_not_kept(forecast):
    rising = drifting(0, 0.2)
    model = train(rising, "td3", 250, {"min_evidence": 1.5, "round_steps": 125, "forecast": forecast})
    assert is_flat(model, rising)


@pytest.mark.parametrize(
    ("algorithm", "steps", "settings"),
    [
        ("td3", 1, {}),
        ("td3", 25, {"policy_delay": 30}),
        ("spot", 2, {"cycles": 2}),
        ("msfformer", 1, {"history": 120, "encoder.steps": 1}),
        ("cic", 4, {"skills.steps": 1, "skills.least_exposure": 0}),
        ("cic", 1, {"fixed_skill": "1,1,1,1", "skills.least_exposure": 0}),
    ],
)
def test_a_run_that_never_updates_an_actor_stays_flat(bars, algorithm, steps, settings):
    model = train(bars[:900], algorithm, steps, settings)
    assert is_flat(model, bars)
    assert "Train for more steps" in " ".join(model.version.manifest.provenance.notes)
    with pytest.raises(barsmith.BarsmithError, match="has no weights"):
        train(bars[:900], algorithm, steps, init="m")


def test_step_0_competes_only_with_trained_weights(bars):
    """At this rate every update makes a member worse."""
    ruinous = {"members": 4, "actor_learning_rate": 1, "tau": 1, "round_steps": 4}
    options = {"commission": 100}
    fresh = train(bars[:900], "td3", 4, ruinous, **options).version.manifest.provenance.training["policy"]
    untrained, trained = (np.array(point["scores"]) for point in fresh["curve"])
    assert (untrained > trained).any() and fresh["scores"] == pytest.approx(trained, abs=1e-4)

    parent = train(bars[:900], "td3", 4, {"members": 4}, name="parent", **options)
    child = train(bars[:900], "td3", 4, ruinous, init="parent", **options)
    ours, theirs = (load_tensors(each.version.read("weights.safetensors")) for each in (child, parent))
    name = "policy/target.actor.layers.0.weight"
    assert any(map(torch.equal, ours[name], theirs[name]))


@pytest.mark.parametrize(
    ("algorithm", "stage", "step", "flat"),
    [("td3", "policy", 1, True), ("td3", "policy", 3, False), ("spot", "density", 3, True)],
)
def test_a_stopped_run_exports_only_what_it_has_trained(bars, bars_file, algorithm, stage, step, flat):
    class Stop(Progress):
        def bar(self, name, done, total):
            return nullcontext(lambda at, score: setattr(self, "stopping", (name, at) == (stage, step)))

    with pytest.raises(KeyboardInterrupt):
        train(bars_file, algorithm, 20, end="2020-03-01", progress=Stop(visible=False))
    assert is_flat(export_run("m"), bars) == flat


def test_the_rise_of_the_yen_pair_in_2022_earns_no_place(shared):
    file = next((shared / "data/bars").glob("USDJPY_H1*"))
    options = {"start": "2021-06-01", "end": "2022-05-01", "progress": False, "device": "cpu"}
    provenance = barsmith.train("td3", file, name="m", steps=2, **options).version.manifest.provenance
    assert provenance.training["policy"]["chosen"] == []
    assert "(a t-statistic; 1.5 is needed)" in provenance.notes[0]
