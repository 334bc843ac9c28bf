"""Settling the clock: the user's word, else what the source states, else what its weeks show."""

from collections.abc import Iterator

import numpy as np

from barsmith.errors import InputError
from barsmith.market.clocks import BROKER, UTC, Clock, Times, clock, iso
from barsmith.market.reading.rows import Rows
from barsmith.market.reading.table import MICROS, counted
from barsmith.market.reading.weeks import BROKERS, OTHERS, SATURDAY, SHORT, Weeks
from barsmith.market.timeframes import DAY, HOUR, MINUTE, WEEK


def apply_offsets(rows: Rows, given: Clock | None) -> None:
    """Name the clock that the rows' UTC offsets follow. If there is none, or an hour repeats, move to UTC."""
    if rows.offsets is None:
        if given and rows.zone and not _agree(given, clock(rows.zone), rows.seconds):
            raise _contradiction(rows, clock(rows.zone).name, given)
        return
    offsets, rows.offsets = rows.offsets, None
    instants = rows.seconds - offsets

    def strays(candidate: Clock) -> np.ndarray:
        return candidate.from_utc(instants) - instants != offsets

    if given and (wrong := strays(given)).any():
        raise _contradiction(rows, _fixed(offsets[wrong.argmax()]), given)
    names = [given.name if given else None, rows.zone, _fixed(offsets[0]), *BROKERS, *OTHERS]
    found = next((option for option in filter(None, map(_known, names)) if not strays(option).any()), None)
    turned = np.flatnonzero(np.diff(offsets) < 0)
    if found is None or (rows.micros[turned + 1] <= rows.micros[turned]).any():
        cause = "the UTC offsets follow no common zone" if found is None else f"an hour repeats on {found}"
        rows.notes.append(f"Converted the times to UTC, because {cause}.")
        rows.micros, found = rows.micros - offsets * MICROS, UTC
    rows.zone = found.name


def settle_clock(rows: Rows, bar: int, given: Clock | None) -> tuple[Clock | None, str | None]:
    """The clock and where it came from: `given`, `stated`, `weeks` or `assumed`."""
    times = rows.seconds
    weeks = Weeks.of(times, bar)
    if known := (clock(rows.zone) if rows.zone else given):
        known = given if given and _agree(given, known, times) else known
        if shown := weeks.contradicts(known):
            rows.notes.append(f"The clock is taken as {known}, but the weeks open and close as on {shown}.")
        elif rows.probably_utc and not weeks.weekends and not _agree(known, UTC, times):
            rows.notes.append(f"The clock is taken as {known}, but times counted from 1970 are usually UTC.")
        return known, "stated" if rows.zone else "given"
    shown = weeks.best("UTC" if rows.probably_utc else None)
    if shown and (weeks.weekends or not rows.probably_utc):
        rows.notes.extend(_evidence(weeks, shown, times))
        return shown, "weeks"
    if rows.probably_utc:
        rows.notes.append("The clock is taken as UTC, as is usual for times counted from 1970.")
        return UTC, "assumed"
    if (
        bar >= DAY
        and not (times % DAY).any()
        and (bar >= WEEK or ((times - SATURDAY) % WEEK).min() >= 2 * DAY)
    ):
        rows.notes.append(f"The clock is taken as {BROKER}, on which each date is one trading day.")
        return BROKER, "assumed"
    rows.notes.append("The clock is neither stated nor shown by the weekends: give it with --timezone.")
    return None, None


def _evidence(weeks: Weeks, shown: Clock, times: Times) -> Iterator[str]:
    basis = counted(weeks.weekends, "weekend") if weeks.weekends else "the daily pause"
    yield f"The clock is {shown}, judging by {basis}."
    if change := weeks.change(shown):
        other, start, end = change
        yield (
            f"The clock seems to have been {other} from {iso(start)[:10]} to {iso(end)[:10]}: "
            "cut the file there if the hour of day matters."
        )
    rival = clock(BROKERS[1])
    if (
        shown == BROKER
        and weeks.score(rival) - weeks.score(shown) < SHORT
        and not _agree(shown, rival, times)
    ):
        yield f"The clock may also be {rival}, which differs by an hour on some of these days."


def _agree(first: Clock, second: Clock, times: Times) -> bool:
    return first == second or bool((first.convert(times, second) == times).all())


def _contradiction(rows: Rows, stated: str, given: Clock) -> InputError:
    return InputError(f"{rows.source} states its clock as {stated}, not {given}: leave out --timezone.")


def _fixed(offset: int) -> str:
    hours, seconds = divmod(abs(int(offset)), HOUR)
    minutes = f":{seconds // MINUTE:02}" if seconds else ""
    return f"UTC{'-' if offset < 0 else '+'}{hours}{minutes}" if offset else "UTC"


def _known(name: str | None) -> Clock | None:
    try:
        return clock(name) if name else None
    except InputError:
        return None
