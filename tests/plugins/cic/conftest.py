import shutil

import pytest

import barsmith
from tests.plugins.cic.runs import COSTS, SMALL, SPLIT


@pytest.fixture(scope="session")
def _trained_home(bars, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cic")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BARSMITH_HOME", str(folder))
        settings = SMALL | {"skills.steps": 1500, "sparsity_ramp": 300}
        barsmith.train("cic", bars[:SPLIT], name="cic", settings=settings, steps=750, progress=False, **COSTS)
    return folder


@pytest.fixture
def trained(_trained_home, home):
    """`cic@1` in this test's registry, trained on the bars before `SPLIT`."""
    shutil.copytree(_trained_home / "models", home / "models")
    return barsmith.load("cic@1")
