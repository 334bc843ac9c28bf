"""Where Barsmith keeps things, and how it writes them so that a crash leaves nothing half-written."""

import hashlib
import json
import os
import re
import secrets
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from barsmith.errors import CorruptError, InputError

RUN_FILE = "run.json"
NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,62}[A-Za-z0-9])?")
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252", "latin_1"]
WINDOWS_PATH = re.compile(r"""([^#'"]|'[^']*'|"[^"]*")*"([^"\\]|\\[\\"])*\\(?![\\"]|u[\da-fA-F]{4})""")
TOML_SLIPS = {
    "[\u2018\u2019\u201c-\u201e«»]": 'write straight quotes, as in "text"',
    "[\u00a0\u202f]": "replace the no-break space with an ordinary one",
    r"=\s*[-+]?\d[\d.]*[, ]\d": "write numbers with a decimal point and no thousands mark, as in 1000.5",
    r"=\s*[-+]?\.\d": "write a zero before the point, as in 0.5",
    r"=\s*(?!true|false)[^\W\d]": 'put text in quotes, as in "text", and write true and false in lower case',
}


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


def read_text(path: Path) -> str:
    """A file that a user saved."""
    from charset_normalizer import from_path

    try:
        text = from_path(path.expanduser(), cp_isolation=ENCODINGS, threshold=1.0).best()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if text is None:
        raise InputError(f"{path} is not a text file.")
    return str(text)


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if WINDOWS_PATH.match(line):  # C:\temp is valid TOML, for "C:", a tab and "emp"
            raise InputError(f"{path}, line {number}: put a path with backslashes in 'single quotes'.")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = lines[int(place[1]) - 1].partition("#")[0] if place else ""
        cure = next((f": {cure}" for slip, cure in TOML_SLIPS.items() if re.search(slip, line)), "")
        raise InputError(f"{path} is not valid TOML: {error}{cure}.") from None
