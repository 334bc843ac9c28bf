"""The states of a model's kill switch."""

from enum import IntEnum


class Halt(IntEnum):
    """Numbered as in `barsmith.v1`."""

    NONE = 0
    HOLD = 1
    """Send no orders and keep the stops."""
    FLATTEN = 2
    """Close every position."""
