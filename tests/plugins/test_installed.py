"""Plugins as their authors ship them: built, installed, and found by entry point in a fresh process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import barsmith
from barsmith_server import running

EXAMPLES = Path(__file__).parents[2] / "examples"
CHECK_EXAMPLES = """
from barsmith.testing import check_trainer

check_trainer("moving-average")
check_trainer("ridge", settings={"features": "candle,time,stochastic", "feature.stochastic.period": 5})
check_trainer("td3", encoder="gru", regularizer="bc", settings={"batch_size": 32})
check_trainer("sb3-sac")
check_trainer("lightgbm", settings={"trees": "5,10"})
"""


def install(target, *packages):
    command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
    ]
    subprocess.run([*command, "--target", target, *packages], check=True, capture_output=True)
    return os.environ | {"PYTHONPATH": str(target)}


def fake_install(site, name, source):
    (site / f"{name}-1.0.dist-info").mkdir(parents=True)
    (site / f"{name}-1.0.dist-info" / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
    )
    (site / f"{name}-1.0.dist-info" / "entry_points.txt").write_text(f"[barsmith]\n{name} = {name}\n")
    (site / f"{name}.py").write_text(f"from barsmith import hookimpl\n{source}")


def test_every_example_keeps_the_contract(tmp_path):
    packages = [file.parent for file in EXAMPLES.glob("*/pyproject.toml")]
    assert len(packages) == 7
    result = subprocess.run(
        [sys.executable, "-c", CHECK_EXAMPLES],
        env=install(tmp_path / "site", *packages),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


def test_from_plugins_new_to_a_model_that_serves_after_uninstalling(
    cli, cli_process, bars, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert cli("plugins", "new", "my-idea").exit_code == 0
    assert "already exists" in cli("plugins", "new", "my-idea").stderr
    assert "already the name" in cli("plugins", "new", "td3").stderr
    installed = install(tmp_path / "site", "./my-idea")
    own_test = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "my-idea"], env=installed, capture_output=True, text=True
    )
    assert "1 passed" in own_test.stdout, own_test.stdout
    assert "boldness=5" in cli_process("train", "my-idea", "--help", env=installed).stdout
    barsmith.simulated_bars(8000, strength=0.3).to_csv("EURUSD.csv")  # enough bars to find the edge in
    words = "train my-idea --bars EURUSD.csv --name mine --steps 500 --set members=2"
    trained = cli_process(*words.split(), env=installed)
    assert "Kept" in trained.stderr, trained.stderr

    assert "my-idea" not in cli("plugins", "list").stdout  # this process never had it
    with running() as server, server.client() as client:
        assert client.predict("mine@1", bars).version == 1
    assert barsmith.backtest("mine", bars[:600]).figures["trades"] > 50


def test_a_faulty_plugin_is_named_and_stops_nothing_else(cli_process, tmp_path):
    hook = "@hookimpl\ndef register_{}(register):\n    {}\n"
    plugins = {
        "broken": ("import not_there", "failed to load: ModuleNotFoundError"),
        "misspelt": (
            hook.format("trainer", "pass"),
            "unknown hook 'register_trainer'; did you mean 'register_trainers'",
        ),
        "unmarked": ("def register_trainers(register): pass", "without @barsmith.hookimpl"),
        "arguments": (
            "@hookimpl\ndef register_trainers(registry): pass",
            "failed to load: PluginValidationError",
        ),
        "aclash": (
            hook.format("trainers", "register('td3', 'x:Y')"),
            "trainer 'td3', which 'td3' already has",
        ),
        "raising": (hook.format("features", "1 / 0"), "failed in register_features: ZeroDivisionError"),
        "needy": (
            "requires = ['broken']\n" + hook.format("rewards", "register('r', 'x:Y')"),
            "needs the plugin 'broken'",
        ),
        "good": (
            "import click\n"
            + hook.format(
                "commands", "register('hello', click.Command('hello', callback=lambda: print('hi')))"
            ),
            None,
        ),
    }
    for name, (source, _) in plugins.items():
        fake_install(tmp_path, name, source)
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    listed = {
        each["name"]: each
        for each in json.loads(cli_process("plugins", "list", "--json", env=env).stdout)["plugins"]
    }
    for name, (_, problem) in plugins.items():
        assert [problem in each for each in listed[name]["problems"]] == ([True] if problem else []), listed[
            name
        ]
    assert [part["name"] for part in listed["td3"]["parts"]] == ["td3"] and not listed["needy"]["parts"]
    hello = cli_process("hello", env=env)
    assert hello.stdout == "hi\n" and "Plugin 'broken' failed to load" in hello.stderr
    assert cli_process("models", "list", env=env).stderr == ""


def test_a_single_file_needs_no_packaging(cli_process, bars_file):
    plugin = ("--plugin", EXAMPLES / "moving_average" / "moving_average.py")
    assert "slow=48" in cli_process("train", "moving-average", "--help", *plugin).stdout
    result = cli_process(
        "train", "moving-average", "--bars", bars_file, "--name", "ma", "--set", "fast=3", *plugin, "--json"
    )
    assert json.loads(result.stdout)["version"] == 1


@pytest.mark.parametrize(
    ("source", "message"), [("def broken(:", "SyntaxError"), ("import sys; sys.exit(3)", "SystemExit")]
)
def test_a_single_file_that_fails_is_an_error(cli, tmp_path, source, message):
    (file := tmp_path / "mine.py").write_text(source)
    result = cli("plugins", "list", "--plugin", file)
    assert result.exit_code == 1 and f"Plugin 'mine.py' failed to load: {message}" in result.stderr
