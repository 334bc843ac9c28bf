"""Where Barsmith keeps things, and how it writes them so that a crash leaves nothing half-written."""

import hashlib
import json
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from barsmith.errors import CorruptError, InputError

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
    files = (home() / "runs" / checked_name(name)).glob(f"*/{RUN_FILE}")
    return [file.parent for file in sorted(files, key=lambda file: file.stat().st_mtime_ns)]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path`, whole, if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        for wait in (0.01, 0.05, 0.25, 1.0):  # Windows refuses while anyone is reading the old file
            with suppress(PermissionError):
                scratch.replace(path)
                return
            time.sleep(wait)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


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
