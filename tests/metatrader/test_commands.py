"""`barsmith mt5` and the export script."""

import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import barsmith
from barsmith.market.clocks import clock
from barsmith.market.symbols import find_symbol
from barsmith.metatrader.installing import SOURCES, shift_table
from barsmith.metatrader.strategy import Strategy
from tests.metatrader.standin.program import Program
from tests.policies import Reversion

EXPORT = SOURCES / "Scripts/Barsmith/Export.mq5"


@pytest.fixture
def terminal(tmp_path):
    (tmp_path / "terminal/MQL5/Indicators").mkdir(parents=True)
    return tmp_path / "terminal"


@pytest.fixture
def package(broker, monkeypatch):
    monkeypatch.setitem(sys.modules, "MetaTrader5", broker)
    return broker


def settings(terminal):
    lines = (terminal / "MQL5/Experts/Barsmith/rule/Settings.mqh").read_text("utf-8-sig").splitlines()
    return dict(line.split(maxsplit=2)[1:] for line in lines if line.startswith("#define"))


def test_install_puts_everything_in_place_and_says_what_is_left(rule, terminal, cli):
    done = cli("mt5", "install", "rule", "--terminal", terminal)
    assert (terminal / "MQL5/Experts/Barsmith/rule/model.onnx").read_bytes() == rule.content
    for file in (
        "Experts/Barsmith/rule/rule.mq5",
        "Include/Barsmith/Grpc.mqh",
        "Scripts/Barsmith/Export.mq5",
    ):
        assert (terminal / "MQL5" / file).is_file()
    for words in ("assumed to be NY+7", "F7", "models promote rule@1", "127.0.0.1", "demo account"):
        assert words in done.stdout
    expected = {"DEFAULT_MODEL": '"rule@live"', "DEFAULT_MAX_SPREAD": "60.0", "DEFAULT_DAILY_LOSS": "5.0"}
    assert settings(terminal).items() >= expected.items()
    assert barsmith.Registry().aliases("rule") == {}


def test_install_takes_guards_and_a_loose_file(rule, terminal, tmp_path, cli):
    (tmp_path / "rule.onnx").write_bytes(rule.content)
    options = ["--max-lots", 2, "--magic", 9, "--timezone", "UTC+2", "--json"]
    done = json.loads(
        cli("mt5", "install", tmp_path / "rule.onnx", "--terminal", terminal / "MQL5", *options).stdout
    )
    assert (done["magic"], done["clock"]) == (9, "UTC+2")
    assert settings(terminal).items() >= {"DEFAULT_MAX_LOTS": "2.0", "DEFAULT_NATIVE": "true"}.items()


def test_install_in_another_letter_case_is_the_same_ea(rule, terminal, cli):
    def install(model, *options):
        return json.loads(cli("mt5", "install", model, "--terminal", terminal, "--json", *options).stdout)

    first, again = install("rule@1"), install("RULE@1")
    assert again == first
    assert install("rule", "--magic", 9)["magic"] == install("Rule")["magic"] == 9
    assert "old magic number, 9" in " ".join(install("rule", "--magic", 10)["steps"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_ea_that_is_installed_keeps_its_name_and_magic_number(encoding, rule, terminal, cli):
    folder = terminal / "MQL5/Experts/Barsmith/RULE"
    folder.mkdir(parents=True)
    (folder / "RULE.mq5").write_text("old")
    assert "--magic" in cli("mt5", "install", "rule", "--terminal", terminal).stderr
    (folder / "Settings.mqh").write_text("#define DEFAULT_MAGIC 77\n", encoding)
    done = json.loads(cli("mt5", "install", "rule", "--terminal", terminal, "--json").stdout)
    assert (done["magic"], done["follows"], Path(done["expert"]).name) == (77, "rule@live", "RULE.mq5")
    assert [path.name for path in folder.parent.iterdir()] == ["RULE"]


def test_run_has_one_magic_number_for_any_letter_case(server, package, cli, monkeypatch):
    def stop(seconds):
        raise KeyboardInterrupt

    def magic(*words):
        said = cli("mt5", "run", *words).stderr
        assert "Guards: max lots the broker's, max spread 60, daily loss 5%" in said
        return int(re.search(r"magic (\d+)", said)[1])

    monkeypatch.setattr("barsmith.cli.mt5.time", SimpleNamespace(sleep=stop))
    assert magic("RULE") == magic("Rule@1", "--server", server.address) == magic("rule@1")
    package.open(0, 0.1, earlier := Strategy.of("bridge/RULE").magic)
    assert magic("RULE") == earlier != magic("rule")


def test_the_manual_names_the_inputs_as_the_dialog_shows_them():
    manual = (Path(__file__).parents[2] / "docs/metatrader.md").read_text("utf-8")
    shown = re.findall(
        r"^input .*// (.*)", (SOURCES / "Experts/Barsmith/Expert.mq5").read_text(), re.MULTILINE
    )
    assert len(shown) > 10
    assert [name for name in shown if f"| {name} |" not in manual] == []


def test_an_empty_folder_serves_for_copying(rule, terminal, tmp_path, cli):
    for _ in range(2):
        assert "1. Copy" in cli("mt5", "install", "rule", "--terminal", tmp_path / "new").stdout
    assert "Copy" not in cli("mt5", "install", "rule", "--terminal", terminal).stdout


def test_install_cautions_until_a_version_has_an_edge(rule, bars, terminal, cli):
    install = "mt5", "install", "rule", "--terminal", terminal, "--native"
    assert "rule@1 has not passed an out-of-sample test" in cli(*install).stdout
    barsmith.backtest(rule, bars, start=bars.index[1000], end=bars.index[2000])
    assert json.loads(cli(*install, "--json").stdout)["cautions"] == []


def test_install_names_the_models_clock_where_it_assumes_another(bars_file, terminal, cli):
    barsmith.publish(Reversion(), bars_file, name="rule", end="2020-03-01", timezone="Europe/Athens")
    assert "pass --timezone Europe/Athens" in cli("mt5", "install", "rule", "--terminal", terminal).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--daily-loss", 0], "--daily-loss cannot be"),
        (["--magic", 0], "magic"),
        (["--server", '"; evil'], "HOST:PORT"),
        (["--server", "127.0.0.1:443"], "port 443"),
        (["--timezone", "Mars"], "time zone"),
        (["--training-bars", "x.csv"], "--bars"),
    ],
)
def test_bad_options_write_nothing(options, message, rule, terminal, cli):
    done = cli("mt5", "install", "rule", "--terminal", terminal, *options)
    assert (done.exit_code, message in done.stderr) == (1, True)
    assert [path.name for path in (terminal / "MQL5").iterdir()] == ["Indicators"]


def test_a_folder_that_is_not_a_terminals_is_refused(rule, home, cli):
    assert "Open Data Folder" in cli("mt5", "install", "rule", "--terminal", home).stderr


def test_install_measures_how_often_two_feeds_agree(rule, bars, bars_file, terminal, tmp_path, cli):
    def agreement(frame, zone):
        frame.to_csv(tmp_path / "EURUSD.csv")
        feeds = ["--bars", tmp_path / "EURUSD.csv", "--timezone", zone, "--training-bars", bars_file]
        return json.loads(cli("mt5", "install", "rule", "--terminal", terminal, *feeds, "--json").stdout)[
            "agreement"
        ]

    in_utc = clock("NY+7").to_utc(bars.index.to_numpy().astype(np.int64)).astype("datetime64[s]")
    same = agreement(bars.set_axis(in_utc).rename_axis("time"), "UTC")
    assert (same["same_direction"], same["bars"] > 2000) == (1, True)
    noise = np.random.default_rng(0).integers(-50, 50, (len(bars), 1)) * 1e-5
    noisy = bars.assign(**(bars[["open", "high", "low", "close"]] + noise).round(5))
    assert 0.6 < agreement(noisy, "NY+7")["same_direction"] < 0.95


def test_the_training_feed_is_found_by_its_name(bars, bars_file, terminal, tmp_path, cli):
    barsmith.publish(Reversion(), bars_file, name="rule", end="2020-03-01")
    for name in (bars_file.name, "EURUSD_broker.csv"):
        bars.to_csv(tmp_path / name)
    done = cli("mt5", "install", "rule", "--terminal", terminal, "--bars", tmp_path / "EURUSD_broker.csv")
    assert f"{bars_file.name}. Decisions agree on 100.0%" in done.stdout


@pytest.mark.parametrize(
    "names", [("NY+7", "UTC"), ("Europe/Athens", "NY+7"), ("UTC+2", "Australia/Lord_Howe")]
)
def test_the_tables_convert_as_the_clocks_do(names):
    source, target = map(clock, names)
    starts, shifts = np.array(shift_table(source, target)).T
    random = np.random.default_rng(0).integers(10**9, 4 * 10**9, 50_000)
    times = np.r_[random, starts[starts > 10**9], starts[starts > 10**9] - 1]
    assert (times + shifts[starts.searchsorted(times, "right") - 1] == source.convert(times, target)).all()


@pytest.fixture(params=["script", "fetch"])
def export(request, tmp_path, cli, monkeypatch):
    """Saves a broker's bars and symbol either way, and returns the folder."""

    def save(broker):
        folder = tmp_path / "Files/Barsmith"
        if request.param == "script":
            library = request.getfixturevalue("build")(EXPORT)
            Program(library, EXPORT, broker, tmp_path, Commission=7.0).event("OnStart")
        else:
            monkeypatch.setitem(sys.modules, "MetaTrader5", broker)
            assert cli("mt5", "fetch", broker.symbol.name, "--commission", 7, "--out", folder).exit_code == 0
        return folder

    return save


def test_exports_are_what_train_reads(export, new_broker):
    broker = new_broker({"name": 'EUR/USD"é', "trade_stops_level": 30, "swap_short": 2.5, "volume_max": 50.0})
    broker.open_bar()
    folder = export(broker)
    assert sorted(file.name for file in folder.iterdir()) == ["EUR_USD_é.toml", "EUR_USD_é_H1.csv"]
    market = barsmith.open_market(folder / "EUR_USD_é_H1.csv", symbol=folder / "EUR_USD_é.toml")
    closed = broker.market.bars[: broker.bar]
    assert (market.bars.values == closed.values).all()
    assert (market.bars.utc == closed.utc).all()
    stated = {"name": 'EUR/USD"é', "commission": 7, "swap_long": -7, "swap_short": 2.5, "stops_level": 30}
    assert market.symbol.model_dump() == find_symbol("EURUSD").model_dump() | stated | {"max_lot": 50}


@pytest.mark.parametrize(
    ("mode", "points"), [(0, 0), (2, -7 * 1.25), (3, None), (4, -7), (5, -0.07 * 1.25 / 360 / 1e-5)]
)
def test_swap_is_exported_in_points(mode, points, export, new_broker):
    broker = new_broker({"swap_mode": mode, "swap_rollover3days": 5})
    broker.rates["close"][broker.bar - 1] = 1.25
    symbol = find_symbol(str(export(broker) / "EURUSD.toml"))
    assert (symbol.swap_long, symbol.triple_swap_day) == (pytest.approx(points), "friday")


def test_the_script_does_not_guess_a_commission(build, broker, tmp_path):
    script = Program(build(EXPORT), EXPORT, broker, tmp_path)
    script.event("OnStart")
    assert "commission" in script.log[0]
    assert not (tmp_path / "Files").exists()


@pytest.mark.parametrize("trade", [False, True])
def test_run_is_a_dry_run_unless_told(trade, rule, package, home, cli, monkeypatch):
    def next_bar(seconds):
        if package.bar > package.market.first + 5:
            raise KeyboardInterrupt
        package.finish_bar()
        package.open_bar()

    monkeypatch.setattr("barsmith.cli.mt5.time", SimpleNamespace(sleep=next_bar))
    monkeypatch.setattr("barsmith.metatrader.bridge.time", SimpleNamespace(time=package.utc))
    done = cli("mt5", "run", "rule", *["--trade"] * trade)
    assert (done.exit_code, done.stdout.count(": long ")) == (0, 8)
    assert bool(package.deals) == (home / "bridge").exists() == trade
    assert ("Dry run: nothing is sent" in done.stdout) != trade


def test_what_stops_run_and_fetch_is_named(rule, package, cli, monkeypatch):
    assert "no symbol 'EURUSD.m'" in cli("mt5", "run", "rule", "--symbol", "EURUSD.m").stderr
    assert "--same-market" in cli("mt5", "run", "rule", "--symbol", "GOLD").stderr
    assert "no H5 bars" in cli("mt5", "fetch", "EURUSD", "--commission", 0, "--timeframe", "H5").stderr
    package.connected = False
    assert "is it running" in cli("mt5", "run", "rule").stderr
    monkeypatch.setitem(sys.modules, "MetaTrader5", None)
    assert "pip install MetaTrader5" in cli("mt5", "run", "rule").stderr


def test_the_manuals_own_ea_gets_a_decision(build, server, broker, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/metatrader.md").read_text("utf-8")
    code = re.search(r"```mql5\n(.*?)```", manual, re.DOTALL)[1]
    source = tmp_path / "Own.mq5"
    source.write_text(code.replace("50051", str(server.port)).replace("eur@live", "rule@1"))
    expert = Program(build(source), source, broker, tmp_path)
    broker.open_bar()
    expert.event("OnTick")
    assert re.fullmatch(r"Long [\d.]+ lots", expert.chart)
