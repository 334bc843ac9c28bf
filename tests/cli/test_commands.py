import json

import pytest
import torch

from barsmith import Registry

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")


@pytest.fixture
def files(bars, bars_file, tmp_path):
    bars[:300].to_csv(tmp_path / "EURUSD_short.csv")
    bars[:600].to_csv(tmp_path / "GBPUSD.csv")
    bars[:600].to_csv(tmp_path / "unnamed.csv")
    bars[:2400:4].to_csv(tmp_path / "EURUSD_H4.csv")
    holed = bars[:600].copy()
    holed.iloc[400, 3] = float("nan")
    holed.to_csv(tmp_path / "EURUSD_nan.csv", na_rep="NaN")
    (tmp_path / "junk.onnx").write_text("junk")
    return {"good": bars_file, "folder": tmp_path}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train td3 --name m --bars {folder}/missing.csv", "missing.csv"),
        ("train td3 --name m --bars {folder}/EURUSD_short.csv", "Too few bars"),
        ("train td3 --name m --bars {folder}/EURUSD_nan.csv", "close"),
        ("train td3 --name m --bars {folder}/unnamed.csv", "pass --symbol"),
        ("train td3 --name m --bars {good} --from 2031-01-01", "No bars lie between"),
        ("train td3 --name m --bars {good} --symbol WHAT", "Unknown symbol"),
        ("train td3 --name m --bars {good} --timezone Mars", "Unknown time zone"),
        ("train td3 --name m --bars {good} --set gama=1", "did you mean 'gamma'"),
        ("train td3 --name m --bars {good} --set gamma=2", "'gamma' cannot be '2'"),
        ("train td3 --name m --bars {good} --set gamma", "KEY=VALUE"),
        ("train td3 --name m --bars {good} --set sizing.rsk=1", "'sizing.rsk'"),
        ("train td3 --name m --bars {good} --set encoder=conv", "--encoder"),
        ("train td3 --name m --bars {good} --set features=rsy", "did you mean 'rsi'"),
        ("train td3 --name m --bars {good} --set sizing.both_sides=1 --account netting", "hedging"),
        ("train td3 --name m --bars {good} --config {folder}/none.toml", "none.toml"),
        ("train td3 --name m --bars {good} --steps 0", "--steps cannot be"),
        ("train td3 --name m --bars {good} --init nobody", "no model 'nobody'"),
        ("train td4 --name m --bars {good}", "did you mean 'td3'"),
        ("train td3 --name ../m --bars {good}", "cannot name a model"),
        pytest.param("train td3 --name m --bars {good} --device cuda", "CUDA was asked for", marks=no_gpu),
        ("backtest rule --bars {folder}/EURUSD_H4.csv --timezone NY+7", "trades H1 bars, but"),
        ("backtest rule --bars {folder}/GBPUSD.csv", "trades EURUSD, but these bars are GBPUSD"),
        ("backtest rule --bars {good} --to 2020-01-10", "Too few bars"),
        ("backtest rule@9 --bars {good}", "no version 9"),
        ("backtest {folder}/junk.onnx --bars {good}", "cannot load"),
        ("export nobody --out {folder}/x.onnx", "no model 'nobody'"),
        ("export rule --out {good}", "must end in .onnx"),
        ("backtest rule@live --bars {good}", "`barsmith models promote rule@1` gives it one"),
        ("backtest rule@v1 --bars {good}", "such as rule@latest, rule@1"),
        ("models rollback rule@1", "takes no version"),
        ("models rollback rule --alias canry", "no version with the alias 'canry'"),
        ("models promote rule.onnx", "needs a registered model"),
        ("models unpack {folder}/junk.onnx", "not a whole file"),
        ("models unpack {folder}/none.zip", "none.zip"),
    ],
)
def test_bad_input_gets_one_sentence_and_writes_nothing(cli, rule, files, home, line, message):
    result = cli(*(word.format(**files) for word in line.split()), "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: ") and result.stderr.count("\n") == 1 and message in result.stderr
    assert Registry().names() == ["rule"] and not (home / "runs").exists()


def test_a_corrupt_artifact_is_never_traded(cli, rule, bars_file):
    rule.version.path.write_bytes(rule.content.replace(b"EURUSD", b"EURUSX"))
    for command in ("backtest", "predict"):
        assert "rule@1 is damaged" in cli(command, "rule", "--bars", bars_file).stderr


def test_the_main_job_on_real_bars(cli, shared):
    bars = ("--bars", shared / "data/bars/EURUSD_H1_2021_2025_mt5.csv.gz", "--json")
    training = (
        "--symbol",
        "EURUSD",
        "--from",
        "2023-01-01",
        "--to",
        "2023-08-01",
        "--steps",
        20,
        "--set",
        "members=2",
    )
    trained = cli("train", "td3", *bars, *training, "--name", "eur")
    assert "3,614 bars" in trained.stderr and "12.00 USD" in trained.stderr
    assert json.loads(trained.stdout).keys() >= {"name", "version", "path"}
    tested = cli("backtest", "eur", *bars, "--from", "2023-08-01", "--to", "2023-09-01")
    figures = {
        "trades",
        "net_profit",
        "profit_factor",
        "sharpe",
        "max_drawdown_money",
        "max_drawdown_percent",
        "verdict",
    }
    assert json.loads(tested.stdout).keys() >= figures and json.loads(tested.stdout)["verdict"] != "in_sample"
    overlapping = cli("backtest", "eur", *bars, "--from", "2023-07-31 23:00", "--to", "2023-09-01")
    assert json.loads(overlapping.stdout)["verdict"] == "in_sample"
    assert json.loads(cli("predict", "eur@1", *bars).stdout)["buy"].keys() >= {
        "lots",
        "take_profit_distance",
        "stop_loss_distance",
    }


def test_the_demo_says_that_its_market_is_simulated(cli):
    result = cli("demo", "--steps", 10, "--json")
    assert "SIMULATED" in result.stderr and "gRPC" in result.stderr
    assert json.loads(result.stdout)["simulated"] and json.loads(result.stdout)["decision"]["version"] == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--from", "01/02/2020"], "--from cannot be '01/02/2020': write a date year first"),
        (["--deposit", "10,000"], "--deposit cannot be '10,000': write a plain number"),
        (["--encoder", "MLP"], "did you mean 'mlp'?"),
        (["--encoder", "gru"], "A one-file plugin needs --plugin"),
    ],
)
def test_a_slip_is_named_as_it_was_typed(cli, bars_file, words, message):
    assert message in cli("train", "td3", "--bars", bars_file, "--name", "m", *words).stderr


def test_a_mistyped_command_gets_a_suggestion(cli):
    assert "did you mean 'backtest'?" in cli("backtets").stderr


def test_help_shows_the_string_under_each_setting_also_an_inherited_one(cli):
    shown = " ".join(cli("train", "spot", "--help").stdout.split())
    assert "history=20 Bars of each feature in an observation." in shown
    assert "cycles= Turns of collecting" in shown
    assert "--deposit MONEY The opening balance. Default: 10000." in shown
