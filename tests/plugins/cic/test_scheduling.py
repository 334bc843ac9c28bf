import numpy as np
import pytest
import torch
from safetensors.torch import load as load_tensors

import barsmith
from barsmith import InputError
from barsmith.export.parity import sample_inputs
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session
from barsmith_cic.rollouts import SkillRollouts
from tests.plugins.cic.runs import SPLIT, TERMS, evaluation_of, quick, report_of

REUSE = {"skills_from": "cic"}


def traded(model, bars):
    return barsmith.backtest(model, bars, start=bars.index[SPLIT], **TERMS)


def outputs_of(model, bars):
    return model.run(sample_inputs(model.open_market(bars, **TERMS), model.card.window, 20, 20))


def weights_of(model, stage):
    stored = load_tensors(model.version.read("weights.safetensors"))
    return torch.cat([stored[name].flatten() for name in sorted(stored) if name.startswith(stage)])


def test_the_scheduler_beats_fixed_skills_on_later_bars(trained, bars):
    scheduled, profiles = traded(trained, bars).figures["sharpe"], evaluation_of(trained).profiles
    assert scheduled > 5
    for profile, sign in ((profiles[0], 1), (profiles[-1], -1)):
        fixed = quick(bars, settings=REUSE | {"fixed_skill": profile.skill})
        result = traded(fixed, bars)
        assert (result.bars["position"] * sign > 0).mean() > 0.75
        assert result.figures["sharpe"] < scheduled
        assert np.allclose(outputs_of(fixed, bars).extras[:, 1:], profile.skill, atol=1e-6)
        assert "policy" not in report_of(fixed)


def test_the_reported_skill_is_the_one_that_trades(trained, bars):
    assert trained.card.extras == ("wanted_lots", "skill_1", "skill_2", "skill_3", "skill_4")
    scheduled = outputs_of(trained, bars)
    assert scheduled.extras[:, 1:].std(axis=0).max() > 0.1
    row = np.abs(scheduled.extras[:, 0]).argmax()
    fixed = quick(bars, settings=REUSE | {"fixed_skill": scheduled.extras[row, 1:].tolist()})
    assert outputs_of(fixed, bars).orders[row] == pytest.approx(scheduled.orders[row], rel=1e-4)


def test_reused_skills_stay_frozen_and_their_bars_count_as_seen(trained, bars):
    later = quick(bars[1500:], settings=REUSE | {"members": 2})
    assert torch.equal(weights_of(later, "skills"), weights_of(trained, "skills"))
    assert torch.equal(weights_of(later, "observer"), weights_of(trained, "observer"))
    assert later.version.manifest.provenance.recipe["settings"]["skills_from"] == "cic@1"
    assert barsmith.backtest(later, bars[:600], **TERMS).verdict == "in_sample"


def test_init_keeps_the_skills_that_its_scheduler_knows(trained, bars):
    continued = quick(bars, steps=1, init="cic")
    assert torch.equal(weights_of(continued, "skills"), weights_of(trained, "skills"))
    with pytest.raises(InputError, match="brings its own skills"):
        quick(bars, settings={"skills_from": "quick"}, init="cic")


def test_reused_skills_keep_the_pretrained_encoder_that_they_read(bars):
    settings = {"history": 120, "encoder.steps": 2, "fixed_skill": "0,0,0,0"}
    first = quick(bars[:700], "cic", steps=2, settings=settings, encoder="msfformer")
    second = quick(bars[500:1200], settings=settings | REUSE, encoder="msfformer")
    assert torch.equal(weights_of(second, "encoder"), weights_of(first, "encoder"))


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        (REUSE | {"history": 6}, {}, "cic@1 were learned with history = 4, not 6"),
        (REUSE | {"sizing.max_stop": 9}, {}, "sizing.max_stop = 6.0, not 9.0"),
        (REUSE | {"skills.size": 3}, {}, "skills.size = 4, not 3"),
        (REUSE, {"encoder": "conv"}, "--encoder = mlp, not conv"),
        ({"skills_from": "rule"}, {}, "rule@1 has no skills"),
        ({"fixed_skill": "1,0"}, {}, "fixed_skill needs 4 numbers, not 2"),
        ({"fixed_skill": "2,0,0,0"}, {}, "less than or equal to 1"),
    ],
)
def test_what_cannot_work_is_refused(trained, rule, bars, settings, options, cause):
    with pytest.raises(InputError, match=cause):
        quick(bars, settings=settings, **options)
    assert "quick" not in barsmith.Registry().names()


def test_a_dataset_serves_stage_two_alone(trained, bars, tmp_path):
    dataset = tmp_path / "random.parquet"
    barsmith.collect("random", bars[:SPLIT], out=dataset, settings={"episodes": 2}, progress=False, **TERMS)
    with pytest.raises(InputError, match="--dataset forbids"):
        quick(bars, dataset=dataset)
    assert report_of(quick(bars, settings=REUSE, dataset=dataset))["policy"]["chosen"] == [0]


def test_neighbour_targets_change_what_the_critics_learn(bars):
    plain, borrowed = (
        report_of(quick(bars, steps=2, settings={"forecast": False, "neighbour_reward": share}))["policy"][
            "curve"
        ][-1]
        for share in (0, 1)
    )
    assert borrowed["losses"]["critic_loss"] < 0.8 * plain["losses"]["critic_loss"]


def test_skills_that_all_folds_share_never_see_what_follows_a_state(bars):
    session = new_session(Recipe.resolve("cic", {"forecast": False}), barsmith.open_market(bars), "cpu")
    seen = SkillRollouts(session.config.skills, session).states
    assert not (seen == session.states).all(1).any()
    torch.testing.assert_close(seen.sort(0).values, session.states.sort(0).values)


def test_a_short_run_reports_collapse_and_a_longer_resume_starts_stage_two_again(bars):
    short = quick(bars, steps=4)
    assert report_of(short)["skills"]["collapse"]
    assert any("have collapsed" in note for note in short.version.manifest.provenance.notes)
    assert quick(bars, steps=8, resume=True).content == quick(bars, "straight", steps=8).content


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_both_stages_are_captured_in_cuda_graphs(bars, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    quick(bars, steps=50, settings={"members": 2}, device="cuda")
    assert len(replays) > 80
