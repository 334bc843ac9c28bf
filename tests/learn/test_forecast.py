"""The forecast finds edges of a real size, takes the luck out of rewards, and says what it saw."""

import re

import numpy as np
import pytest
import torch

import barsmith
from barsmith import open_market, simulated_bars
from barsmith.learn import Folds, Population, Targets
from barsmith.learn.forecast import NETWORK_EVIDENCE
from barsmith.learn.lasso import _solve
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session
from barsmith.testing import planted_market
from barsmith_td3.td3 import TD3Agent

QUIET = {"name": "m", "device": "cpu", "progress": False}


def notes_of(model):
    return " ".join(model.version.manifest.provenance.notes)


def test_the_lasso_meets_its_conditions_of_optimality():
    inputs = torch.randn(500, 30, generator=torch.Generator().manual_seed(0)).double()
    inputs[:, 1] += inputs[:, 0]
    gram, moment = inputs.T @ inputs / 500, (inputs.T @ (inputs[:, 0] + inputs[:, 2].sin()) / 500)[:, None]
    weights = _solve(gram, moment, torch.full((30, 1), 0.05).double())
    pull = moment - gram @ weights
    assert 2 <= weights.count_nonzero() < 10 and pull.abs().max() < 0.05 + 1e-6
    torch.testing.assert_close(pull[weights != 0], 0.05 * weights[weights != 0].sign(), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("signal", "strength"),
    [
        (lambda past: -past.returns[-150:].sum() / 150**0.5, 0.06),
        (lambda past: past.returns[-17], 0.1),
        (lambda past: 4.9 * (past.hour == 15), 0.07),
        (lambda past: -4.7 * np.sign(past.returns[-1]) * (abs(past.returns[-1]) > 2), 0.1),
    ],
    ids=["150 bars", "one lag", "one hour", "a rare event"],
)
def test_linear_finds_an_edge_at_any_scale(signal, strength):
    market = planted_market(signal, strength, years=2)
    assert (
        market.capture(barsmith.backtest(barsmith.train("linear", market.training, **QUIET), market.test))
        > 0.6
    )


def test_td3_holds_a_slow_and_weak_trend_for_days():
    market = planted_market("momentum", 0.035, seed=100)
    model = barsmith.train("td3", market.training, steps=750, settings={"forecast_steps": 20}, **QUIET)
    result = barsmith.backtest(model, market.test)
    side = np.sign(result.bars["position"][result.bars["position"] != 0].to_numpy())
    assert market.capture(result) > 0.7 and len(side) / np.count_nonzero(np.diff(side)) > 48


def test_the_network_finds_a_product_and_is_dropped_where_a_line_is_enough():
    def forecast(kind):
        session = new_session(Recipe.resolve("td3"), planted_market(kind, 0.25, years=2).training, "cpu")
        return session.states, session.results().report["forecast"]

    product, line = forecast("xor")[1], forecast("reversion")[1]
    assert product["networks"] > 0 == line["networks"] and min(product["evidence"], line["evidence"]) > 15


def test_a_correction_that_is_mostly_noise_is_no_improvement():
    signal, noise, junk = torch.randn(3, 20_000, generator=torch.Generator().manual_seed(0))
    every, folds = torch.ones(20_000, dtype=torch.bool), Folds.of(20_000, 10_000, 2, 0)
    targets = Targets.of(0.1 * signal + noise, every, every, folds)
    corrections = torch.stack([0.1 * signal, 0.1 * signal + 0.2 * junk], dim=1).chunk(2)
    right, noisy = targets.improvement(corrections, torch.zeros(2, 20_000))
    assert targets.evidence(corrections).min() > NETWORK_EVIDENCE and right > 10 and noisy < 0


def test_rewards_keep_the_costs_and_lose_the_luck():
    market = open_market(simulated_bars(3000, strength=0), spread=12, swap=0)
    session = new_session(Recipe.resolve("td3"), market, "cpu")
    experience, agents = session.experience, [TD3Agent(session.config, session, k) for k in range(5)]
    with torch.no_grad():
        experience.refresh(Population(agents, session.device), 0, np.random.default_rng(0))
    expected = experience.batch(torch.arange(len(experience)), experience.owners).reward.flatten()
    assert expected.std() < experience.total_rewards.std() / 4
    assert expected.mean() < 0 and float(expected.mean()) == pytest.approx(
        float(experience.total_rewards.mean()), rel=0.3
    )


def test_a_flat_version_says_whether_there_was_a_signal_before_costs():
    noise = notes_of(barsmith.train("linear", simulated_bars(6500, strength=0), **QUIET))
    costly = notes_of(barsmith.train("linear", simulated_bars(6500, strength=0.1), spread=200, **QUIET))
    assert "no clear signal, even before costs" in noise and "more years" in noise
    assert "There is a signal before costs" in costly and "lower costs" in costly
    assert re.findall(r"With (\S+) years .* under about (\S+) before costs", noise) == [("1", "3.0")]


def test_a_trainer_without_a_forecast_gets_the_same_advice():
    options = {"steps": 4, "settings": {"forecast": False}, "spread": 200}
    assert "signal before costs (t = " in notes_of(
        barsmith.train("td3", simulated_bars(6500), **options, **QUIET)
    )


def test_a_forecast_needs_held_out_bars(bars):
    for share, cause in ((0, "chosen on held-out bars"), (0.01, "0, or at least 0.05")):
        with pytest.raises(barsmith.InputError, match=cause):
            barsmith.train("linear", bars, settings={"validation": share}, **QUIET)


@pytest.mark.parametrize("parent", ["td3", "linear"])
def test_init_brings_its_forecast_to_new_bars_but_not_to_bars_that_it_has_seen(parent):
    bars = simulated_bars(9000, strength=0.1)
    barsmith.train(parent, bars[:8000], steps=2, **QUIET)

    def weights(frame, **init):
        session = new_session(Recipe.resolve("td3", **init), open_market(frame), "cpu")
        return torch.cat([each.forecast.linear.weight for each in session.pretrained])

    stored = weights(bars[:8000])
    torch.testing.assert_close(weights(bars[8100:], init="m@1"), stored)
    torch.testing.assert_close(weights(bars[:8000], init="m@1"), stored, rtol=0, atol=0)
    assert not torch.allclose(weights(bars[8100:]), stored, atol=0.005)
