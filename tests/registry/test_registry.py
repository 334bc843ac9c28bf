import json
import shutil
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from barsmith import BarsmithError, InputError, Registry, load, publish
from barsmith.core.errors import CorruptError, NotFoundError
from barsmith.core.storage import RUN_FILE, write_atomically
from barsmith.registry import versions as registry
from barsmith.workflows import pack as packing
from tests.policies import Reversion


def another(model, name="rule"):
    return Registry().publish(
        name, {"model.onnx": model.content}, model.card, model.version.manifest.provenance
    )


def test_versions_count_up_and_none_goes_live_by_itself(rule):
    assert (
        str(another(rule))
        == str(Registry().resolve("rule"))
        == str(Registry().resolve("rule@latest"))
        == "rule@2"
    )
    with pytest.raises(NotFoundError, match="alias 'live'"):
        Registry().resolve("rule@live")


def test_rollback_undoes_promotions_one_by_one(rule, cli):
    for version in (rule.version, another(rule), another(rule)):
        Registry().promote(version)
    assert [json.loads(cli("models", "rollback", "rule", "--json").stdout)["version"] for _ in range(2)] == [
        2,
        1,
    ]
    assert "no earlier version" in cli("models", "rollback", "rule").stderr
    assert Registry().aliases("rule") == {"live": 1}


@pytest.mark.parametrize("removed", ["rule/2", "rule"])
@pytest.mark.parametrize("promoted", [True, False])
def test_a_number_is_never_used_twice(rule, home, removed, promoted):
    second = another(rule)
    if promoted:
        Registry().promote(second)
    shutil.rmtree(home / "models" / removed)
    assert another(rule).number == 3
    with pytest.raises(NotFoundError):
        Registry().resolve("rule@live")


def test_an_alias_follows_only_the_file_that_was_promoted(rule, cli, bars):
    other = publish(Reversion(bars=3), bars[:1000], name="rule").version
    for version in (rule.version, other):
        Registry().promote(version)
    shutil.copytree(other.folder, rule.version.folder, dirs_exist_ok=True)
    assert "no longer the file that was promoted" in cli("models", "rollback", "rule").stderr
    assert Registry().resolve("rule@live") == other
    other.manifest.files["model.onnx"] = "0" * 64
    (other.folder / "manifest.json").write_text(other.manifest.model_dump_json())
    with pytest.raises(CorruptError, match="no longer the file"):
        Registry().resolve("rule@live")


def test_letter_case_does_not_count_in_a_reference(rule, cli):
    another(rule)
    for model, alias in ("rule@1", "LIVE"), ("RULE@2", "Live"), ("rule@1", "Demo"), ("rule@2", "DEMO"):
        assert cli("models", "promote", model, "--alias", alias, "--force").exit_code == 0
    assert Registry().aliases("rule") == {"live": 2, "Demo": 2}
    assert cli("models", "rollback", "Rule@LIVE").stdout == "rule@live is now rule@1.\n"
    assert [str(Registry().resolve(each)) for each in ("RULE@Live", "rule@LATEST")] == ["rule@1", "rule@2"]
    assert "cannot be an alias" in cli("models", "promote", "rule", "--alias", "Latest", "--force").stderr


def test_the_manifest_says_what_it_saw_and_what_made_it(rule, cli):
    shown = json.loads(cli("models", "show", "rule@1", "--json").stdout)
    assert shown["format"] == shown["card"]["format"] == 1
    assert shown["card"]["seen"] == [{"start": "2020-01-20T14:00:00Z", "end": "2020-03-03T14:00:00Z"}]
    assert len(shown["provenance"]["data"]["sha256"]) == len(shown["files"]["model.onnx"]) == 64
    assert {"barsmith", "torch", "onnxruntime"} <= shown["provenance"]["packages"].keys()
    assert "rule@1" in cli("models", "list").stdout


def test_publishers_at_once_get_different_versions(rule):
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: another(rule).number, range(8))) == list(range(2, 10))


def test_a_failed_publication_leaves_nothing(rule, monkeypatch):
    write = registry.write_atomically

    def full_disk(path, content):
        if path.name == "manifest.json":
            raise OSError("No space left on device")
        write(path, content)

    monkeypatch.setattr(registry, "write_atomically", full_disk)
    with pytest.raises(OSError, match="No space"):
        another(rule)
    assert [path.name for path in rule.version.folder.parent.iterdir() if path.is_dir()] == ["1"]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.onnx", lambda content: content[:-1], "no longer matches its hash"),
        ("manifest.json", lambda content: content[:50], "is damaged"),
        ("manifest.json", lambda content: content.replace(b'"H1"', b'"M5"'), "no longer describes"),
        ("manifest.json", lambda content: content.replace(b'"format": 1', b'"format": 2'), "newer Barsmith"),
    ],
)
def test_damage_is_found_and_hides_no_other_version(rule, cli, file, change, message):
    another(rule)
    path = rule.version.folder / file
    path.write_bytes(change(path.read_bytes()))
    result = cli("models", "verify")
    assert result.exit_code == 1 and message in result.stderr
    assert cli("models", "verify", "rule@2").exit_code == cli("models", "list").exit_code == 0


def test_pack_and_unpack_move_a_version_whole(rule, cli, tmp_path, monkeypatch):
    packed = another(rule).manifest
    assert cli("models", "pack", "rule@2", "--out", file := tmp_path / "rule.zip").exit_code == 0
    monkeypatch.setenv("BARSMITH_HOME", str(tmp_path / "elsewhere"))
    assert [cli("models", "unpack", file).stdout for _ in range(2)] == ["Unpacked as rule@2.\n"] * 2
    assert load("rule@2").content == rule.content
    assert load("rule@2").version.manifest == packed


def test_a_damaged_pack_adds_nothing(rule, tmp_path):
    packing.pack(rule.version, whole := tmp_path / "whole.zip")
    (cut := tmp_path / "cut.zip").write_bytes(whole.read_bytes()[:-40])
    with zipfile.ZipFile(swapped := tmp_path / "swapped.zip", "w") as archive:
        archive.write(rule.version.folder / "manifest.json", "manifest.json")
        archive.writestr("model.onnx", b"something else")
        for empty in (packing.VERDICTS_FILE, packing.TRIALS_FILE):
            archive.writestr(empty, "")
    for file, cause in (cut, "not a whole file"), (swapped, "do not match"):
        with pytest.raises(CorruptError, match=cause):
            packing.unpack(file, "copy")
    assert Registry().names() == ["rule"]


@pytest.mark.parametrize("member", ["verdicts.jsonl", "trials.jsonl", "manifest.json"])
def test_a_small_pack_that_holds_very_many_empty_lines_is_refused_at_once(rule, tmp_path, member):
    packing.pack(rule.version, whole := tmp_path / "whole.zip")
    with (
        zipfile.ZipFile(whole) as source,
        zipfile.ZipFile(padded := tmp_path / "padded.zip", "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name in source.namelist():
            archive.writestr(name, source.read(name) + b"\n" * 150_000_000 * (name == member))
    tracemalloc.start()
    try:
        with pytest.raises(BarsmithError, match=r"damaged|over the limit"):
            packing.unpack(padded, "copy")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "name", ["", "../up", "a/b", "a@1", "CON", "nul.txt", "end.", "a b", "x" * 65, "RULE"]
)
def test_names_that_would_not_be_safe_folders_are_refused(rule, name):
    with pytest.raises(InputError):
        another(rule, name)


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.tuples(st.sampled_from(["rule", "rule@", ""]), st.text("rule@latest019./\\² ", max_size=8)).map(
        "".join
    )
)
def test_any_reference_resolves_or_is_refused(rule, reference):
    try:
        assert Registry().resolve(reference) == rule.version
    except BarsmithError:
        assert reference not in ("rule", "rule@1", "rule@latest")


@pytest.mark.parametrize("line", ["list", "list rule@1", "show rule", "promote rule --force"])
def test_a_halt_is_not_forgotten(rule, cli, line):
    assert "halted" not in cli("models", *line.split()).output
    cli("models", "halt", "rule")
    assert "`barsmith models resume rule` lifts" in cli("models", *line.split()).output


@pytest.mark.parametrize("other", [{"timeframe": "H4"}, {"symbol": "GBPUSD"}])
def test_an_alias_does_not_change_its_market_unawares(rule, cli, bars, other):
    Registry().promote(rule.version)
    publish(Reversion(), bars, name="rule", **other)
    assert "send EURUSD H1 bars" in cli("models", "promote", "rule@2").stderr
    assert Registry().aliases("rule") == {"live": 1}
    assert "start them again" in cli("models", "promote", "rule@2", "--force").stderr
    assert Registry().aliases("rule") == {"live": 2}


def test_a_name_whose_training_has_not_ended_says_so(home):
    write_atomically(home / "runs/new/1" / RUN_FILE, "{}")
    with pytest.raises(NotFoundError, match="--resume"):
        load("new")
