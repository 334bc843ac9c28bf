import os
import subprocess
import sys
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, one to a core


@pytest.fixture(scope="session")
def shared():
    """The folder of real market data beside the checkout. Its licences keep it out of the project."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real market data in ../shared")
    return SHARED


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a Barsmith home of its own."""
    monkeypatch.setenv("BARSMITH_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def cli():
    """Runs a command in this process. An exception that would be a traceback fails the test."""
    from click.testing import CliRunner

    from barsmith.cli import main

    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def cli_process():
    """Runs a command in a fresh process."""

    def run(*words, **options):
        command = [sys.executable, "-m", "barsmith", *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run
