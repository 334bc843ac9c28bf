"""The brake works on a full disk, and while other programs hold its file."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from errno import ENOSPC
from pathlib import Path

import pytest

from barsmith.registry.halts import halt_file, halt_of, set_halt
from barsmith.runtime.halt import Halt

STEPS = [
    (["halt", "--flatten"], Halt.FLATTEN),
    (["halt"], Halt.HOLD),
    (["halt", "--flatten"], Halt.FLATTEN),
    (["halt", "--flatten"], Halt.FLATTEN),
    (["resume"], Halt.NONE),
    (["halt"], Halt.HOLD),
    (["halt", "--flatten"], Halt.FLATTEN),
    (["resume"], Halt.NONE),
]
ON_A_FULL_DISK = """
import errno, itertools, json, os, shutil, sys
from pathlib import Path
from barsmith.registry.halts import halt_of
from barsmith.cli import main

source, disk, steps, lacking = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3]), sys.argv[4]
shutil.copytree(source, disk / "home")
os.environ["BARSMITH_HOME"] = str(disk / "home")
numbers, states = itertools.count(), []
for words in steps:
    try:  # whatever filled the disk is still running, and takes what the last step freed
        while True:
            (disk / str(next(numbers))).write_bytes(bytes(4096 if lacking == "blocks" else 0))
    except OSError as error:
        assert error.errno == errno.ENOSPC
    main(["models", *words, "rule"], standalone_mode=False)
    states.append(halt_of("rule"))
print(json.dumps(states))
"""


def as_release_010_reads(file):
    """A server of that release may still be running."""
    if not file.exists():
        return Halt.NONE
    return Halt.FLATTEN if json.loads(file.read_bytes() or "{}").get("flatten") is True else Halt.HOLD


def as_release_010_published(version):
    for spare in version.folder.parent.glob(".spare*"):
        spare.unlink()


@contextmanager
def full_disk(monkeypatch):
    def write(path, content):
        path.touch()
        raise OSError(ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(Path, "write_bytes", write)
        yield


@pytest.mark.parametrize("released", [False, True])
def test_every_change_of_the_brake_works_when_nothing_can_be_written(cli, rule, monkeypatch, released):
    if released:
        as_release_010_published(rule.version)
    for words, state in STEPS:
        with full_disk(monkeypatch):
            assert cli("models", *words, "rule").exit_code == 0
        assert halt_of("rule") == state
        assert bool(as_release_010_reads(halt_file("rule"))) == bool(state)
    assert not list(rule.version.folder.parent.glob("*halt*"))


@pytest.mark.parametrize("before", [Halt.HOLD, Halt.FLATTEN])
@pytest.mark.parametrize("after", list(Halt))
def test_the_disk_may_fill_up_or_be_cleared_during_a_halt(rule, monkeypatch, before, after):
    set_halt("rule", before)
    with full_disk(monkeypatch):
        set_halt("rule", after)
    assert halt_of("rule") == after
    if before == after:
        assert as_release_010_reads(halt_file("rule")) == after
    set_halt("rule", before)
    assert halt_of("rule") == as_release_010_reads(halt_file("rule")) == before


@pytest.mark.parametrize(("lacking", "released"), [("blocks", False), ("blocks", True), ("inodes", False)])
def test_the_brake_works_on_a_file_system_that_is_really_full(rule, home, tmp_path, lacking, released):
    (disk := tmp_path / "disk").mkdir()
    limits = "size=2m" if lacking == "blocks" else "nr_inodes=50"
    mounted = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o {limits} none "$0" && "$@"', disk]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("cannot mount a small file system here, as under Wine")
    if released:
        as_release_010_published(rule.version)
    steps = json.dumps([words for words, _ in STEPS])
    command = [*mounted, sys.executable, "-c", ON_A_FULL_DISK, home, disk, steps, lacking]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout.splitlines()[-1]) == [state for _, state in STEPS]


def test_the_brake_changes_while_a_program_keeps_its_file_open(rule, held):
    set_halt("rule", Halt.HOLD)
    with held(halt_file("rule")):
        for state in (Halt.FLATTEN, Halt.HOLD):
            set_halt("rule", state)
            assert halt_of("rule") == state


def test_a_halt_file_that_cannot_be_read_still_halts(rule):
    halt_file("rule").mkdir()
    assert halt_of("rule") == Halt.HOLD


def test_a_halt_takes_the_name_in_any_letter_case(cli, rule):
    assert json.loads(cli("models", "halt", "RULE@live", "--json").stdout) == {"name": "rule", "halt": "hold"}
    assert halt_of("rule") == halt_of("Rule") == Halt.HOLD
