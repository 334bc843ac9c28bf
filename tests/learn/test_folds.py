"""Every bar both trains and validates, and no member learns anything from the bars that judge it."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import barsmith
from barsmith import open_market, simulated_bars
from barsmith.learn import (
    Agent,
    AgentConfig,
    Data,
    Folds,
    Rows,
    Trainer,
    Transitions,
    Update,
)
from barsmith.learn.catalog import Part
from barsmith.learn.data import Sampler
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session
from barsmith.policy import action_for

CPU, FREE = torch.device("cpu"), {"spread": 0, "swap": 0}
MSFFORMER = {
    "history": 24,
    "encoder.horizon": 6,
    "encoder.width": 8,
    "encoder.children": "4,6",
    "encoder.steps": 20,
}


@given(st.integers(200, 5000), st.floats(0.05, 0.5), st.integers(2, 20), st.integers(3, 600))
def test_blocks_cover_the_range_once_and_training_keeps_its_distance(rows, share, count, window):
    training_rows = rows - round(rows * share)
    folds = Folds.of(rows, training_rows, count, window)
    assert (folds.held_out.sum(0) == 1).all() and folds.blocks[-1] == range(training_rows, rows)
    for block, training in zip(folds.blocks, folds.training, strict=True):
        used = np.flatnonzero(training)
        assert np.maximum(block.start - used, used - block[-1]).min() == folds.purged + 1


def test_four_years_are_purged_by_nearly_a_whole_window():
    assert Folds.of(25_000, 20_000, 5, 256).purged == 250


def test_each_member_draws_all_the_rows_of_its_fold_and_no_others():
    folds = Folds.of(300, 240, 3, 10)
    sampler = Sampler(Rows([torch.arange(300)], 300, 4000), folds, 2, CPU)
    sampler.refresh()
    (drawn,) = sampler(torch.Generator().manual_seed(0))
    for member, rows in enumerate(drawn):
        assert rows.unique().tolist() == np.flatnonzero(folds.training[member // 2]).tolist()


class Memory(Agent):
    """Learns its rows by heart."""

    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 1))

    def updates(self):
        return [Update(self.loss, [self.layers], 0.01)]

    def loss(self, batch):
        return (self.layers(batch[0])[:, 0] - batch[1]).square().mean()

    def encode(self, observation):
        return self.layers(observation)

    def act(self, market, account):
        return action_for(market)


class Settings(AgentConfig):
    default_parts: ClassVar = {"encoder": "mlp", "reward": "equity"}


def memorising(data_of, settings=None, **parts):
    """A session on noise, and its fitted stage."""
    recipe = Recipe.resolve(Part("trainer", "memory", "barsmith", Trainer, Settings, ""), settings, **parts)
    session = new_session(recipe, open_market(simulated_bars(1500, strength=0), **FREE), "cpu")
    stage = session.stage_of_agents(
        "policy", lambda _: Memory(session.states.shape[1]), data_of(session), 250
    )
    return session, stage, session.fit(stage)


def all_rows(session):
    return Rows([session.states, session.returns()], len(session.states), 128)


def test_members_that_memorise_noise_score_nothing():
    session, _, fitted = memorising(all_rows)
    assert fitted.scores.max() < 2.5
    seen = replace(session.folds, blocks=(*session.folds.blocks[1:], session.folds.blocks[0]))
    with torch.no_grad():
        assert session.evidence(fitted.population, seen).min() > 8, (
            "on rows that they trained on, they do score"
        )


def test_data_that_cannot_be_split_is_judged_on_the_validation_rows_alone():
    class Plain(Data):
        def __init__(self, session):
            self.sample = Rows([session.states, session.returns()], session.training_rows, 128).sample

    _, stage, fitted = memorising(Plain)
    assert stage.size == 2 and fitted.scores.max() < 2.5


def test_rows_of_the_last_folds_frozen_encoder_serve_only_that_fold():
    session, stage, _ = memorising(all_rows, MSFFORMER, encoder="msfformer")
    assert stage.folds.blocks == session.folds.blocks[-1:]


def test_a_wrapper_that_hides_the_rows_of_experience_is_refused():
    class Wrapper(Data):
        def __init__(self, session):
            self.sample = session.experience.sample

    with pytest.raises(barsmith.BarsmithError, match=r"Wrapper must subclass barsmith\.learn\.Samples"):
        memorising(Wrapper)


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [("spot", {"neighbour_reward": 0.5, "neighbour_pool": 512}), ("spot", {}), ("msfformer", MSFFORMER)],
)
def test_no_stage_draws_a_transition_from_its_folds_block(
    bars, tmp_path, monkeypatch, algorithm, settings, offline
):
    dataset = str(tmp_path / "random.parquet") if offline else None
    if dataset:
        barsmith.collect("random", bars[:1200], out=dataset, progress=False)
    recipe = Recipe.resolve(algorithm, settings | {"round_steps": 2}, steps=6, dataset=dataset)
    session, drawn, draw = new_session(recipe, open_market(bars[:1200]), "cpu"), [], Transitions.batch

    def spy(self, index, fold):
        if (
            self.rows.any()
        ):  # before the first round, an empty buffer is drawn from once, and nothing is learned
            drawn.append(session.folds.training[fold, self.rows[:, index]].float().mean())
        return draw(self, index, fold)

    refresh = Sampler.refresh
    monkeypatch.setattr(Transitions, "batch", spy)
    monkeypatch.setattr(
        Sampler, "__call__", lambda self, g, call=Sampler.__call__: _once_ready(self, g, call, drawn)
    )
    monkeypatch.setattr(Sampler, "refresh", lambda self: setattr(self, "ready", True) or refresh(self))
    session.export = lambda policy: None
    recipe.trainer.build().train(session)
    assert len(drawn) >= 6 and min(drawn) == 1


def _once_ready(sampler, generator, call, drawn):
    """The first draw of a stage only finds out whether members can run stacked."""
    before, batch = len(drawn), call(sampler, generator)
    if not hasattr(sampler, "ready"):
        del drawn[before:]
    return batch


def test_a_folds_forecaster_and_forecast_do_not_change_with_its_block(bars):
    def fitted(frame):
        session = new_session(Recipe.resolve("msfformer", MSFFORMER), open_market(frame), "cpu")
        return [(each.encoder.forecaster.direct, each.forecast.linear.weight) for each in session.pretrained]

    nudged = bars[:1500].copy()
    nudged.iloc[-200:-1, nudged.columns.get_loc("close")] += 1e-6
    nudged["high"] = nudged[["high", "close"]].max(axis=1)
    same = [[*map(torch.equal, *pair)] for pair in zip(fitted(bars[:1500]), fitted(nudged), strict=True)]
    assert same == [[False, False]] * 4 + [[True, True]]
