"""Settling the clock: the user's word, else what the source states, else what its weeks show."""

import numpy as np

from barsmith.errors import InputError
from barsmith.market.clocks import BROKER, DAY, HOUR, MINUTE, UTC, WEEK, Clock, Times, clock
from barsmith.market.reading.rows import Rows
from barsmith.market.reading.table import counted
from barsmith.market.reading.times import MICROS
from barsmith.market.reading.weeks import BROKERS, OTHERS, SATURDAY, Weeks


def apply_offsets(rows: Rows, given: Clock | None) -> None:
    """Name the clock that the rows' UTC offsets follow. Where there is none, or an hour repeats, move to UTC."""
    if rows.offsets is None:
        if given and rows.zone and not agree(given, clock(rows.zone), rows.micros // MICROS):
            raise InputError(
                f"{rows.source} states its clock as {clock(rows.zone)}, not {given}: leave out --timezone."
            )
        return
    offsets, rows.offsets = rows.offsets, None
    instants = rows.micros // MICROS - offsets

    def follows(candidate: Clock) -> bool:
        return bool((candidate.from_utc(instants) - instants == offsets).all())

    if given and not follows(given):
        row = (given.from_utc(instants) - instants != offsets).argmax()
        raise InputError(
            f"{rows.source} states its clock as {_fixed(offsets[row])}, not {given}: leave out --timezone."
        )
    names = [given and given.name, rows.zone, _fixed(offsets[0]), *BROKERS, *OTHERS]
    found = next((candidate for candidate in filter(None, map(_known, names)) if follows(candidate)), None)
    turned = np.flatnonzero(np.diff(offsets) < 0)
    if found is None or (rows.micros[turned + 1] <= rows.micros[turned]).any():
        cause = "its UTC offsets follow no common zone" if found is None else f"an hour repeats on {found}"
        rows.notes.append(f"Times were converted to UTC, because {cause}.")
        rows.micros, found = rows.micros - offsets * MICROS, UTC
    rows.zone = found.name


def settle_clock(rows: Rows, times: Times, bar: int, given: Clock | None) -> tuple[Clock | None, str | None]:
    """The clock and where it came from: `given`, `stated`, `weeks` or `assumed`."""
    weeks = Weeks.of(times, bar)
    if known := (clock(rows.zone) if rows.zone else given):
        known = given if given and agree(given, known, times) else known
        if shown := weeks.contradicts(known):
            rows.notes.append(f"The clock is taken as {known}, but the weeks open and close as on {shown}.")
        elif rows.probably_utc and not weeks.weekends and not agree(known, UTC, times):
            rows.notes.append(f"The clock is taken as {known}, but times counted from 1970 are usually UTC.")
        return known, "stated" if rows.zone else "given"
    shown = weeks.best("UTC" if rows.probably_utc else None)
    if shown and (weeks.weekends or not rows.probably_utc):
        evidence = counted(weeks.weekends, "weekend") if weeks.weekends else "the daily pause"
        rows.notes.append(f"The clock is {shown}, judging by {evidence}.")
        if (others := np.count_nonzero(weeks.misfit(shown) >= 1)) > max(2, 0.1 * weeks.weekends):
            rows.notes.append(
                f"{counted(others, 'weekend')} fit that clock badly: the feed may have changed its hours."
            )
        return shown, "weeks"
    if rows.probably_utc:
        rows.notes.append("The clock is taken as UTC, as is usual for times counted from 1970.")
        return UTC, "assumed"
    if (
        bar >= DAY
        and not (times % DAY).any()
        and (bar >= WEEK or ((times - SATURDAY) % WEEK >= 2 * DAY).all())
    ):
        rows.notes.append(f"The clock is taken as {BROKER}, on which each date is one trading day.")
        return BROKER, "assumed"
    rows.notes.append("The clock is neither stated nor shown by the weekends: give it with --timezone.")
    return None, None


def agree(first: Clock, second: Clock, times: Times) -> bool:
    return first == second or bool((first.convert(times, second) == times).all())


def _fixed(offset: int) -> str:
    hours, seconds = divmod(abs(int(offset)), HOUR)
    minutes = f":{seconds // MINUTE:02}" if seconds else ""
    return f"UTC{'-' if offset < 0 else '+'}{hours}{minutes}" if offset else "UTC"


def _known(name: str | None) -> Clock | None:
    try:
        return clock(name) if name else None
    except InputError:
        return None
