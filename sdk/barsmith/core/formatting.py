"""Numbers and errors in messages."""

import math

import numpy as np


def rough(lots: float) -> str:
    """Two significant digits, and never an exponent."""
    return np.format_float_positional(lots, precision=2, fractional=False, trim="-")


def first_line(error: Exception) -> str:
    return str(error).strip().splitlines()[0]


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Rounded down, so that a confidence just under a threshold is never shown as reaching it."""
    return f"{math.floor(1000 * share + 1e-9) / 10:g}%"
