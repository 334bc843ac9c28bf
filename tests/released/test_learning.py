"""Weights and checkpoints of release 0.1.0, whose feature `time` and validation score were different."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load as load_tensors

import barsmith
from barsmith.core.storage import runs_of
from barsmith.learn import ARTICLE, restore
from barsmith.learn.run import Run, packed, section
from barsmith.sim import Dataset
from barsmith.workflows.train import export_run

FILE, END = "EURUSD_H1.csv", "2020-03-03 16:00:00"
TD3 = {"members": 2, "history": 4, "hidden": "8", "encoder.hidden": "8", "round_steps": 20}
TD3 |= {"min_evidence": -100}
STILL = {"actor_learning_rate": 1e-12, "critic_learning_rate": 1e-12, "tau": 1e-12}


def train(algorithm="td3", **options):
    return barsmith.train(algorithm, FILE, end=END, device="cpu", progress=False, **options)


def resume(steps):
    return train(name="stopped", dataset="random.parquet", settings=TD3, steps=steps, resume=True)


def weights(model):
    return load_tensors(barsmith.load(model).version.read("weights.safetensors"))


def wanted_lots(model):
    return barsmith.backtest(model, FILE, end=END, deposit=1e6).bars["wanted_lots"].to_numpy()


def reads_the_old_calendar(model):
    """The mean of each feature over the same bars tells the calendars apart."""
    return torch.allclose(weights(model)["observer/mean"], weights("td3@1")["observer/mean"], atol=1e-4)


def test_inherited_weights_keep_their_calendar_for_generations(released):
    """The encoders must see what they saw, whichever members are then chosen."""
    market = barsmith.open_market(FILE, end=END)
    stored = barsmith.load("td3@1")
    then = stored.encode(market.bars, market.warmed_up(stored.card.window).range)[:, 2:]
    train(name="child", init="td3@1", settings=STILL, steps=2)
    train("spot", name="grandchild", init="child", settings=TD3 | STILL, steps=2)
    best = stored.version.manifest.provenance.training["policy"]["chosen"][0]
    for name in ("td3", "child", "grandchild"):
        session = restore(name, market)
        agent = session.recipe.trainer.build()
        session.evidence = lambda population, folds: [float(member == best) * 9 for member in range(2)]
        with torch.no_grad():
            now = agent.train(session).members[0].encode(session.observations).numpy()
        assert now == pytest.approx(then[:, : now.shape[1]], abs=1e-4)


def test_a_run_keeps_its_calendar_on_every_resume_and_a_new_one_does_not(released):
    for steps in (60, 80):
        assert reads_the_old_calendar(resume(steps).version)
    settings = TD3 | {"features": ARTICLE["features"]}
    assert not reads_the_old_calendar(
        train(name="stopped", dataset="random.parquet", settings=settings, steps=2).version
    )


def test_exporting_a_run_gives_what_resuming_it_does(released):
    described = runs_of("stopped")[-1] / "run.json"
    moved = {"bars": [str(Path(FILE).absolute())], "plugins": []}
    described.write_text(json.dumps(json.loads(described.read_text()) | moved))
    exported = export_run("stopped")
    assert wanted_lots(exported).any() and exported.content == resume(40).content


def test_old_scores_and_untrained_bests_do_not_outlive_a_resume(released):
    """Member 0's best is made an untrained one, with the high score that drift could give it."""
    folder = runs_of("stopped")[-1]
    tensors, facts = Run(folder).load("policy")
    tensors["loop/scores"][0] = facts["curve"][0]["scores"][0] = 99
    bias = "target.actor.layers.0.bias"
    tensors[f"best/{bias}"][0] += 1
    groups = {name.partition("/")[0] for name in tensors}
    (folder / "policy.safetensors").write_bytes(
        packed({group: section(tensors, group) for group in groups}, facts)
    )

    model = resume(40)
    assert torch.equal(weights(model.version)[f"policy/{bias}"][0], tensors[f"now/{bias}"][0])
    session = restore("stopped", Dataset.read("random.parquet").narrowed(barsmith.open_market(FILE, end=END)))
    session.recipe.trainer.build().train(session)
    report = model.version.manifest.provenance.training["policy"]
    assert report["scores"] == pytest.approx(session.results().report["policy"]["scores"], abs=1e-4)
    assert [point["step"] for point in report["curve"]] == [0, 20, 40]
