"""Stored files change while other programs have them open, which Windows refuses for as long as they do."""

from contextlib import ExitStack
from errno import EACCES, ENOSPC
from pathlib import Path

import pytest

from barsmith import Registry, write_atomically
from barsmith.core import storage
from barsmith.registry.halts import halt_file, halt_of, set_halt
from barsmith.registry.manifest import Provenance
from barsmith.registry.model import verify
from barsmith.registry.versions import MODEL_FILE
from barsmith.runtime.halt import Halt
from barsmith_server.tokens import Authenticator, Tokens

SCAN = 0.3  # seconds for which a virus scanner holds a file


def publish(rule):
    return Registry().publish("rule", {MODEL_FILE: rule.content}, rule.card, Provenance())


def test_a_resume_waits_for_a_reader(rule, held):
    set_halt("rule", Halt.FLATTEN)
    with held(halt_file("rule"), SCAN):
        set_halt("rule", Halt.NONE)
    assert halt_of("rule") == Halt.NONE


def test_a_promotion_waits_for_a_slow_reader(rule, held):
    Registry().promote(rule.version)
    with held(rule.version.folder.with_name("aliases.json"), 2):
        Registry().promote(publish(rule))
    assert Registry().aliases("rule") == {"live": 2}


def test_tokens_are_turned_off_beside_a_reader(home, held):
    (tokens := Tokens(home)).create("vps")
    with held(tokens.path, SCAN):
        tokens.turn_off()
    assert not tokens.path.exists()


def test_a_version_is_published_while_its_new_files_are_scanned(rule, held, monkeypatch):
    def write_and_scan(path, content):
        write_atomically(path, content)
        scans.enter_context(held(path, SCAN))

    monkeypatch.setattr("barsmith.registry.versions.write_atomically", write_and_scan)
    with ExitStack() as scans:
        assert verify(publish(rule)).version.number == 2


def test_what_a_killed_publisher_left_gets_into_no_version(rule, held):
    left = rule.version.folder.with_name(".staging") / "weights.safetensors"
    write_atomically(left, b"of another model")
    with held(left):
        version = publish(rule)
    assert {file.name for file in version.folder.iterdir()} == {"manifest.json", MODEL_FILE}
    publish(rule)
    assert not list(version.folder.parent.glob("*staging*"))


def test_files_are_read_although_they_are_being_replaced(rule, home, monkeypatch):
    Registry().promote(rule.version)
    set_halt("rule", Halt.FLATTEN)
    token, read, tries = Tokens(home).create("vps"), Path.read_bytes, []

    def refusing_twice(path):
        tries.append(path)
        if tries.count(path) % 3:
            raise PermissionError(EACCES, "Permission denied", str(path))
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", refusing_twice)
    assert halt_of("rule") == Halt.FLATTEN
    assert Registry().resolve("rule@live").read() == rule.content
    assert Authenticator(Tokens(home), always=False).admits([("authorization", f"Bearer {token}")])


def test_a_run_is_removed_whole_or_not_at_all(home, held):
    run = home / "runs" / "eur" / "1"
    for name in ("finished", storage.RUN_FILE, "td3.safetensors"):
        write_atomically(run / name, b"")
    with held(run / "td3.safetensors"):
        storage.discard(run)
        assert [len(list(each.iterdir())) for each in storage.runs_of("eur")] in ([], [3])
    storage.discard(run)
    assert storage.runs_of("eur") == []


def test_a_file_that_stays_open_is_kept_and_named(tmp_path, held):
    (path := tmp_path / "deals.csv").write_text("old")
    with held(path), pytest.raises(PermissionError, match="has it open") as caught:
        write_atomically(path, "new")
    assert caught.value.filename == str(path) and ".partial" not in str(caught.value)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_failed_write_names_the_file_and_not_its_scratch_copy(tmp_path):
    with pytest.raises(OSError) as caught, storage.replacing(tmp_path / "deals.csv") as scratch:
        raise OSError(ENOSPC, "No space left on device", str(scratch))
    assert caught.value.filename == str(tmp_path / "deals.csv")
