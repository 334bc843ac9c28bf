"""How evaluation reads back what it keeps on disk."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from barsmith.config import Config
from barsmith.errors import CorruptError
from barsmith.storage import read_versioned

FORMAT = 1


class Stored(Config):
    format: int = FORMAT

    @classmethod
    def read(cls, content: bytes, what: str) -> Self:
        try:
            return cls.model_validate(read_versioned(content, FORMAT, what))
        except ValidationError:
            raise CorruptError(f"{what} is damaged: its fields are not those that Barsmith wrote.") from None


@contextmanager
def opened(
    path: Path, fault: str = "damaged: it is not the archive that Barsmith wrote"
) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, KeyError, zlib.error, EOFError, ValueError):
        raise CorruptError(f"{path} is {fault}.") from None
