"""Times and lots, as a trader would type them."""

import math

import numpy as np


def rough(lots: float) -> str:
    """Two significant digits, and never an exponent."""
    return np.format_float_positional(lots, precision=2, fractional=False, trim="-")


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Rounded down, so that a confidence which falls short never reads as enough."""
    return f"{math.floor(1000 * share + 1e-9) / 10:g}%"
