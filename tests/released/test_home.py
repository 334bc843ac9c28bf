"""What a user stored with release 0.1.0 opens whole, and its verdicts are read under today's rule."""

import json
import shutil

import numpy as np
import pytest

import barsmith
from barsmith import Registry, backtest, read_bars, retrain
from barsmith.sim import Dataset
from barsmith_server import running

BARS = "EURUSD_H1.csv"


def shown(cli, model):
    return json.loads(cli("models", "show", model, "--json").stdout)


def test_versions_aliases_halts_and_datasets_open(released, cli):
    assert len(json.loads(cli("models", "verify", "--json").stdout)["verified"]) == 11
    assert Registry().aliases("good") == {"live": 2, "Demo": 2}
    assert shown(cli, "good@Demo")["promotions"][0]["forced"] is True
    assert cli("models", "rollback", "good").stdout == "good@live is now good@1.\n"
    assert all("sha256" in move for moves in Registry().history("good").values() for move in moves)
    assert shown(cli, "lucky")["halt"] == "flatten"
    assert len(Dataset.read("random.parquet")) > 500


def test_a_number_that_an_alias_has_named_is_not_used_again(released, home, fade):
    shutil.rmtree(home / "models/good/2")
    assert barsmith.train("fade", BARS, name="good", plugins=[fade], progress=False).version.number == 3


@pytest.mark.parametrize(
    ("model", "verdicts", "objection"),
    [
        ("good@1", ["edge"], None),
        ("steady@1", ["edge"], None),
        ("twin@1", ["edge"], None),
        ("twin@2", ["unproven"], "gave unproven"),
        ("cheap@1", ["edge"], "test those bars again"),
        ("stressed@1", ["edge", "unproven"], "it lost"),
        ("lucky@1", ["edge", "unproven", "unproven", "unproven"], "it lost"),
        ("dying@1", ["edge", "unproven"], "gave unproven"),
        ("dying@2", ["edge", "unproven"], "gave unproven"),
    ],
)
def test_verdicts_are_read_under_the_new_rule(released, cli, model, verdicts, objection):
    assert sorted(each["verdict"] for each in shown(cli, model)["verdicts"]) == verdicts
    promoted = cli("models", "promote", model)
    assert (promoted.exit_code == 1 and objection in promoted.stderr) if objection else not promoted.exit_code


def test_old_and_new_tests_make_one_record(released, cli):
    at = read_bars(BARS).index
    again = backtest("cheap", BARS, start=at[1000], end=at[2000])
    assert (again.verdict, again.objection) == ("edge", None)
    assert again.trials == 7, "the trials on record still count, and the same test is not a new one"
    assert "it lost" in backtest("stressed", BARS, start=at[1000], end=at[2000]).objection
    backtest("good@1", BARS, start=at[2000])
    assert "it lost" in cli("models", "promote", "good@1").stderr


@pytest.mark.parametrize("moved", [False, True])
def test_a_walk_forward_goes_on(released, cli, monkeypatch, tmp_path, moved, fade):
    if moved:
        monkeypatch.setenv("BARSMITH_HOME", str(tmp_path / "elsewhere"))
        assert cli("models", "unpack", "steady-1.zip").exit_code == 0
    bars, options = read_bars(BARS), {"plugins": [fade], "progress": False}
    longer = retrain("steady", bars[:2000], **options)
    assert (longer.verdict, longer.objection, len(longer.tables["folds"])) == ("edge", None, 2)
    assert longer.model.version.manifest.provenance.recipe["settings"]["validation_folds"] == 1
    retrain("steady", bars, **options)
    assert len(shown(cli, "steady@1")["verdicts"]) == 3
    assert cli("models", "promote", "steady@1").exit_code == 1


def test_a_record_that_a_later_walk_forward_overwrote_is_not_extended(released, fade):
    with pytest.raises(barsmith.BarsmithError, match="no walk-forward"):
        retrain("twin@1", BARS, plugins=[fade])
    assert retrain("twin@2", BARS, plugins=[fade], progress=False).record.market.terms.commission == 60


def test_a_pack_brings_its_verdict_and_can_be_packed_again(released, cli, monkeypatch, tmp_path):
    for place in ("second", "third"):
        monkeypatch.setenv("BARSMITH_HOME", str(tmp_path / place))
        assert cli("models", "unpack", "good-1.zip").stdout == "Unpacked as good@1.\n"
        assert cli("models", "promote", "good").exit_code == cli("models", "pack", "good").exit_code == 0


def test_the_token_and_the_journal_still_work(released, cli):
    assert json.loads(cli("journal", "replay", released["decision"], "--json").stdout)["same"]
    with running() as server:
        with barsmith.Client(server.address, token=released["token"]) as client:
            assert np.allclose(client.predict("td3@1", read_bars(BARS)[:2000]).orders, released["orders"])
        with barsmith.Client(server.address) as client, pytest.raises(barsmith.BarsmithError, match="token"):
            client.models()
