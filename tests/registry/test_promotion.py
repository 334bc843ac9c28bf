"""The gate reads a version's whole record, so no order of backtests can hide a loss."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import barsmith
from barsmith import Registry, backtest, open_market, publish, retrain, simulated_bars
from barsmith.learn import ARTICLE
from barsmith.market.symbols import BUILT_IN
from barsmith.registry.model import Model
from barsmith.registry.publishing import register
from tests.policies import Reversion
from tests.registry import users
from tests.registry.users import promotable

PRICES = ["open", "high", "low", "close"]
RULE = """
from barsmith import hookimpl
from barsmith.learn import Trainer
from tests.policies import Reversion

class Fixed(Trainer):
    def train(self, session):
        return Reversion()

@hookimpl
def register_trainers(register):
    register("fixed", Fixed)
"""


def then(early, late):
    """The bars of `early`, and then those of `late` at the same level."""
    rest = late[len(early) :].copy()
    rest[PRICES] = (rest[PRICES] * early["close"].iloc[-1] / rest["open"].iloc[0]).round(5)
    return pd.concat([early, rest])


def refusal(cli, model):
    result = cli("models", "promote", model)
    assert result.exit_code == 1 and "live" not in Registry().aliases(model.partition("@")[0])
    return result.stderr


@pytest.fixture(scope="module")
def weak():
    """An edge that the symbol's spread takes away."""
    return simulated_bars(9000, strength=0.025, seed=2)


@pytest.mark.parametrize("also_at_default_costs", [False, True])
def test_an_edge_at_too_low_a_cost_is_not_promoted(rule, cli, weak, unseen, also_at_default_costs):
    cheap = backtest(rule, weak, start=unseen["start"], spread=0, swap=0)
    assert cheap.verdict == "edge" and "It cannot be promoted" in cheap.notes[0]
    if also_at_default_costs:
        assert backtest(rule, weak, start=unseen["start"]).verdict == "unproven"
    assert "symbol's and its training's" in refusal(cli, "rule")


def test_neither_a_cheap_training_nor_a_cheap_symbol_lowers_the_costs_that_count(rule, cli, weak, unseen):
    model = publish(Reversion(gain=0.71), weak[:1000], name="cheap", spread=0, swap=0)
    assert backtest(model, weak, start=unseen["start"]).verdict == "edge"
    assert backtest(rule, weak, start=weak.index[1001], symbol=users.FREE).verdict == "edge"
    assert not promotable(model.version) and not promotable(rule.version)


def test_a_files_own_spreads_count_unless_the_training_overruled_them_too(rule, bars, unseen):
    wide = bars.assign(spread=90.0)
    assert backtest(rule, wide, spread=12, **unseen).verdict == "edge"
    assert not promotable(rule.version)
    model = publish(Reversion(gain=0.71), wide[:1000], name="placeholder", spread=12)
    assert backtest(model, wide, **unseen).verdict == "edge"
    assert promotable(model.version)


@pytest.mark.parametrize("cost", [{"commission": 60}, {"slippage": 30}, {"spread": 80}, {"swap": 900}])
def test_a_loss_at_a_higher_cost_stays_on_record(rule, cli, bars, unseen, cost):
    assert backtest(rule, bars, **unseen).verdict == "edge" and promotable(rule.version)
    assert backtest(rule, bars, **unseen, **cost).figures["net_profit"] < 0
    assert backtest(rule, bars, **unseen).verdict == "edge"
    assert "it lost" in refusal(cli, "rule")
    assert "it lost" in json.loads(cli("models", "show", "rule", "--json").stdout)["objection"]


def test_a_true_edge_survives_further_tests(rule, bars, unseen):
    backtest(rule, bars)
    assert not promotable(rule.version), "a test that begins in sample proves nothing"
    for options in ({}, {"commission": 3}, {"spread": 0}, {"deposit": 50}, {"max_lots": 0.05}):
        backtest(rule, bars, **unseen | options)
        assert promotable(rule.version)
    backtest(rule, bars, start=bars.index[1500], end=bars.index[1530])
    assert promotable(rule.version)


def test_a_backtest_takes_the_trainings_costs_and_account(cli, bars, bars_file, unseen, tmp_path):
    terms = {"commission": 7, "slippage": 2, "spread": 15, "swap": 9, "deposit": 50_000, "account": "netting"}
    model = publish(Reversion(), bars[:1000], name="dear", leverage=30, **terms)
    stated = backtest(model, bars, leverage=30, **unseen, **terms)
    (exported := tmp_path / "dear.onnx").write_bytes(model.content)
    for inherited in (backtest(model, bars, **unseen), backtest(exported, bars, **unseen)):
        pd.testing.assert_frame_equal(inherited.deals, stated.deals)
        assert inherited.record.market.terms == stated.record.market.terms
    assert "training: --spread 15 --commission 7" in cli("backtest", "dear", "--bars", bars_file).stdout
    assert backtest(model, bars, commission=1, **unseen).lowered_costs == ("commission",)

    in_yen = backtest(model, bars, currency="jpy", deposit=5e6, **unseen).record.market.terms
    assert in_yen.commission == pytest.approx(7 / 0.0075)
    broker = BUILT_IN["EURUSD"][0].model_copy(update={"spread": 25.0})
    costs = backtest(model, bars, symbol=broker, **unseen).record.market.costs
    assert (costs.spread, costs.commission) == (25, 7)


def test_leaving_out_the_trainings_commission_does_not_help(rule, cli, bars, unseen):
    backtest(rule, bars, **unseen)
    same_file = register(Model(rule.content), "dear", open_market(bars, commission=60))
    assert "test those bars again" in refusal(cli, "dear")
    assert backtest(same_file, bars, commission=0, **unseen).verdict == "edge"
    assert "it lost" in refusal(cli, "dear")


def test_one_good_month_among_many_is_no_edge(rule, cli, bars):
    market = then(bars[:1480], simulated_bars(7000, strength=0, seed=1))
    starts = market.index[1000:6500:480]
    ends = starts + pd.to_timedelta([29] + [28] * (len(starts) - 1), "D")  # the good one is the longest
    results = [backtest(rule, market, start=start, end=end) for start, end in zip(starts, ends, strict=True)]
    assert results[0].verdict == "edge" and sum(each.figures["net_profit"] for each in results) < 0
    assert "it lost" in refusal(cli, "rule")


def test_a_loss_seen_in_a_backtest_that_began_in_sample_counts(rule, cli, bars):
    market = then(bars[:1480], simulated_bars(4000, strength=-0.2))
    assert backtest(rule, market).verdict == "in_sample"
    assert backtest(rule, market, start=market.index[1000], end=market.index[1480]).verdict == "edge"
    assert "it lost" in refusal(cli, "rule")


def test_a_record_that_failed_needs_more_when_it_is_tested_again(rule, cli, unseen, home):
    market = simulated_bars(4000, strength=0.08, seed=2)
    once = backtest(rule, market, start=unseen["start"])
    assert 0.97 < once.figures["deflated_sharpe"] < 0.995 and promotable(rule.version)
    for folder in ("verdicts", "trials"):
        shutil.rmtree(home / folder)
    assert backtest(rule, market, start=unseen["start"], end=market.index[1300]).verdict == "unproven"
    assert backtest(rule, market, start=unseen["start"]).verdict == "edge"
    assert "needs a confidence of 99.5%" in refusal(cli, "rule")


def test_doubted_bars_earn_nothing_until_they_are_read_correctly(rule, cli, bars, unseen):
    doubted = replace(open_market(bars, **unseen), doubts=("The clock is wrong.",))
    result = backtest(rule, doubted)
    assert result.verdict == "unproven" and result.reason.endswith("The clock is wrong.")
    backtest(rule, replace(open_market(simulated_bars(3000, strength=-0.3), **unseen), doubts=("Wrong.",)))
    assert not promotable(rule.version)
    assert backtest(rule, bars, start=bars.index[2000], end=bars.index[2400]).verdict == "edge"
    assert "test those bars again" in refusal(cli, "rule")
    backtest(rule, bars, **unseen)
    assert promotable(rule.version)


@pytest.mark.parametrize("costs", [{}, {"spread": 5}])
def test_a_loss_that_retraining_sees_counts_against_the_version_that_made_it(walk, cli, bars, costs):
    assert walk(bars[:2000], folds=1, **costs).verdict == "edge" and promotable(Registry().resolve("wf@1"))
    retrain("wf", then(bars[:2000], simulated_bars(4500, strength=-0.3)), progress=False)
    assert all("not edge" in refusal(cli, version) for version in ("wf@1", "wf@2"))


def test_a_walk_forward_at_too_low_a_cost_is_not_promoted(walk, cli, weak):
    assert walk(weak, train_bars=1500, settings={"gain": 30}, spread=0, swap=0).verdict == "edge"
    assert "symbol's and its training's" in refusal(cli, "wf")


def test_walk_forwards_that_end_in_the_same_file_keep_their_own_records(cli, bars, tmp_path, monkeypatch):
    (plugin := tmp_path / "fixed.py").write_text(RULE)
    usual = {"plugins": [plugin], "folds": 1, "train_bars": 500, "jobs": 1, "progress": False}
    losing = simulated_bars(3000, strength=-0.3)
    runs = [("w", bars), ("other", losing), ("w", losing)]
    results = [barsmith.walkforward("fixed", market[:2000], name=name, **usual) for name, market in runs]
    assert len({each.model.content for each in results}) == 1
    assert [promotable(each.model.version) for each in results] == [True, False, False]
    assert len(json.loads(cli("models", "show", "w@2", "--json").stdout)["verdicts"]) == 1

    extended = retrain("w@1", bars, progress=False)
    assert extended.verdict == "edge" and extended.bars[:500].equals(results[0].bars[:500])
    for model in ("w@1", "w@2"):
        cli("models", "pack", model, "--out", tmp_path / f"{model}.zip")
    monkeypatch.setenv("BARSMITH_HOME", str(tmp_path / "elsewhere"))
    for model in ("w@1", "w@2"):
        assert cli("models", "unpack", tmp_path / f"{model}.zip").stdout == f"Unpacked as {model}.\n"
    assert [promotable(version) for version in Registry().versions("w")] == [True, False]


def test_terms_that_change_the_trades_count_as_trials(rule, bars, unseen):
    changes = [{}, {"daily_loss": 0.3}, {"max_lots": 0.02}, {"deposit": 3000}, {"min_support": 0.5}]
    changes += [{"daily_loss": 90}, {"commission": 2}, {"deposit": 3000, "spread": 20}]
    assert [backtest(rule, bars, **unseen, **each).trials for each in changes] == [1, 2, 3, 4, 4, 4, 4, 4]


def test_a_model_that_never_trades_is_no_trial(rule, bars, unseen):
    flat = publish(Reversion(gain=0), bars[:1000], name="flat")
    assert backtest(flat, bars, **unseen).verdict == "collapsed"
    backtest(flat, bars)
    assert backtest(rule, bars, **unseen).trials == 1


def test_no_sequence_of_backtests_promotes_more_than_7_in_100_without_skill():
    assert users.promotions(range(100)) <= 7
    assert users.promotions(range(100, 130), drift=0.05, long=0.85) <= 2


def test_an_edge_on_real_bars_that_costs_take_away_is_not_promoted(shared, cli):
    bars = barsmith.read_bars(shared / "data/bars/EURGBP_H1_2018_2026_mt5py.csv.gz")
    ridge = Path(__file__).parents[2] / "examples/ridge/ridge.py"
    options = {"plugins": [ridge], "settings": {"features": ARTICLE["features"]}, "progress": False}
    barsmith.train("ridge", bars, name="r", start="2019-01-01", end="2023-01-01", **options)
    assert backtest("r", bars, start="2023-01-01", spread=0, swap=0).verdict == "edge"
    assert "it lost" in refusal(cli, "r")
