"""What goes wrong on Windows. Each case runs on every platform, and `.ci/windows` runs it under Wine."""

import errno
import json
import os
import shutil
import socket
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

import barsmith
from barsmith.market.clocks import Clock
from tests.workflows.test_importing import ADAPTER, network

FADER = Path(__file__).parents[1] / "workflows" / "fader.py"
TD3 = {"steps": 20, "device": "cpu", "progress": False, "settings": {"members": 2, "round_steps": 20}}


@pytest.fixture
def run(cli):
    def run(*words):
        result = cli(*words)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in words else result.stdout

    return run


@pytest.fixture
def halves(bars, tmp_path):
    for number, half in enumerate((bars[:600], bars[600:1200])):
        half.to_csv(tmp_path / f"EURUSD_{number}.csv")
    return tmp_path / "EURUSD_*.csv"


def test_a_wildcard_stays_one_word(cli_process, run, rule, halves, tmp_path):
    result = cli_process("backtest", "rule", "--bars", halves.name, "--json", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    named = [word for file in sorted(tmp_path.glob(halves.name)) for word in ("--bars", file)]
    assert json.loads(result.stdout) == run("backtest", "rule", *named, "--json")


def test_no_result_overwrites_a_file_that_a_wildcard_matches(cli, rule, halves):
    result = cli("backtest", "rule", "--bars", halves, "--trades", halves.with_name("EURUSD_1.csv"))
    assert result.exit_code == 1 and "would overwrite" in result.stderr


def test_datasets_are_merged_by_a_wildcard(run, bars, tmp_path):
    for seed in range(2):
        settings = {"episodes": 2, "length": 50}
        barsmith.collect("random", bars[:500], out=tmp_path / f"{seed}.parquet", seed=seed, settings=settings)
    merged = run("datasets", "merge", tmp_path / "?.parquet", "--out", tmp_path / "all.parquet", "--json")
    assert merged["episodes"] == 4


def test_the_shell_or_barsmith_expands_variables(rule, tmp_path, monkeypatch):
    monkeypatch.setenv("EXPORTS", str(tmp_path))
    subprocess.run(
        f'"{sys.executable}" -m barsmith export rule --out "$EXPORTS/a.onnx"', shell=True, check=True
    )
    assert (tmp_path / "a.onnx").read_bytes() == rule.content


@pytest.mark.parametrize("option", ["--trades", "--report"])
def test_a_file_open_in_excel_is_named_before_the_work_starts(cli, rule, halves, held, option):
    (file := halves.with_name("result.csv")).write_text("old")
    with held(file):
        result = cli("backtest", "rule", "--bars", halves, option, file)
    assert result.exit_code == 1 and not result.stdout and file.read_text() == "old"
    assert f"{file}: Another program (such as Excel) has it open" in result.stderr


class AsOnWindows(datetime):
    @classmethod
    def fromtimestamp(cls, seconds, tz=None):
        if seconds < 0:
            raise OSError(errno.EINVAL, "Invalid argument")
        return datetime.fromtimestamp(seconds, tz)


@pytest.fixture
def old_days(bars, tmp_path, monkeypatch):
    """Days from 1962 to 1971."""
    for name, module in list(sys.modules.items()):
        if name.startswith("barsmith") and vars(module).get("datetime") is datetime:
            monkeypatch.setattr(module, "datetime", AsOnWindows)
    days = bars[:2500].set_axis(pd.bdate_range("1962-01-02", periods=2500, name="time"))
    days.to_csv(file := tmp_path / "EURUSD_D1.csv")
    return ["--bars", file, "--timezone", "America/New_York"]


def test_bars_before_1970_go_through_every_command(run, old_days, tmp_path):
    assert "1962-01-02" in run("data", "inspect", *old_days[1:])
    early, dataset = [*old_days, "--to", "1966-01-01"], tmp_path / "old.parquet"
    assert "1965-12" in run("collect", "random", *early, "--episodes", 2, "--out", dataset)
    small = ["--steps", 20, "--set", "members=2", "--device", "cpu"]
    run("train", "td3", *early, "--dataset", dataset, *small, "--name", "old")
    assert "to 1966-01-01 (America/New_York)" in run("models", "show", "old")
    assert run("backtest", "old", *early, "--json")["verdict"] == "in_sample"

    rule = ["fader", "--plugin", FADER, "--device", "cpu"]
    for name, lag in ("fade", 2), ("other", 3):
        run("train", *rule, *early, "--name", name, "--set", f"lag={lag}")
    page, deals = tmp_path / "old.html", tmp_path / "deals.csv"
    later = [*old_days, "--from", "1966-01-03", "--report", page, "--trades", deals, "--json"]
    assert [run("backtest", name, *later)["trials"] for name in ("other", "fade")] == [1, 2]
    assert "1966-01-03" in page.read_text("utf-8") and "1966-01" in deals.read_text()
    run("walkforward", *rule, *old_days, "--folds", 2, "--jobs", 1, "--name", "walked")

    barsmith.read_bars(old_days[1])[:1500].to_csv(older := tmp_path / "EURUSD_older.csv")
    run("predict", "fade", "--bars", older, *old_days[2:])
    run("models", "pack", "fade", "--out", tmp_path / "fade.zip")
    run("models", "unpack", tmp_path / "fade.zip", "--name", "copy")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_imported_network_has_seen_the_years_before_1970_too(run, old_days, tmp_path):
    network(file := tmp_path / "net.onnx")
    until = ["--trained-until", "1965-12-31"]
    run("models", "import", file, "--adapter", ADAPTER, "--name", "net", *old_days, *until)
    assert "all up to 1966-01-01" in run("models", "show", "net")
    assert run("backtest", "net", *old_days, "--to", "1965-01-01", "--json")["verdict"] == "in_sample"


def test_what_was_stored_under_another_spelling_of_a_zone_opens(run, bars, bars_file, home, monkeypatch):
    with monkeypatch.context() as released:  # as release 0.1.0 did on Windows
        as_typed = Clock("europe/athens", "Europe/Athens")
        released.setattr("barsmith.market.bars.clock", lambda name: as_typed)
        barsmith.train("td3", bars[:900], name="eur", timezone="Europe/Athens", **TD3)
    assert barsmith.load("eur").card.clock == "europe/athens"
    run("models", "pack", "eur", "--out", pack := home.with_name("eur.zip"))

    more = TD3 | {"steps": 40, "resume": True, "timezone": "europe/athens"}
    assert barsmith.train("td3", bars[:900], name="eur", **more).card.clock == "Europe/Athens"

    shutil.rmtree(home)
    run("models", "unpack", pack)
    assert "(Europe/Athens)" in run("models", "show", "eur")
    run("predict", "eur", "--bars", bars_file, "--timezone", "EUROPE/ATHENS")


@pytest.mark.parametrize("option", ["--port", "--metrics-port"])
def test_a_port_that_hyper_v_has_reserved_gets_advice(cli, monkeypatch, option):
    bind = socket.socket.bind

    def refusing(self, address):
        if address[1] == 50051:  # WSAEACCES
            raise OSError(
                errno.EACCES, "An attempt was made to access a socket in a way forbidden", None, 10013
            )
        bind(self, address)

    monkeypatch.setattr(socket.socket, "bind", refusing)
    monkeypatch.setattr("gc.freeze", lambda: None)
    result = cli("serve", "--device", "cpu", "--port", 0, option, 50051)
    assert result.exit_code == 1 and "Hyper-V" in result.stderr and f"pass another {option}," in result.stderr


FAILURES = {  # as seen without msvcp140.dll
    "onnxruntime": "ImportError('DLL load failed while importing onnxruntime_pybind11_state')",
    "torch": "OSError(22, 'Module not found. Error loading \"c10.dll\" or one of its dependencies.')",
}


@pytest.fixture(params=FAILURES)
def without_visual_cpp(request, tmp_path, monkeypatch):
    (folder := tmp_path / "broken").mkdir()
    (folder / f"{request.param}.py").write_text(f"raise {FAILURES[request.param]}")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def test_a_missing_visual_cpp_runtime_is_explained(rule, without_visual_cpp, cli_process, bars_file):
    for words in (["demo"], ["train", "td3", "--bars", bars_file, "--name", "eur"]):
        result = cli_process(*words)
        assert result.returncode == 1 and "Traceback" not in result.stderr
        assert result.stderr.count("Visual C++ Redistributable") == 1
    for code in ("from barsmith import train", "from barsmith.learn import Session"):
        result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert "Visual C++ Redistributable" in result.stderr.splitlines()[-1]
    assert cli_process("models", "halt", "rule", "--flatten").returncode == 0


def test_other_import_errors_are_left_as_they_are(monkeypatch):
    monkeypatch.setitem(sys.modules, "barsmith.workflows.train", None)
    monkeypatch.delitem(vars(barsmith), "train", raising=False)
    with pytest.raises(ModuleNotFoundError):
        barsmith.train  # noqa: B018
