"""The manifest: a version's card, hashes and origin. It is stored beside the ONNX file."""

from datetime import datetime
from typing import Any

from barsmith.core.config import Config
from barsmith.core.stored import Stored
from barsmith.runtime.card import Card


class Provenance(Config):
    """How an artifact was made."""

    recipe: dict[str, Any] = {}  # noqa: RUF012
    """Every setting of the training run, defaults included."""
    terms: dict[str, Any] = {}  # noqa: RUF012
    data: dict[str, Any] = {}  # noqa: RUF012
    """The source of the bars, their count and their SHA-256."""
    training: dict[str, Any] = {}  # noqa: RUF012
    """Each stage's validation curve, and what the trainer reported."""
    notes: tuple[str, ...] = ()
    packages: dict[str, str] = {}  # noqa: RUF012


class Manifest(Stored):
    name: str
    version: int
    created: datetime
    files: dict[str, str]
    """The SHA-256 of each file in the version's folder."""
    card: Card
    provenance: Provenance
