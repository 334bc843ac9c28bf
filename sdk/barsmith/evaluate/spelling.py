"""Times and lots, as a trader would type them."""

from datetime import datetime

import numpy as np

from barsmith.market.clocks import Clock, iso


def typed(instant: datetime, clock: Clock) -> str:
    """As `--from` and `--to` take it for a file on this clock."""
    time = iso(clock.from_utc(np.array([int(instant.timestamp())]))[0])
    return time.removesuffix(":00").removesuffix("T00:00")


def rough(lots: float) -> str:
    """Two significant digits, and never an exponent."""
    return np.format_float_positional(lots, precision=2, fractional=False, trim="-")
