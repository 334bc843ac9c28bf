"""One contract for every built-in, and proof that the contract can fail."""

import os
import subprocess
from itertools import count

import numpy as np
import pytest
import torch

import barsmith
from barsmith.core.errors import PluginError
from barsmith.export.parity import disagreement, sample_inputs
from barsmith.learn import Trainer
from barsmith.learn.catalog import Part, catalog
from barsmith.learn.loop import Loop
from barsmith.policy import Feature, Observing, Policy
from barsmith.signature import Outputs
from barsmith.testing import check_trainer

OLD_PYTHON = os.environ.get("BARSMITH_OLD_ONNXRUNTIME")
RUN_OLD = """
import sys, numpy, onnxruntime
assert onnxruntime.__version__.startswith("1.15.")
session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
numpy.savez("outputs.npz", *session.run(None, dict(numpy.load("inputs.npz"))))
"""
TRADES_AT_ONCE = {"cic": {"skills.least_exposure": 0}}  # or its barely trained skills are all flat
BUILT_IN = [
    name
    for name, part in catalog().parts("trainer").items()
    if catalog().plugins[part.plugin].version.startswith(("barsmith ", "built in"))
]


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_a_built_in_keeps_the_contract_and_agrees_on_onnxruntime_1_15(algorithm, bars, tmp_path):
    model = check_trainer(algorithm, settings=TRADES_AT_ONCE.get(algorithm))
    if not OLD_PYTHON:
        pytest.skip(
            "the contract holds; set BARSMITH_OLD_ONNXRUNTIME to a Python with onnxruntime 1.15 for the rest"
        )
    inputs = sample_inputs(model.open_market(bars), model.card.window, 16, 64)
    (tmp_path / "model.onnx").write_bytes(model.content)
    np.savez(tmp_path / "inputs.npz", **inputs._asdict())
    subprocess.run([OLD_PYTHON, "-c", RUN_OLD], cwd=tmp_path, check=True)
    with np.load(tmp_path / "outputs.npz") as old:
        assert old["arr_2"][:, 0].any()
        assert disagreement(model.run(inputs), Outputs(*old.values())) is None


@pytest.fixture
def offer(monkeypatch):
    return lambda kind, target: monkeypatch.setitem(
        catalog()._parts[kind], "mine", Part(kind, "mine", "barsmith", target, None, "")
    )


def test_a_trainer_with_its_own_randomness_fails(offer):
    seeds = count()

    class Unseeded(Trainer):
        def train(self, session):
            torch.manual_seed(next(seeds))
            return Observing(session.observer, torch.nn.Linear(session.observer.layout.width, 1))

    offer("trainer", Unseeded)
    with pytest.raises(AssertionError, match="not deterministic"):
        check_trainer("mine")


class LeastSquares(Trainer):
    def rows(self, session):
        return slice(None)

    def train(self, session):
        x, y = (table[self.rows(session)].double() for table in (session.observations, session.returns()))
        position = torch.nn.Linear(x.shape[1], 1, bias=False)
        position.weight.data = torch.linalg.solve(x.T @ x + 100 * torch.eye(x.shape[1]), x.T @ y).float()[
            None
        ]
        return Observing(session.observer, position)


class OneRowTooMany(LeastSquares):
    def rows(self, session):
        return slice(session.training_rows + 1)


class OnlyTheLatest(LeastSquares):
    def rows(self, session):
        return slice(-50, None)


class ScalesByAllRows(LeastSquares):
    def rows(self, session):
        return slice(session.training_rows)

    def train(self, session):
        policy = super().train(session)
        policy.network.weight.data /= policy.network(session.observations).detach().std()
        return policy


@pytest.mark.parametrize("trainer", [LeastSquares, OneRowTooMany, OnlyTheLatest, ScalesByAllRows])
def test_a_trainer_that_fits_on_its_validation_rows_fails(offer, trainer):
    offer("trainer", trainer)
    with pytest.raises(AssertionError, match="fits on its validation rows"):
        check_trainer("mine")


def test_a_trainer_may_choose_on_its_validation_rows_even_when_a_nudge_reverses_the_choice(offer):
    class Chooser(LeastSquares):
        def rows(self, session):
            totals.append(float(session.data.scales[session.training_rows :, 0].cumsum(0).sum()))
            return slice(int(totals[-1] != totals[0]), session.training_rows)

    totals = []
    offer("trainer", Chooser)
    check_trainer("mine")
    assert len(set(totals)) > 2


@pytest.mark.parametrize(
    ("ahead", "size", "complaint"),
    [
        (100, 1, "decides differently when later bars change"),
        (-100, 1, "trades differently through the server"),
        (-100, 0.01, "decides differently through the server"),  # too small for the smallest lot
    ],
)
def test_a_policy_that_reads_distant_rows_of_its_batch_fails(offer, ahead, size, complaint):
    """The batches of the export's own check are too small to show it."""

    class Distant(Policy):
        def encode(self, bars):
            sides, padding = bars.open[:, -1].sign() * size, torch.zeros(100)
            return torch.cat([sides, padding])[100:] if ahead > 0 else torch.cat([padding, sides])[:-100]

    offer("trainer", type("Mine", (Trainer,), {"train": lambda self, session: Distant()}))
    with pytest.raises(AssertionError, match=complaint):
        check_trainer("mine")


def test_a_checkpoint_that_forgets_the_optimizer_fails(monkeypatch):
    monkeypatch.setattr("barsmith.learn.optimizer.Optimizer.load", lambda self, state: None)
    with pytest.raises(AssertionError, match="does not resume"):
        check_trainer("td3", settings={"members": 1})


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda self, bars: bars.close.roll(-1, 1) - bars.close, "'mine' peeks at a later bar"),
        (lambda self, bars: bars.volume - bars.volume.mean(1, keepdim=True), "'mine' peeks at a later bar"),
        (
            lambda self, bars: (bars.close - bars.open).log(),
            "'mine' is NaN or infinite by the bar at 2020-01",
        ),
        (lambda self, bars: bars.close[:, -1], r"'mine' returns the shape \[\d+\]"),
        (lambda self, bars: bars.close.cummax(1).values, "cannot be exported.*cummax"),
    ],
)
def test_a_bad_feature_is_named_before_training_starts(offer, bars, monkeypatch, forward, message):
    offer("feature", type("Mine", (Feature,), {"forward": forward}))
    monkeypatch.delattr(Loop, "fit")
    with pytest.raises((PluginError, barsmith.TrainingError), match=message):
        barsmith.train("td3", bars, name="m", settings={"features": "candle,mine"}, progress=False)


def test_an_encoder_that_cannot_be_exported_is_refused_before_training_starts(
    offer, bars, monkeypatch, capfd
):
    class Spectrum(torch.nn.Module):
        def __init__(self, config, layout):
            super().__init__()

        def forward(self, observation):
            return torch.fft.rfft(observation).abs()

    offer("encoder", Spectrum)
    monkeypatch.delattr(Loop, "fit")
    with pytest.raises(barsmith.TrainingError, match=r"cannot be exported.*fft_rfft"):
        barsmith.train("td3", bars, name="m", encoder="mine", progress=False)
    assert capfd.readouterr() == ("", "")
