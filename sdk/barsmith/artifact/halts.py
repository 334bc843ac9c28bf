"""The brake for all of a model's clients: `models/NAME/halt.json`, present only while it is on."""

import json
from datetime import UTC, datetime
from enum import IntEnum
from pathlib import Path

from barsmith.artifact.registry import Registry
from barsmith.errors import CorruptError
from barsmith.storage import checked_name, read_versioned, write_atomically

HALT_FORMAT = 1


class Halt(IntEnum):
    """Numbered as in `barsmith.v1`."""

    NONE = 0
    HOLD = 1
    """Send no orders and keep the stops."""
    FLATTEN = 2
    """Close every position."""


def halt_file(name: str, registry: Registry | None = None) -> Path:
    return (registry or Registry()).root / checked_name(name) / "halt.json"


def halt_of(name: str, registry: Registry | None = None) -> Halt:
    """A damaged file counts as `HOLD`, since someone meant to stop this model."""
    try:
        stored = read_versioned(halt_file(name, registry).read_bytes(), HALT_FORMAT, "The halt file")
    except FileNotFoundError:
        return Halt.NONE
    except CorruptError:
        return Halt.HOLD
    return Halt.FLATTEN if stored.get("flatten") is True else Halt.HOLD


def set_halt(name: str, halt: Halt, registry: Registry | None = None) -> None:
    """`Halt.NONE` lifts it. It covers every version of the model, so a promotion does not."""
    (registry or Registry()).versions(name)
    if halt == Halt.NONE:
        halt_file(name, registry).unlink(missing_ok=True)
    else:
        stored = {
            "format": HALT_FORMAT,
            "flatten": halt == Halt.FLATTEN,
            "time": datetime.now(UTC).isoformat(),
        }
        write_atomically(halt_file(name, registry), json.dumps(stored))
