import json
import shutil

import numpy as np
import pandas as pd
import pytest

import barsmith
from barsmith import InputError, Registry, open_market, retrain
from barsmith.registry.trials import Trial
from barsmith.workflows.folds import FoldPlan


@pytest.mark.parametrize("anchored", [False, True])
def test_folds_tile_the_tests_and_never_train_on_them(bars, anchored):
    market = open_market(bars).warmed_up(100)
    plan = FoldPlan(folds=7, train_bars=1000, purge=10, anchored=anchored)
    folds = [*plan.cut(market), plan.final(market)]
    assert [fold.test_first for fold in folds] == [1110, *(fold.test_stop for fold in folds[:-1])]
    assert folds[-1].test_first == 3000
    for fold in folds:
        assert fold.train_stop == fold.test_first - 10
        assert fold.train_first == (100 if anchored else fold.train_stop - 1000)


def test_each_fold_is_refitted_and_the_final_model_carries_the_verdict(walk, cli, bars, trainings, home):
    result = walk(bars, train_bars=1000, purge=12)
    assert trainings.read_text().splitlines() == ["64 1064", "1026 2026", "1988 2988"]
    assert result.verdict == "edge" and result.trials == 1
    assert result.bars.index.equals(bars.index[1076:])
    folds = result.tables["folds"]
    assert folds["net_profit"].sum() == pytest.approx(result.figures["net_profit"])
    assert folds["trades"].sum() == result.figures["trades"]
    assert [str(version) for version in Registry().versions("wf")] == ["wf@1"]
    assert cli("models", "promote", "wf").exit_code == 0
    assert not any((home / "studies").iterdir())


def test_later_bars_change_nothing_before_them(walk, bars):
    altered = bars.copy()
    altered.iloc[2000:] = barsmith.simulated_bars(3000, strength=-0.3, seed=1).iloc[2000:]
    ours, theirs = (walk(each, folds=1).bars for each in (bars, altered))
    pd.testing.assert_frame_equal(ours[: bars.index[1998]], theirs[: bars.index[1998]])
    assert not ours.equals(theirs)


def test_retraining_extends_the_record_as_the_same_trial(walk, cli, bars, tmp_path):
    first = walk(bars[:2400], spread=15)
    bars[2400:2700].to_csv(month := tmp_path / "EURUSD_H1.csv")
    second = json.loads(cli("retrain", "wf", "--bars", month, "--timezone", "NY+7", "--json").stdout)
    assert (second["version"], second["verdict"], second["trials"], len(second["folds"])) == (2, "edge", 1, 3)
    bars.to_csv(month)
    third = retrain("wf", progress=False)
    assert third.trials == 1 and third.record.market.terms.spread == 15
    pd.testing.assert_frame_equal(third.bars[: len(first.bars) - 1], first.bars[:-1])
    alone = barsmith.backtest("wf@2", bars, start=bars.index[2700])
    stops = ["buy_stop_loss_distance", "sell_stop_loss_distance"]
    assert (third.bars[-300:][stops] == alone.bars[stops]).all(axis=1).mean() > 0.9, (
        "wf@2 trades the new bars"
    )
    assert cli("models", "promote", "wf@3").exit_code == 0


def test_a_packed_walk_forward_is_retrained_elsewhere_as_at_home(
    walk, cli, bars, fader, tmp_path, monkeypatch
):
    for number in range(3):
        Trial.of(f"other {number}", open_market(bars)).record()
    bars[:2400].to_csv(file := tmp_path / "EURUSD_H1.csv")
    walk(file, folds=1, timezone="NY+7")
    cli("models", "pack", "wf", "--out", tmp_path / "wf.zip")
    at_home = retrain("wf", bars, progress=False)
    monkeypatch.setenv("BARSMITH_HOME", str(tmp_path / "elsewhere"))
    cli("models", "unpack", tmp_path / "wf.zip", "--name", "moved")
    with pytest.raises(InputError, match="with --plugin"):  # though the file that the pack names is there
        retrain("moved", bars)
    with pytest.raises(InputError, match="pass --bars"):
        retrain("moved", plugins=[fader])
    elsewhere = retrain("moved", bars, plugins=[fader], progress=False)
    pd.testing.assert_frame_equal(elsewhere.deals, at_home.deals)
    assert elsewhere.trials == at_home.trials == 4


@pytest.mark.parametrize("factor", [0.994, 0.5])
def test_retraining_takes_a_file_that_a_dividend_or_a_split_has_rescaled(walk, bars, factor):
    walk(bars[:2400], folds=1)
    prices = ["open", "high", "low", "close"]
    rescaled = bars.assign(**(bars[prices] * factor).round(5))
    result = retrain("wf", rescaled, progress=False)
    assert result.record.market.bars.values[:, 3] == pytest.approx(bars["close"].to_numpy(), abs=5e-5)
    assert Trial.of("another", open_market(rescaled, start=bars.index[1500])).count() == 2


def test_a_record_keeps_the_weeks_in_which_its_clock_was_off(walk, bars):
    moved = bars.set_axis(bars.index.where(np.arange(3000) // 600 != 3, bars.index - pd.Timedelta(hours=3)))
    first = walk(moved[:2700], folds=1)
    assert first.record.market.bars.clock.slips
    pd.testing.assert_frame_equal(retrain("wf", moved[2600:], progress=False).bars[:1000], first.bars[:1000])


def test_a_deleted_models_record_does_not_pass_to_the_next_of_its_name(walk, rule, bars):
    shutil.rmtree(walk(bars[:2000], folds=1).model.version.folder.parent)
    Registry().publish("wf", {"model.onnx": rule.content}, rule.card, rule.version.manifest.provenance)
    with pytest.raises(barsmith.BarsmithError, match="no walk-forward"):
        retrain("wf", bars)


def test_retraining_refuses_what_would_falsify_the_record(walk, rule, bars, tmp_path, fader):
    walk(bars[:2000], folds=1)
    (edited := tmp_path / "fader.py").write_text(fader.read_text() + "\n# edited\n")
    for fresh, options, cause in [
        (bars[:2000], {}, "no bars after"),
        (bars[2300:], {}, "may not skip bars"),
        (barsmith.simulated_bars(3000, seed=9), {}, "not those that"),
        (bars, {"spread": 0}, "keeps the terms"),
        (bars, {"plugins": [edited]}, "moved or changed"),
        (None, {}, "pass --bars"),
    ]:
        with pytest.raises(InputError, match=cause):
            retrain("wf", fresh, **options)
    with pytest.raises(barsmith.BarsmithError, match="no walk-forward"):
        retrain("rule", bars)
    assert len(Registry().versions("wf")) == 1


def test_an_interrupted_walk_forward_resumes(cli, fader, bars_file, trainings):
    command = [
        "walkforward",
        "fader",
        "--plugin",
        fader,
        "--bars",
        bars_file,
        "--name",
        "wf",
        "--folds",
        2,
        "--jobs",
        1,
    ]
    trainings.with_suffix(".stop").touch()
    stopped = cli(*command)
    assert stopped.exit_code == 130 and "same command" in stopped.stderr and Registry().names() == []
    trainings.with_suffix(".stop").unlink()
    resumed = cli(*command)
    assert (
        resumed.stdout.startswith("Verdict on wf@1: edge") and "2 of 3 models were already" in resumed.stderr
    )
    assert len(trainings.read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"folds": 0}, "'folds' cannot be 0"),
        ({"folds": 200}, "Too few bars"),
        ({"train_bars": 50}, "Too few bars"),
        ({"jobs": 0}, "at least 1"),
        ({"name": "a/b"}, "cannot name a model"),
    ],
)
def test_a_bad_plan_is_refused_before_training(walk, bars, trainings, options, cause):
    with pytest.raises(InputError, match=cause):
        walk(bars, **options)
    assert not trainings.read_text()
