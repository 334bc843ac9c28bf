import json
import zipfile
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Works in a copy of what `make_home.py` stored with release 0.1.0. Gives the facts that it noted."""
    with zipfile.ZipFile(Path(__file__).with_name("home-0.1.0.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "facts.json").read_text())


@pytest.fixture(scope="session")
def fade(tmp_path_factory):
    """That home's plugin, at one path, since a process can register its trainer only once."""
    with zipfile.ZipFile(Path(__file__).with_name("home-0.1.0.zip")) as archive:
        return archive.extract("fade.py", tmp_path_factory.mktemp("plugin"))
