"""Text and TOML files as users type and save them."""

import re
import tomllib
from pathlib import Path
from typing import Any

from barsmith.core.errors import InputError

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252", "latin_1"]
MAX_TOML_BYTES, MAX_TOML_LINE = 10**6, 10_000
WINDOWS_PATH = re.compile(r"""([^#'"]|'[^']*'|"[^"]*")*"([^"\\]|\\[\\"])*\\(?![\\"]|u[\da-fA-F]{4})""")
TOML_MISTAKES = {
    "[\u2018\u2019\u201c-\u201e«»]": 'write straight quotes, as in "text"',
    "[\u00a0\u202f]": "replace the no-break space with an ordinary one",
    r"=\s*[-+]?\d[\d.]*[, ]\d": "write numbers with a decimal point and no thousands mark, as in 1000.5",
    r"=\s*[-+]?\.\d": "write a zero before the point, as in 0.5",
    r"=\s*(?!true|false)[^\W\d]": 'put text in quotes, as in "text", and write true and false in lower case',
}


def read_text(path: Path, max_bytes: int) -> str:
    """A file that a user saved."""
    from charset_normalizer import from_path

    try:
        if path.expanduser().stat().st_size > max_bytes:
            raise InputError(f"{path.name} is past the limit of {max_bytes // 10**6} MB for such a file.")
        text = from_path(path.expanduser(), cp_isolation=ENCODINGS, threshold=1.0).best()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if text is None:
        raise InputError(f"{path} is not a text file.")
    return str(text)


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_TOML_BYTES)
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_TOML_LINE:
            raise InputError(f"{path}, line {number}: past the limit of {MAX_TOML_LINE:,} characters.")
        if WINDOWS_PATH.match(line):  # C:\temp is valid TOML, for "C:", a tab and "emp"
            raise InputError(f"{path}, line {number}: put a path with backslashes in 'single quotes'.")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path} is not valid TOML: its brackets are nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = lines[int(place[1]) - 1].partition("#")[0] if place else ""
        advice = next((f": {fix}" for mistake, fix in TOML_MISTAKES.items() if re.search(mistake, line)), "")
        raise InputError(f"{path} is not valid TOML: {error}{advice}.") from None
