"""The manual agrees with the code: its links, commands, benchmarks, layers and client snippets."""

import re
import shlex
import tomllib
from pathlib import Path

import click
import pytest

from barsmith import Registry
from barsmith.cli import main
from barsmith_server import running

ROOT = Path(__file__).parents[2]
every_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))], ids=lambda page: page.name
)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@every_page
def test_commands_and_their_options_exist(page):
    for line in re.findall(r"(?:^ *|`)barsmith ([a-z][^`\n#]*)", page.read_text("utf-8"), re.MULTILINE):
        command, words = main, shlex.split(line)
        while isinstance(command, click.Group) and words:
            command = command.get_command(click.Context(command), words.pop(0))
        assert command, line
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", line)) <= known | {"--help"}, line


def test_the_readme_links_to_every_page():
    linked = {ROOT / path for path in re.findall(r"\]\((docs/[^)#]*)", prose(ROOT / "README.md"))}
    assert linked == set((ROOT / "docs").rglob("*.md"))


@every_page
def test_benchmarks_and_their_options_exist(page):
    for name, options in re.findall(r"python -m benchmarks\.([a-z_]+)([^`\n]*)", page.read_text("utf-8")):
        source = (ROOT / f"benchmarks/{name}.py").read_text("utf-8")
        for imported in re.findall(r"^from benchmarks\.(\w+) import .*options", source, re.MULTILINE):
            source += (ROOT / f"benchmarks/{imported}.py").read_text("utf-8")
        assert [each for each in re.findall(r"--[a-z-]+", options) if f'"{each}"' not in source] == [], name


def test_the_architecture_lists_the_layers_that_are_enforced():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"][
        "contracts"
    ]
    [layers] = [contract["layers"] for contract in contracts if contract.get("containers") == ["barsmith"]]
    section = prose(ROOT / "docs/architecture.md").split("\n## ")[1]
    listed = [re.findall(r"`(\w+)`", cell) for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)]
    assert listed == [layer.split(" | ") for layer in reversed(layers)]


def test_the_files_that_the_architecture_names_exist():
    sources = [*(ROOT / "sdk").rglob("*"), *(ROOT / "proto").rglob("*")]
    named = re.findall(r"`([\w/]+\.(?:py|mqh|mq5|proto))`", prose(ROOT / "docs/architecture.md"))
    assert named and [name for name in named if not any(path.match(name) for path in sources)] == []


def test_the_clients_snippets_run(rule, bars_file, monkeypatch):
    page = (ROOT / "docs/serving.md").read_text("utf-8")
    script = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)).replace('"eur', '"rule')
    Registry().promote(rule.version)
    monkeypatch.chdir(bars_file.parent)
    with running() as server:
        exec(script.replace("127.0.0.1:50051", server.address), names := {})
    assert names["decision"].name == "rule"
