"""The rules on who may import what."""

import ast
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

import barsmith_server

ROOT = Path(__file__).parents[2]
PUBLIC = {
    "barsmith",
    "barsmith.learn",
    "barsmith.policy",
    "barsmith.policy.columns",
    "barsmith.sim",
    "barsmith.signature",
    "barsmith.testing",
}
PUBLIC |= {"barsmith.cli.output"}


def imports(folder):
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = (
                    [node.module]
                    if isinstance(node, ast.ImportFrom)
                    else [alias.name for alias in node.names]
                )
                yield from (module for module in modules if module.startswith("barsmith"))


def packages(folder):
    return {module.split(".")[0] for module in imports(folder)}


def test_imports_run_one_way():
    assert packages(ROOT / "proto") <= {"barsmith_proto"}
    assert packages(ROOT / "sdk") == {"barsmith", "barsmith_proto"}
    assert packages(ROOT / "server") == {"barsmith", "barsmith_proto", "barsmith_server"}


def test_the_source_folders_are_not_packages(tmp_path):
    code = "import importlib.util as u; print([n for n in ('sdk', 'server', 'proto') if u.find_spec(n)])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == "[]"


@pytest.mark.parametrize(
    "folder", [*sorted(ROOT.glob("plugins/barsmith_*")), ROOT / "examples"], ids=lambda path: path.name
)
def test_plugins_and_examples_use_public_names_and_declare_what_they_build_on(folder):
    assert {module for module in imports(folder) if module.split(".")[0] == "barsmith"} <= PUBLIC
    declared = getattr(import_module(folder.name), "requires", ()) if folder.name != "examples" else ()
    assert packages(folder) - {"barsmith", folder.name} == {f"barsmith_{name}" for name in declared}


@pytest.mark.parametrize("package", ["barsmith", "barsmith.learn", "barsmith.policy", "barsmith.sim"])
def test_every_public_name_resolves(package):
    module = import_module(package)
    assert find_spec(package) and len(module.__all__) >= 3
    assert all(
        callable(value)
        or isinstance(value, int | tuple | str | dict)
        or name in ("Listed", "Widths", "columns")
        for name in module.__all__
        for value in [getattr(module, name)]
    )


def test_only_training_imports_torch(rule, bars_file, cli_process, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with barsmith_server.running() as server:
        for words in [
            ["--help"],
            ["train", "td3", "--help"],
            ["backtest", "rule", "--bars", bars_file, "--to", "2020-02-01"],
            ["predict", "rule", "--bars", bars_file],
            ["predict", "rule@1", "--bars", bars_file, "--server", server.address],
        ]:
            result = cli_process(*words)
            assert result.returncode == 0 and "| click" in result.stderr.replace("  ", "").replace(
                "|click", "| click"
            )
            assert " torch\n" not in result.stderr, words


@pytest.mark.parametrize("words", [["--help"], ["train", "cic", "--help"], ["models", "list"]])
def test_light_commands_do_not_even_import_numpy(rule, cli_process, monkeypatch, words):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = cli_process(*words).stderr
    assert " pydantic\n" in imported and " numpy\n" not in imported
