"""MetaTrader's names for bar lengths: M1, M15, H1, H4, D1, W1, MN1."""

import re

from barsmith.core.errors import InputError

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 604800
UNITS = {"MN": 30 * DAY, "W": WEEK, "D": DAY, "H": HOUR, "M": MINUTE, "S": 1}


def timeframe_name(seconds: int) -> str:
    return next(f"{unit}{seconds // length}" for unit, length in UNITS.items() if seconds % length == 0)


def timeframe_seconds(name: str) -> int:
    found = re.fullmatch(r"(MN|[WDHMS])([1-9]\d{0,3})", name.upper())
    if found is None:
        raise InputError(f"Unknown timeframe {name!r}: use a name such as M5, H1 or D1.")
    return UNITS[found[1]] * int(found[2])
