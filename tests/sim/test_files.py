import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import barsmith
from barsmith.sim import Dataset, merge_datasets
from barsmith.sim.dataset import HEADER_KEY

SMALL = {"episodes": 2, "length": 50}


def test_merging_keeps_every_episode_apart(cli, dataset_file, bars, tmp_path):
    later, out = tmp_path / "later.parquet", tmp_path / "all.parquet"
    added = barsmith.collect("random", bars[1000:2000], out=later, settings=SMALL)
    assert cli("datasets", "merge", dataset_file, later, "--out", out).exit_code == 0
    found = json.loads(cli("datasets", "inspect", out, "--json").stdout)
    assert found["episodes"] == 28
    assert found["transitions"] == len(Dataset.read(dataset_file)) + len(added)
    assert len(found["origins"]) == len(found["seen"]) == 2


@pytest.mark.parametrize(
    ("seed", "options", "cause"),
    [
        (1, {}, "different bars"),
        (0, {"symbol": "GBPUSD"}, "GBPUSD H1"),
        (0, {"settings": SMALL | {"sizing.risk": 0.02}}, "sizing.risk=0.02"),
    ],
)
def test_unlike_datasets_are_not_merged(dataset_file, tmp_path, seed, options, cause):
    other, out = tmp_path / "other.parquet", tmp_path / "all.parquet"
    bars = barsmith.simulated_bars(3000, strength=0.3, seed=seed)[:400]
    barsmith.collect("random", bars, out=other, **{"settings": SMALL} | options)
    with pytest.raises(barsmith.InputError, match=cause):
        merge_datasets([dataset_file, other], out)
    assert not out.exists()


def test_a_truncated_file_is_refused(cli, dataset_file, tmp_path):
    cut = tmp_path / "cut.parquet"
    for length in (0, 3, 5000, -1):
        cut.write_bytes(dataset_file.read_bytes()[:length])
        result = cli("datasets", "inspect", cut)
        assert result.exit_code == 1 and "cut short" in result.stderr


def test_a_changed_byte_never_changes_the_transitions(dataset_file, tmp_path):
    whole, digest, rng = (
        dataset_file.read_bytes(),
        Dataset.read(dataset_file).digest,
        np.random.default_rng(0),
    )
    damaged, refused = tmp_path / "damaged.parquet", 0
    for place in np.r_[rng.integers(len(whole), size=60), -rng.integers(1, 6000, size=60)]:
        content = bytearray(whole)
        content[place] ^= 1 << rng.integers(8)
        damaged.write_bytes(content)
        try:
            assert Dataset.read(damaged).digest == digest
        except barsmith.BarsmithError:
            refused += 1
    assert refused > 50


def _newer(table):
    header = json.loads(table.schema.metadata[HEADER_KEY]) | {"format": 99}
    return table.replace_schema_metadata({HEADER_KEY: json.dumps(header)})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.slice(0, 100), "it has 100 of its"),
        (lambda table: table.drop_columns("equity"), "its columns"),
        (lambda table: table.sort_by("time"), "out of order"),
        (lambda table: table.set_column(4, "equity", pa.array(np.full(len(table), np.nan))), "equity holds"),
        (lambda table: table.replace_schema_metadata(), "not one that"),
        (_newer, "needs a newer Barsmith"),
    ],
)
def test_an_edited_file_is_refused_with_the_cause(dataset_file, tmp_path, change, cause):
    parquet.write_table(change(parquet.read_table(dataset_file)), tmp_path / "edited.parquet")
    with pytest.raises(barsmith.BarsmithError, match=cause):
        Dataset.read(tmp_path / "edited.parquet")
