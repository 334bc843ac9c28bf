import json
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import torch

import barsmith
from barsmith import InputError, Registry, TrainingError
from barsmith.learn.progress import Progress
from barsmith.learn.validation import select_members
from tests import signalled

SMALL = {"members": 2, "round_steps": 20, "min_evidence": -1e9}


def train(bars, name="m", steps=30, settings=None, **options):
    options = {"device": "cpu", "progress": False} | options
    return barsmith.train("td3", bars, name=name, steps=steps, settings=SMALL | (settings or {}), **options)


def words(bars_file, *more):
    settings = [word for key, value in SMALL.items() for word in ("--set", f"{key}={value}")]
    return ["train", "td3", "--bars", bars_file, "--to", "2020-03-01", "--device", "cpu", *settings, *more]


def weights(model):
    return model.version.read("weights.safetensors")


def test_it_finds_a_planted_edge():
    bars, costs = barsmith.simulated_bars(9000, strength=0.3), {"spread": 6, "swap": 0}
    model = barsmith.train(
        "td3", bars[:6000], name="m", steps=1250, settings={"members": 2}, progress=False, **costs
    )
    result = barsmith.backtest(model, bars, start=bars.index[6000], **costs)
    assert result.figures["sharpe"] > 10  # the rule that knows the edge has about 15
    assert barsmith.backtest(model, bars[:6100], start=bars.index[5900]).verdict == "in_sample"


def test_on_noise_it_says_so_and_stays_flat():
    noise = barsmith.simulated_bars(3000, strength=0)
    model = barsmith.train("td3", noise[:2000], name="m", steps=250, settings={"members": 2}, progress=False)
    assert "No member did well" in model.version.manifest.provenance.notes[0]
    assert barsmith.backtest(model, noise, start=noise.index[2000]).figures["trades"] == 0


def test_members_earn_a_place_by_evidence():
    scores = torch.tensor([1.0, 5.2, 2.6, 6.0]).numpy()
    assert select_members(scores, 2.5) == [3, 1]
    assert select_members(scores, 6.5) == []


@pytest.mark.parametrize("first", [20, 27])
def test_n_steps_and_m_more_equal_n_plus_m(bars, first):
    train(bars[:900], steps=first)
    resumed, whole = train(bars[:900], steps=50, resume=True), train(bars[:900], "whole", steps=50)
    assert (resumed.content, weights(resumed)) == (whole.content, weights(whole))
    assert resumed.version.manifest.provenance.training == whole.version.manifest.provenance.training


def test_the_seed_decides_the_model_and_the_callers_randomness_is_untouched(bars):
    torch.manual_seed(5)
    models = [train(bars[:900], seed=seed) for seed in (1, 1, 2)]
    assert models[0].content == models[1].content != models[2].content
    assert torch.equal(torch.rand(3), torch.rand(3, generator=torch.Generator().manual_seed(5)))


def test_ctrl_c_loses_nothing(cli_process, cli, bars_file, home, tmp_path):
    arguments = words(bars_file, "--set", "round_steps=500", "--set", "members=1", "--name", "m")
    python = [sys.executable, signalled.__file__, "SIGINT", ctrl_c := tmp_path / "ctrl-c"]
    command = [*python, "-m", "barsmith", *map(str, arguments), "--steps", "1010"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while "step 101 " not in (line := process.stderr.readline()):
            assert line
        time.sleep(0.05)
        ctrl_c.touch()
        assert process.wait() == 130
        said = process.stderr.read()
    assert "--resume" in said and "Traceback" not in said and Registry().names() == []
    steps = int(said.split("Stopped at step ")[1].split()[0]) + 15

    assert cli("export", "m", "--out", so_far := tmp_path / "so_far.onnx").exit_code == 0
    assert barsmith.load(so_far).card.algorithm == "td3"
    assert cli(*arguments, "--steps", steps, "--resume").exit_code == 0
    assert cli_process(*arguments, "--steps", steps).returncode == 0  # and a fresh process gives the same
    assert weights(barsmith.load("m@1")) == weights(barsmith.load("m@2"))


def test_resume_names_what_changed(bars):
    with pytest.raises(barsmith.BarsmithError, match="no run to resume"):
        train(bars[:900], resume=True)
    train(bars[:900])
    with pytest.raises(InputError, match=r"gamma = 0\.95, not 0\.5"):
        train(bars[:900], settings={"gamma": 0.5}, resume=True)
    with pytest.raises(InputError, match="other bars"):
        train(bars[:901], resume=True)
    with pytest.raises(InputError, match="already taken 30 steps"):
        train(bars[:900], steps=10, resume=True)
    assert train(bars[:900], steps=31, resume=True).version.number == 2


def test_resume_takes_the_settings_that_are_left_out_from_the_run(bars):
    first = train(bars[:900], settings={"gamma": 0.7})
    assert train(bars[:900], resume=True).content == first.content


def test_a_forgotten_resume_does_not_cost_the_unfinished_run(bars):
    class StopAt(Progress):
        @contextmanager
        def bar(self, name, done, total):
            self.began = done
            yield lambda step, score: setattr(self, "stopping", step == self.last)

    def stopped(last, **options):
        progress = StopAt(visible=False)
        progress.last = last
        with pytest.raises(KeyboardInterrupt):
            train(bars[:900], progress=progress, **options)
        return progress.began

    assert [stopped(25), stopped(3), stopped(26, resume=True)] == [0, 0, 25]


def test_init_continues_from_the_weights_and_inherits_the_bars_seen(bars):
    parent = train(bars[:900], settings={"hidden": "8", "forecast": False})
    still = {"actor_learning_rate": 1e-12, "critic_learning_rate": 1e-12, "tau": 1e-12}
    child = barsmith.train(
        "td3", bars[1500:2400], name="child", init="m", steps=2, settings=still, progress=False
    )
    assert child.version.manifest.provenance.recipe["init"] == "m@1"
    assert parent.card.seen[0] in child.card.seen
    assert barsmith.backtest(child, bars[:600]).verdict == "in_sample"
    ours, theirs = (
        barsmith.backtest(each, bars[2400:2700], deposit=1e6).bars["wanted_lots"] for each in (child, parent)
    )
    assert ours.abs().max() > 0 and ours.to_numpy() == pytest.approx(theirs.to_numpy(), abs=1e-3)
    with pytest.raises(InputError, match=r"m@1 do not fit.*\[10, 16, 42\].*\[10, 8, 42\]"):
        train(bars[:900], "wider", init="m", settings={"hidden": 16})


def test_diverged_training_publishes_nothing(bars):
    with pytest.raises(TrainingError, match="diverged"):
        train(bars[:900], settings={"critic_learning_rate": 1e30})
    assert Registry().names() == []


@pytest.mark.parametrize(
    "options",
    [
        {"encoder": "conv", "settings": {"shared_encoder": False}},
        {
            "settings": {
                "sizing.mode": "absolute",
                "sizing.both_sides": True,
                "reward.idle_penalty": 0.1,
                "members": 1,
            }
        },
    ],
)
def test_the_articles_options_train_and_trade(bars, options):
    assert barsmith.backtest(train(bars[:900], **options), bars[:400], deposit=1e6).figures["trades"] > 0


def test_a_deposit_too_small_for_the_smallest_lot_is_pointed_out(bars):
    assert "smallest lot" in " ".join(train(bars[:900], deposit=50).version.manifest.provenance.notes)


def test_settings_come_from_a_file_and_set_wins(cli, bars_file, tmp_path):
    (config := tmp_path / "run.toml").write_text(
        "gamma = 0.25\ntau = 0.5\n[sizing]\nrisk = 0.02\n[feature.rsi]\nperiod = 7\n"
    )
    result = cli(
        *words(bars_file, "--name", "m", "--steps", 2, "--config", config, "--set", "tau=0.125", "--json")
    )
    used = barsmith.load(json.loads(result.stdout)["name"]).version.manifest.provenance.recipe["settings"]
    assert (used["gamma"], used["tau"], used["sizing"]["risk"], used["feature"]["rsi"]) == (
        0.25,
        0.125,
        0.02,
        {"period": 7},
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_on_cuda_graphs_replay_exactly_what_eager_steps_do(bars, monkeypatch):
    from barsmith.learn import train_step as train_step

    captured = []
    capture = train_step.TrainStep._capture
    monkeypatch.setattr(
        train_step.TrainStep, "_capture", lambda self, due: captured.append(due) or capture(self, due)
    )
    train(bars[:900], steps=27, device="cuda")
    graphed = train(bars[:900], steps=50, device="cuda", resume=True)
    monkeypatch.setattr(train_step, "WARM_UP_STEPS", 10**9)
    assert len(captured) == 5  # one of the forecast, and two of the policy in each run
    assert weights(graphed) == weights(train(bars[:900], "eager", steps=50, device="cuda"))
