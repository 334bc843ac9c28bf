"""The halt that stops all of a model's clients.

models/NAME/halt.json       present only during a halt; empty if the disk was full
models/NAME/halt.flatten    empty; it says to flatten, if that could not be written in halt.json
"""

import contextlib
import json
import os
from datetime import UTC, datetime
from pathlib import Path

from barsmith.core.errors import BarsmithError, CorruptError
from barsmith.core.storage import (
    CALL_RETRY_SECONDS,
    checked_name,
    read_versioned,
    remove_file,
    rename,
    retried,
    write_atomically,
)
from barsmith.registry.versions import SPARES, Registry, keep_spares
from barsmith.runtime.card import Card
from barsmith.runtime.halt import Halt

HALT_FORMAT = 1
FLATTEN_FILE = "halt.flatten"


def halt_file(name: str, registry: Registry | None = None) -> Path:
    """It exists during every halt."""
    registry = registry or Registry()
    folder = registry.root / checked_name(name)
    return (folder if folder.is_dir() else registry.root / registry.stored_name(name)) / "halt.json"


def halt_of(name: str, registry: Registry | None = None) -> Halt:
    """A file that is damaged or cannot be read still halts, since someone meant to stop this model."""
    file = halt_file(name, registry)
    try:
        stored = read_versioned(retried(file.read_bytes, CALL_RETRY_SECONDS), HALT_FORMAT, "The halt file")
    except FileNotFoundError:
        return Halt.NONE
    except (CorruptError, OSError):
        stored = {}
    flatten = stored.get("flatten") is True or os.access(file.with_name(FLATTEN_FILE), os.F_OK)
    return Halt.FLATTEN if flatten else Halt.HOLD


def set_halt(name: str, halt: Halt, registry: Registry | None = None) -> None:
    """`Halt.NONE` lifts it. It covers every version of the model, so a promotion does not."""
    file = halt_file((registry or Registry()).versions(name)[0].name, registry)
    if halt != Halt.FLATTEN:
        remove_file(file.with_name(FLATTEN_FILE))
    if halt == Halt.NONE:
        remove_file(file)
    else:
        _write(file, flatten=halt == Halt.FLATTEN)
    keep_spares(file.parent)


def _write(file: Path, flatten: bool) -> None:
    stored = {"format": HALT_FORMAT, "flatten": flatten, "time": datetime.now(UTC).isoformat()}
    try:
        write_atomically(file, json.dumps(stored))
    except OSError:  # the disk is full, or a program keeps the old file open
        _create_empty(file)
        if flatten:
            _create_empty(file.with_name(FLATTEN_FILE))
        else:
            retried(lambda: os.truncate(file, 0))


def _create_empty(file: Path) -> None:
    if file.exists():
        return
    if spares := [spare for spare in map(file.with_name, SPARES) if spare.exists()]:
        rename(spares[0], file)
    else:
        retried(file.touch)


def halt_behind(reference: str, registry: Registry) -> tuple[str, Halt]:
    """The name of the model in a reference such as `eur@live`, and its halt, whatever the rest points at."""
    try:
        name = registry.stored_name(reference.partition("@")[0])
    except (BarsmithError, OSError):  # it cannot name a model
        return "", Halt.NONE
    return name, halt_of(name, registry)


def any_card(name: str, tag: str, registry: Registry) -> Card | None:
    """For a halted model that does not load: the card of that version, or the newest that can be read."""
    references = [f"{name}@{tag}"]
    with contextlib.suppress(BarsmithError, OSError):
        references += map(str, reversed(registry.versions(name)))
    for reference in references:
        with contextlib.suppress(BarsmithError, OSError):
            return registry.resolve(reference).manifest.card
    return None
