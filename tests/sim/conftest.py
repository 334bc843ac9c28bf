import pytest

import barsmith


@pytest.fixture(scope="session")
def dataset_file(bars, tmp_path_factory):
    """Random policies on the first 1500 `bars`."""
    path = tmp_path_factory.mktemp("datasets") / "random.parquet"
    barsmith.collect(
        "random", bars[:1500], out=path, settings={"episodes": 26, "length": 100}, progress=False
    )
    return path
