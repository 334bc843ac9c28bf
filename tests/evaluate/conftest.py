from pathlib import Path

import pytest

import barsmith


@pytest.fixture(scope="session")
def fader():
    return Path(__file__).with_name("fader.py")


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
    def run(bars, **options):
        usual = {"name": "wf", "folds": 2, "plugins": [fader], "jobs": 1, "device": "cpu", "progress": False}
        return barsmith.walkforward("fader", bars, **usual | options)

    return run
