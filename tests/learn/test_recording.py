"""Recorded steps on the CPU are quicker, and never different."""

import pytest
import torch
from torch import nn

from barsmith import open_market
from barsmith.learn import Data, Learner, Noise, Population, Stage, Update, recording
from barsmith.learn.loop import Loop
from barsmith.learn.progress import Progress
from barsmith.learn.recipe import Recipe
from barsmith.learn.recording import Recorded
from barsmith.learn.run import Run
from barsmith.learn.training import new_session

NEVER = -1
RECORDS_NOISE = torch.__version__ >= "2.13"


@pytest.fixture
def recordings(monkeypatch):
    made, start = [], Recorded.__init__
    monkeypatch.setattr(Recorded, "__init__", lambda self, *given: made.append(self) or start(self, *given))
    return made


class Fit(Learner):
    """Has what a recording must keep alive: noise, dropout, a running buffer and a scheduled one."""

    def __init__(self):
        super().__init__()
        self.layers, self.noise = nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.Linear(8, 1)), Noise()
        self.register_buffer("running", torch.tensor(0.0))
        self.register_buffer("scheduled", torch.tensor(1.0))

    def updates(self):
        return [Update(self.loss, [self.layers], 0.01)]

    def begin_round(self, step):
        self.scheduled.fill_(1 + step)

    def loss(self, batch):
        error = (self.layers(batch + self.noise.normal(*batch.shape)) - self.wanted(batch)).square().mean()
        self.running.add_(error.detach())
        return error * self.scheduled

    def wanted(self, batch):
        return batch[:, :1]


class ReadsAValue(Fit):
    def wanted(self, batch):
        return batch[:, :1] * batch.sum().item()


class Masks(Fit):
    def wanted(self, batch):
        return batch[batch < 2.7].mean()  # most batches keep the same number, so one check would not tell


class Indexes(Fit):
    def wanted(self, batch):
        return batch[batch[:, 0].argsort(), :1]


class UsesNumpy(Fit):
    def wanted(self, batch):
        return torch.from_numpy(batch.numpy()[:, :1] * 2)


class SchedulesInPython(Fit):
    def begin_round(self, step):
        self.factor = 1 + step

    def wanted(self, batch):
        return batch[:, :1] * getattr(self, "factor", 1)


class Batches(Data):
    def __init__(self, ragged):
        self.ragged = ragged

    def sample(self, generator):
        return torch.randn(
            int(torch.randint(8, 10 if self.ragged else 9, (), generator=generator)), 3, generator=generator
        )


@pytest.mark.parametrize(
    ("member", "members", "ragged", "replayed"),
    [
        (Fit, 1, False, True),
        (Fit, 3, False, True),
        (Fit, 3, True, True),
        (ReadsAValue, 1, False, False),
        (Masks, 1, False, False),
        (Masks, 3, False, False),
        (Indexes, 3, False, True),
        (UsesNumpy, 1, False, False),
        (SchedulesInPython, 1, False, False),
    ],
)
def test_a_loss_is_replayed_only_if_nothing_changes(monkeypatch, caplog, member, members, ragged, replayed):
    caplog.set_level("INFO", "barsmith")

    def fitted(patience):
        monkeypatch.setattr(recording, "CALLS_BEFORE_RECORDING", patience)
        torch.manual_seed(0)
        population = Population([member() for _ in range(members)], torch.device("cpu"))
        loop = Loop(Stage("fit", member, Batches(ragged), 30, round_steps=10), population, Run(), seed=0)
        return loop.fit(Progress(visible=False)).population.state(), *loop.train_step.recordings.values()

    (plain, _), (quick, recorded) = fitted(NEVER), fitted(3)
    torch.testing.assert_close(quick, plain, rtol=0, atol=0)
    if not RECORDS_NOISE:
        pytest.skip("the results are the same, but this torch may not record a random generator")
    assert bool(recorded.replay) == replayed
    assert ("'loss' runs without a recording, which is slower: " in caplog.text) != replayed


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("td3", {}),
        ("spot", {"regularizer.steps": 8, "max_critic_error": 2}),
        ("msfformer", {"encoder.steps": 8}),
        ("cic", {}),
    ],
)
def test_every_algorithm_is_replayed_and_learns_the_same(bars, monkeypatch, recordings, algorithm, settings):
    def weights(patience):
        monkeypatch.setattr(recording, "CALLS_BEFORE_RECORDING", patience)
        recordings.clear()
        recipe = Recipe.resolve(
            algorithm, settings | {"members": 2, "validation_folds": 2, "batch_size": 32}, steps=8
        )
        session = new_session(recipe, open_market(bars[:1200]), "cpu")
        session.export, session.evidence = lambda policy: None, lambda population, folds: [0.0] * 2
        recipe.trainer.build().train(session)
        return session.results().weights

    torch.testing.assert_close(weights(NEVER), weights(2), rtol=0, atol=0)
    if not RECORDS_NOISE:
        pytest.skip("the results are the same, but this torch may not record a random generator")
    assert len(recordings) >= 2 and all(each.replay and not each.needs_check for each in recordings)
