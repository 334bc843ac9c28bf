"""Reading stored records and archives, with a clear error if they are damaged."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from barsmith.core.config import Config
from barsmith.core.errors import CorruptError, InputError
from barsmith.core.storage import read_versioned, retried

MAX_TEXT_BYTES = 2**27  # bytes; the returns of five million bars take a quarter of this


class Stored(Config):
    format: int = 1
    """The default is the newest format that this release can read."""

    @classmethod
    def read(cls, content: bytes, what: str) -> Self:
        try:
            return cls.model_validate(read_versioned(content, cls.model_fields["format"].default, what))
        except ValidationError:
            raise CorruptError(f"{what} is damaged: its fields are not those that Barsmith wrote.") from None


def text_in(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > MAX_TEXT_BYTES:
        raise InputError(f"{name} in {archive.filename} is over the limit of {MAX_TEXT_BYTES >> 20} MiB.")
    return archive.read(name)


def lines_in(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Read lazily, so that damage is found at its first line. A repeated line counts as damage."""
    seen = set()
    with archive.open(name) as file:
        while line := file.readline(MAX_TEXT_BYTES):
            if line in seen:
                raise zipfile.BadZipFile
            seen.add(line)
            yield line


@contextmanager
def opened(
    path: Path, fault: str = "damaged: it is not the archive that Barsmith wrote"
) -> Iterator[zipfile.ZipFile]:
    try:
        with retried(lambda: zipfile.ZipFile(path)) as archive:
            yield archive
    except (zipfile.BadZipFile, KeyError, zlib.error, EOFError, ValueError, MemoryError):
        raise CorruptError(f"{path} is {fault}.") from None
