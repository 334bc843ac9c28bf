"""Where Barsmith keeps things, and how it reads and writes files that other processes use too.

A crash leaves nothing half-written. Windows refuses to replace, rename or remove a file that any process has
open, and to open one that is being replaced or removed, so each of these steps goes through `retried`.
"""

import glob
import hashlib
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from barsmith.core.errors import CorruptError, InputError

Result = TypeVar("Result")
RETRY_SECONDS = 5.0  # a reader holds a file for milliseconds, and a virus scanner for a second or two
CALL_RETRY_SECONDS = 0.5  # while a client waits for its answer
RUN_FILE = "run.json"
NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,62}[A-Za-z0-9])?")
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def home() -> Path:
    return Path(os.environ.get("BARSMITH_HOME") or "~/.barsmith").expanduser()


def checked_name(name: str, kind: str = "model") -> str:
    """A name that is a safe folder name on every platform."""
    if not NAME.fullmatch(name) or WINDOWS_DEVICE.fullmatch(name) or name.lower().endswith(".onnx"):
        raise InputError(
            f"{name!r} cannot name a {kind}: use up to 64 letters and digits, with '_', '-' or '.' between "
            "them, and no name that Windows reserves."
        )
    return name


def runs_of(name: str) -> list[Path]:
    """The folders of a model's training runs, oldest first."""
    started = {}
    for folder in (home() / "runs" / checked_name(name)).glob("[!.]*/"):
        with suppress(FileNotFoundError):  # another process is starting this run, or removing it
            started[folder] = retried((folder / RUN_FILE).stat).st_mtime_ns
    return sorted(started, key=started.__getitem__)


def matching(pattern: str | os.PathLike[str]) -> list[str]:
    """The file of that name, or else those that its wildcards match. Windows shells do not expand them."""
    path = str(Path(pattern).expanduser())
    return glob.glob(glob.escape(path)) or sorted(glob.glob(path, recursive=True))  # noqa: PTH207


def retried(step: Callable[[], Result], seconds: float | None = None) -> Result:
    """Try again while access is refused, since Python cannot tell a file in use from a forbidden one."""
    deadline = time.monotonic() + (seconds or RETRY_SECONDS)
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return step()
        time.sleep(0.002)
    return step()


def read_file(path: Path) -> bytes:
    return retried(path.read_bytes)


def remove_file(path: Path) -> None:
    with _changing(path):
        retried(lambda: path.unlink(missing_ok=True))


def discard(path: Path) -> None:
    """Remove a file or folder that is no longer needed. If it stays in use, it is left in place."""
    with suppress(OSError):
        if path.is_dir():  # renamed first, so that no reader sees it half removed
            hidden = _scratch(path)
            retried(lambda: path.rename(hidden))
            path = hidden
        retried(lambda: shutil.rmtree(path) if path.is_dir() else path.unlink())


def rename(path: Path, target: Path) -> None:
    """A file or a folder. A file replaces `target`."""
    with _changing(target):
        retried(lambda: path.replace(target))


def check_replaceable(path: Path) -> None:
    """Fail before long work, not after it, if its result could not replace this file."""
    if path.exists():
        rename(path, path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that atomically replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch(path)
    try:
        yield scratch
        with retried(lambda: scratch.open("r+b")) as written:
            os.fsync(written.fileno())
        rename(scratch, path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        discard(scratch)


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_versioned(content: bytes | str, newest: int, what: str) -> dict[str, Any]:
    """A JSON object whose `format` number this release knows."""
    try:
        stored: dict[str, Any] = json.loads(content)
        too_new = stored["format"] > newest
    except (ValueError, KeyError, TypeError):
        raise CorruptError(f"{what} is damaged: it is not the JSON that Barsmith wrote.") from None
    if too_new:
        raise CorruptError(f"{what} has format {stored['format']}, which needs a newer Barsmith.")
    return stored


def _scratch(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


@contextmanager
def _changing(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        reason = "Another program (such as Excel) has it open, or you may not change it"
        raise PermissionError(error.errno, reason, str(path)) from error
