import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import barsmith
from barsmith import Registry, backtest, open_market, simulated_bars
from barsmith.registry.trials import Trial
from tests.policies import Reversion


def score_others(bars, count, **options):
    market = open_market(bars, **options)
    for number in range(count):
        Trial.of(f"other {number}", market).record()


def words(options):
    return ["--from", options["start"], "--to", options["end"]]


def test_the_figures_follow_from_the_record(rule, bars, unseen):
    result = backtest("rule", bars, **unseen)
    equity = np.r_[10_000, result.bars["equity"]]
    returns, figures = np.diff(equity) / equity[:-1], result.figures
    assert result.verdict == "edge"
    assert figures["net_profit"] == pytest.approx(equity[-1] - 10_000)
    assert figures["sharpe"] == pytest.approx(returns.mean() / returns.std() * np.sqrt(6261), rel=0.001)
    assert figures["sharpe_low"] < figures["sharpe"] < figures["sharpe_high"]
    assert figures["max_drawdown_money"] == pytest.approx((np.maximum.accumulate(equity) - equity).max())
    assert figures["turnover_lots"] == pytest.approx(result.deals["lots"].sum())
    profits = [result.comparison[f"costs_{scale}x"]["net_profit"] for scale in (0, 1, 2)]
    assert profits[0] > profits[1] == figures["net_profit"] > profits[2]


def test_only_later_bars_can_show_an_edge(rule, bars):
    assert backtest(rule, bars, start=bars.index[999], end=bars.index[2000]).verdict == "in_sample"
    earlier = bars[:1000].set_axis(bars.index[:1000] - np.timedelta64(364, "D"))
    result = backtest(rule, earlier)
    assert result.verdict == "unproven" and "come after these" in result.reason
    rule.card = rule.card.model_copy(update={"seen": None})
    result = backtest(rule, bars, start=bars.index[2000])
    assert result.verdict == "unproven" and "may have seen these" in result.reason
    assert result.figures["deflated_sharpe"] > 0.99


def test_trials_are_counted_once_and_only_on_their_own_bars(rule, bars, unseen, tmp_path):
    (tmp_path / "copy.onnx").write_bytes(rule.content)
    backtest(rule, bars, end=unseen["end"])
    backtest(tmp_path / "copy.onnx", bars, spread=20, **unseen)
    assert backtest(rule, bars, **unseen).trials == 1
    score_others(bars, 5, start=unseen["end"])
    score_others(simulated_bars(3000, seed=9), 5, **unseen)
    score_others(bars, 5, symbol="GBPUSD", **unseen)
    assert backtest(rule, bars, **unseen).trials == 1
    another_broker = bars.assign(**{name: bars[name] + 1e-4 for name in ("open", "high", "low", "close")})
    score_others(another_broker, 6, start=bars.index[1500])
    assert backtest(rule, bars, **unseen).trials == 4, "six trials on half of the bars count as three"


def test_trials_survive_concurrent_writers(bars):
    market = open_market(bars)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: Trial.of(str(number % 40), market).record(), range(80)))
    assert Trial.of("0", market).count() == 40


def test_a_damaged_or_newer_record_is_named(rule, bars, unseen, home):
    score_others(bars, 1)
    (path,) = (home / "trials").iterdir()
    for content, cause in ("{", "damaged"), ('{"format": 1}', "damaged"), ('{"format": 2}', "newer Barsmith"):
        path.write_text(content)
        with pytest.raises(barsmith.BarsmithError, match=cause):
            backtest(rule, bars, start=bars.index[2900])


def test_the_text_leads_with_the_verdict_and_states_its_conditions(rule, cli, bars_file, unseen):
    text = cli("backtest", "rule", "--bars", bars_file, *words(unseen), "--spread", 3).stdout
    assert text.startswith("Verdict on rule@1: edge\nA leak of later prices is the likely cause")
    for expected in ("lower spread than", "fills at the next open", "bars a year", "3.00 USD", "Costs took"):
        assert expected in text


def test_the_text_leads_with_a_loss_or_with_no_signal(rule, cli, bars, bars_file, unseen):
    barsmith.publish(Reversion(gain=0), bars[:1000], name="flat")
    for model, lead in (
        ("rule", "Lost money. Verdict on rule@1: unproven"),
        ("flat", "Found nothing to trade. Verdict"),
    ):
        assert cli(
            "backtest", model, "--bars", bars_file, *words(unseen), "--commission", 90
        ).stdout.startswith(lead)


def test_a_deposit_too_small_for_the_smallest_lot_is_explained(rule, bars, unseen, tmp_path):
    result = backtest(rule, bars, deposit=50, **unseen)
    assert result.verdict == "collapsed" and "smallest lot (0.01) risks too much" in result.reason
    assert result.figures["sharpe"] == 0 and result.figures["profit_factor"] is None
    result.write_report(tmp_path / "flat.html")
    assert "smallest lot" in backtest(rule, bars, deposit=600, **unseen).notes[0]


def test_one_bar_is_enough_for_a_report(rule, bars, tmp_path):
    result = backtest(rule, bars, start=bars.index[-1])
    assert result.verdict in ("too_few_trades", "collapsed")
    json.dumps(result.summary(), allow_nan=False)
    result.write_report(tmp_path / "one.html")


def test_backtest_prints_json_and_never_imports_torch(rule, bars_file, unseen, tmp_path):
    script = "import sys; from barsmith.cli import main; main(standalone_mode=False); "
    script += "sys.exit('torch' in sys.modules)"
    arguments = [
        "backtest",
        "rule",
        "--bars",
        bars_file,
        *words(unseen),
        "--json",
        "--report",
        tmp_path / "r.html",
    ]
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, check=True
    )
    keys = {"trades", "net_profit", "profit_factor", "sharpe", "max_drawdown_money", "max_drawdown_percent"}
    assert keys | {"verdict", "reason"} <= json.loads(done.stdout).keys()


def test_an_export_never_overwrites_the_bars(rule, cli, bars_file):
    result = cli("backtest", "rule", "--bars", bars_file, "--trades", bars_file)
    assert result.exit_code == 1 and "would overwrite" in result.stderr


def test_promotion_needs_an_edge_out_of_sample(rule, cli, bars, unseen):
    backtest(rule, bars, end=bars.index[1000])
    refused = cli("models", "promote", "rule")
    assert refused.exit_code == 1 and "no out-of-sample edge on record" in refused.stderr
    assert Registry().aliases("rule") == {}
    backtest(rule, bars, **unseen)
    assert backtest(rule, bars, start=bars.index[-20]).verdict == "too_few_trades"
    assert cli("models", "promote", "rule").exit_code == 0
    assert Registry().history("rule")["live"][0].items() >= {"forced": False, "verdict": "edge"}.items()


def test_force_is_recorded(rule, cli):
    assert "Forced" in cli("models", "promote", "rule", "--force").stderr
    assert json.loads(cli("models", "show", "rule", "--json").stdout)["promotions"][0]["forced"] is True
    assert "forced" in cli("models", "show", "rule").stdout


def test_a_good_stretch_does_not_outweigh_a_longer_test(rule, cli, bars, unseen):
    assert backtest(rule, bars, **unseen).verdict == "edge"
    backtest(rule, simulated_bars(3000, strength=0), start=unseen["start"])
    assert "gave unproven" in cli("models", "promote", "rule").stderr


def test_later_trials_count_against_an_earlier_edge(rule, cli, bars):
    brief = {"start": bars.index[1000], "end": bars.index[1300]}
    assert backtest(rule, bars, **brief).verdict == "edge"
    score_others(bars, 200, **brief)
    assert "201 trials have by now been scored" in cli("models", "promote", "rule").stderr


def test_the_verdict_travels_with_a_packed_version(rule, cli, bars, unseen, tmp_path, monkeypatch):
    backtest(rule, bars, spread=3, **unseen)
    cli("models", "pack", "rule", "--out", tmp_path / "rule.zip")
    monkeypatch.setenv("BARSMITH_HOME", str(tmp_path / "elsewhere"))
    cli("models", "unpack", tmp_path / "rule.zip")
    promoted = cli("models", "promote", "rule")
    assert promoted.exit_code == 0 and "lower spread" in promoted.stderr
    assert "edge, by backtest" in cli("models", "show", "rule").stdout


@pytest.mark.parametrize(("zone", "start"), [("NY+7", "2020-03-03T16:00"), ("UTC+10", "2020-03-04")])
def test_the_date_that_in_sample_advises_is_on_the_files_clock(rule, bars, zone, start):
    bars = bars[:1400].copy()
    bars.attrs = bars.attrs | {"clock": zone}
    assert backtest(rule, bars).reason.endswith(f"pass --from {start}.")
    assert backtest(rule, bars, start=start).verdict != "in_sample"
    assert f"from {start} on can show an edge: bring those" in backtest(rule, bars, end=start).reason


def test_a_verdict_is_listed_with_the_days_that_were_tested(rule, cli, bars):
    backtest(rule, bars, start="2020-03-10", end="2020-03-12")
    shown = cli("models", "show", "rule").stdout
    assert "on 2020-03-10 to 2020-03-11." in shown and "2020-01-20T16:00 to 2020-03-03T16:00 (NY+7)" in shown
