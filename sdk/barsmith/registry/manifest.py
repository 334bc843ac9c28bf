"""What is known about an artifact. The card travels inside the ONNX file; the manifest lies beside it."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from pydantic import ValidationError

from barsmith.core.config import Config
from barsmith.core.errors import CorruptError
from barsmith.core.storage import read_versioned
from barsmith.runtime.card import Card

if TYPE_CHECKING:
    pass

MANIFEST_FORMAT = 1


class Provenance(Config):
    """How an artifact came to be."""

    recipe: dict[str, Any] = {}  # noqa: RUF012
    """Every setting of the training run, defaults included."""
    terms: dict[str, Any] = {}  # noqa: RUF012
    data: dict[str, Any] = {}  # noqa: RUF012
    """The source of the bars, their count and their SHA-256."""
    training: dict[str, Any] = {}  # noqa: RUF012
    """Each stage's validation curve, and what the trainer reported."""
    notes: tuple[str, ...] = ()
    packages: dict[str, str] = {}  # noqa: RUF012


class Manifest(Config):
    format: int = MANIFEST_FORMAT
    name: str
    version: int
    created: datetime
    files: dict[str, str]
    """The SHA-256 of each file in the version's folder."""
    card: Card
    provenance: Provenance

    @classmethod
    def read(cls, content: bytes, what: str) -> Self:
        try:
            return cls.model_validate(read_versioned(content, MANIFEST_FORMAT, what))
        except ValidationError:
            raise CorruptError(f"{what} is damaged: its fields are not a manifest's.") from None
