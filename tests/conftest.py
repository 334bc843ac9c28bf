import errno
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from threading import Timer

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


@pytest.fixture(scope="session")
def bars():
    """Simulated EURUSD hours with a strong planted edge. Copy before changing."""
    from barsmith import simulated_bars

    return simulated_bars(3000, strength=0.3)


@pytest.fixture(scope="session")
def bars_file(bars, tmp_path_factory):
    path = tmp_path_factory.mktemp("bars") / "EURUSD_H1.csv"
    bars.to_csv(path)
    return path


@pytest.fixture(scope="session")
def _built_rule(bars):
    from barsmith import open_market
    from barsmith.export.build import build_model
    from barsmith.policy import SizingConfig
    from barsmith.runtime.card import Period
    from tests.policies import Reversion

    market = open_market(bars[:1000]).warmed_up(256)
    seen = [Period.of(market.period)]
    return build_model(
        Reversion(), market, algorithm="rule", window=256, sizing=SizingConfig(), seen=seen
    ), market


@pytest.fixture
def rule(_built_rule, home):
    """`rule@1` in this test's registry. It trades EURUSD H1 often, and saw the first 1000 `bars`."""
    from barsmith.registry.model import Model
    from barsmith.registry.publishing import register

    model, market = _built_rule
    return register(Model(model.content), "rule", market)


@pytest.fixture
def held(monkeypatch):
    """`with held(path):` keeps a file open, as another program would. With `seconds`, only for that long.

    Where an open file hinders nobody, Windows' rule is imitated: neither the file nor a folder above it can
    be replaced, renamed or removed.
    """
    files = {}

    def refusing(step):
        def change(*paths, **options):
            for path in (Path(os.path.abspath(each)) for each in paths):  # noqa: PTH100
                if any(file.is_relative_to(path) and not files[file].closed for file in files):
                    raise PermissionError(errno.EACCES, "Access is denied", os.fspath(paths[0]))
            return step(*paths, **options)

        return change

    if os.name != "nt":
        for name in ("replace", "rename", "unlink"):
            monkeypatch.setattr(os, name, refusing(getattr(os, name)))

    @contextmanager
    def hold(path, seconds=None):
        with path.open("rb") as files[path], monkeypatch.context() as patched:
            if seconds:
                Timer(seconds, files[path].close).start()
            else:
                patched.setattr("barsmith.core.storage.RETRY_SECONDS", 0.1)
            yield

    return hold


@pytest.fixture(scope="session")
def fader():
    return Path(__file__).parent / "workflows/fader.py"


@pytest.fixture
def trainings(tmp_path, monkeypatch):
    """The file in which the `fader` trainer notes the range of each model that it trains."""
    log = tmp_path / "trainings.log"
    log.touch()
    monkeypatch.setenv("FADER_LOG", str(log))
    return log


@pytest.fixture(scope="session")
def unseen(bars):
    """The options for bars that `rule` has not seen."""
    return {"start": bars.index[1000], "end": bars.index[2000]}


@pytest.fixture
def walk(fader):
    import barsmith

    def run(bars, **options):
        usual = {"name": "wf", "folds": 2, "plugins": [fader], "jobs": 1, "device": "cpu", "progress": False}
        return barsmith.walkforward("fader", bars, **usual | options)

    return run
