import shutil

import numpy as np
import pytest
import torch

import barsmith
from barsmith.learn.buffers import equivalent_actions
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session
from barsmith.policy import Sizing, SizingConfig
from barsmith.sim import Dataset, VectorEnvironment, random_actions


def session_on(bars, dataset, settings=None, **options):
    recipe = Recipe.resolve("td3", settings, dataset=str(dataset))
    return new_session(recipe, barsmith.open_market(bars, **options), "cpu")


def test_transitions_are_what_the_simulator_gives(bars, tmp_path):
    out = tmp_path / "d.parquet"
    barsmith.collect("random", bars[:600], out=out, settings={"episodes": 1})
    session = session_on(bars, out, {"forecast": False})
    batch, deposit = (
        session.experience.batch(torch.arange(60), torch.tensor(0)),
        Dataset.read(out).column("equity")[0],
    )
    market = barsmith.open_market(bars, deposit=deposit).warmed_up(256)
    env = VectorEnvironment(market, session.data.sizing, session.data.scales, session.data.market.first)
    env.reset([0])
    held = []
    for step in range(60):
        assert torch.equal(session.states[env.rows][0], batch.observation[step])
        torch.testing.assert_close(env.account()[0], batch.account[step])
        before, row = env.simulator.accounts[0, 0], env.rows[0]
        after = env.simulator.until_next_decision(env.state().orders(batch.action[step : step + 1]))[0][0, 0]
        gain = (after / before - 1) / 0.01
        held.append(env.rows[0] - row)
        assert float(batch.reward[step]) == pytest.approx(gain / held[-1], abs=1e-5)
        assert float(session.experience.total_rewards[step]) == pytest.approx(gain, abs=1e-5)
    assert set(held) == {1, 3}
    assert torch.equal(batch.next_account[:-1], batch.account[1:])


def test_an_open_range_is_the_datasets_and_held_out_bars_are_not_trained_on(bars, dataset_file):
    session = session_on(bars, dataset_file)
    assert 1495 < len(session.data.market.bars) <= 1500
    for weights, held_out in zip(
        session.experience.weights(session.folds), session.folds.held_out, strict=True
    ):
        assert not held_out[session.experience.rows[:, weights]].any() and weights.float().mean() > 0.7


def test_the_forecast_fits_only_the_bars_that_were_logged(bars, tmp_path):
    barsmith.collect("random", bars, out=tmp_path / "d.parquet", settings={"episodes": 5, "length": 100})
    session = session_on(bars, tmp_path / "d.parquet")
    assert np.flatnonzero(session.targets.training.any(0)).tolist() == session.experience.rows[0].tolist()


def test_bars_outside_the_range_are_not_used_but_count_as_seen(bars, dataset_file):
    session = session_on(bars, dataset_file, end=bars.index[1000].to_pydatetime())
    assert session.experience.rows.max() < len(session.data.market) == 1000 - 256
    assert (
        max(period.end for period in session.results().seen) == Dataset.read(dataset_file).header.seen[0].end
    )
    assert any("count as seen" in note for note in session.results().notes)


def test_a_dataset_that_does_not_fit_is_refused(bars, dataset_file):
    changed = bars.copy()
    changed.loc[changed.index[700], "high"] += 1e-5
    cases = {
        "collected on other bars": lambda: session_on(changed, dataset_file),
        "this run has GBPUSD": lambda: session_on(bars, dataset_file, symbol="GBPUSD"),
        "sizing.max_stop=6": lambda: session_on(bars, dataset_file, {"sizing.max_stop": 5}),
        "only 0 of its transitions": lambda: session_on(bars[1600:], dataset_file),
        "There is no dataset": lambda: session_on(bars, "missing.parquet"),
    }
    for cause, session in cases.items():
        with pytest.raises(barsmith.BarsmithError, match=cause):
            session().experience  # noqa: B018


def test_other_costs_are_pointed_out(bars, dataset_file):
    session = session_on(bars, dataset_file, spread=3)
    assert len(session.experience)
    assert any("validation has spread 3" in note for note in session.results().notes)


def test_a_respelled_action_gives_the_same_exposure():
    rng, sizing = np.random.default_rng(0), Sizing(SizingConfig())
    actions = random_actions(rng, 1000)
    others = equivalent_actions(actions, rng)
    assert abs(others).max() <= 1 and abs(others - actions).mean() > 0.2
    torch.testing.assert_close(*(sizing.exposure(torch.from_numpy(each)) for each in (actions, others)))


def test_a_run_does_not_resume_on_a_changed_dataset(bars, dataset_file, tmp_path):
    dataset = shutil.copy(dataset_file, tmp_path / "d.parquet")
    options = {"name": "m", "dataset": dataset, "settings": {"members": 1}, "progress": False}
    model = barsmith.train("td3", bars[:1500], steps=4, **options)
    assert model.version.manifest.provenance.training["dataset"]["sha256"] == Dataset.read(dataset).digest
    barsmith.collect("random", bars[:1500], out=dataset, settings={"episodes": 26, "length": 100}, seed=1)
    with pytest.raises(barsmith.InputError, match="has changed since"):
        barsmith.train("td3", bars[:1500], steps=8, resume=True, **options)
