"""Choosing the clock: --timezone, else the zone that the source states, else what its weekends show.

The first two are checked against the weekends, since a wrong clock would leave the rollover unguarded.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from barsmith.core.errors import InputError
from barsmith.core.formatting import counted
from barsmith.market.clocks import BROKER, UTC, Clock, Slip, Times, clock, iso
from barsmith.market.timeframes import DAY, HOUR, MINUTE, WEEK
from barsmith.market.weeks import BROKERS, OTHERS, SATURDAY, SHORT, Weeks
from barsmith.readers.rows import ParsedRows
from barsmith.readers.table import MICROS

AFTER_NEW_YORK = [f"NY{hours:+}" for hours in range(-3, 15)]


def apply_offsets(rows: ParsedRows, given: Clock | None) -> None:
    """Name the clock that the rows' UTC offsets follow. If there is none, or an hour repeats, move to UTC."""
    if rows.offsets is None:
        return
    offsets, rows.offsets = rows.offsets, None
    instants = rows.seconds - offsets

    def strays(candidate: Clock) -> np.ndarray:
        return candidate.from_utc(instants) - instants != offsets

    names = [given.name if given else None, rows.zone, _fixed(offsets[0]), *BROKERS, *OTHERS]
    found = next((option for option in filter(None, map(_known, names)) if not strays(option).any()), None)
    turned = np.flatnonzero(np.diff(offsets) < 0)
    if found is None or (rows.micros[turned + 1] <= rows.micros[turned]).any():
        if given and (wrong := strays(given)).any():
            raise _contradiction(rows, _fixed(offsets[wrong.argmax()]), given)
        cause = "the UTC offsets follow no common zone" if found is None else f"an hour repeats on {found}"
        rows.notes.append(f"Converted the times to UTC, because {cause}.")
        rows.micros, rows.converted, found = rows.micros - offsets * MICROS, True, UTC
    rows.zone = found.name


def drop_false_label(rows: ParsedRows, weeks: Weeks) -> None:
    """Server times are often saved as UTC, since the MetaTrader5 package counts them as if they were."""
    if not rows.zone:
        return
    label = clock(rows.zone)
    if is_ruled_out(weeks, label, "stated") or (
        rows.from_metatrader and label == UTC and _are_trading_days(rows.seconds, weeks.bar)
    ):
        rows.notes.append(f"Ignored the times' label of {label}, which the weeks contradict.")
        rows.zone = None


def is_ruled_out(weeks: Weeks, claimed: Clock, origin: str | None) -> bool:
    """A stated zone may be an hour off, since markets such as Brent oil trade an hour past currencies."""
    return weeks.latest().rules_out(claimed, HOUR if origin == "stated" else 0)


def resolve_clock(rows: ParsedRows, bar: int, given: Clock | None) -> tuple[Clock | None, str | None]:
    """The clock and where it came from: `given`, `stated`, `weeks` or `assumed`."""
    weeks = Weeks.of(rows.seconds, bar)
    drop_false_label(rows, weeks)
    resolved, origin = _choose(rows, weeks, None if rows.converted else given)
    if resolved and (slips := weeks.slips(resolved)):
        rows.notes.append(f"{_describe(slips, weeks, resolved)}: both rollovers are guarded there.")
        if is_ruled_out(weeks, resolved, origin):
            rows.doubts.append(
                f"The clock is taken as {resolved}, but on it {rows.source} has bars while the market is "
                f"shut: {_advice(rows.seconds, weeks)}."
            )
    return resolved, origin


def _describe(slips: Sequence[Slip], weeks: Weeks, resolved: Clock) -> str:
    if shown := weeks.contradicts(resolved):
        return f"The clock is taken as {resolved}, but some or all weeks open and close as on {shown}"
    runs = ((weeks.part((start < weeks.firsts) & (weeks.lasts < end)), late) for start, end, late in slips)
    run, late = max(runs, key=lambda run: len(run[0].lasts))
    moved = f"{abs(late) / HOUR:g} h {'ahead of' if late > 0 else 'behind'} {resolved}"
    return f"The clock seems to have been {moved} from {iso(run.lasts[0])[:10]} to {iso(run.firsts[-1])[:10]}"


def _choose(rows: ParsedRows, weeks: Weeks, given: Clock | None) -> tuple[Clock | None, str | None]:
    times = rows.seconds
    if rows.zone and (not given or _agree(given, clock(rows.zone), times)):
        return given or clock(rows.zone), "stated"
    if given:
        if rows.zone:
            label = clock(rows.zone)
            if weeks.contradicts(given) and not weeks.contradicts(label):
                raise _contradiction(rows, f"{label}, which its weeks confirm", given)
            rows.notes.append(f"The clock is taken as {given}, though the source states {label}.")
        elif rows.probably_utc and not weeks.weekends and not _agree(given, UTC, times):
            rows.notes.append(f"The clock is taken as {given}, but times counted from 1970 are usually UTC.")
        return given, "given"
    favourite = "UTC" if rows.probably_utc else None
    shown = weeks.best(favourite)
    if not shown or is_ruled_out(weeks, shown, "weeks"):  # the broker may have changed its clock
        weeks = weeks.latest()
        shown = weeks.best(favourite) or shown
    if shown and (weeks.weekends or not rows.probably_utc):
        rows.notes.extend(_evidence(weeks, shown, times))
        return shown, "weeks"
    if rows.probably_utc:
        rows.notes.append("The clock is taken as UTC, as is usual for times counted from 1970.")
        return UTC, "assumed"
    if _are_trading_days(times, weeks.bar):
        rows.notes.append(f"The clock is taken as {BROKER}, on which each date is one trading day.")
        return BROKER, "assumed"
    rows.notes.append("The clock is neither stated nor shown by the weekends: give it with --timezone.")
    return None, None


def _are_trading_days(times: Times, bar: int) -> bool:
    if bar < DAY or (times % DAY).any():
        return False
    return bool(bar >= WEEK or ((times - SATURDAY) % WEEK).min() >= 2 * DAY)


def _evidence(weeks: Weeks, shown: Clock, times: Times) -> Iterator[str]:
    basis = counted(weeks.weekends, "weekend") if weeks.weekends else "the daily pause"
    yield f"The clock is {shown}, judging by {basis}."
    rival = clock(BROKERS[1])
    if (
        shown == BROKER
        and weeks.score(rival) - weeks.score(shown) < SHORT
        and not _agree(shown, rival, times)
    ):
        yield f"The clock may also be {rival}, which differs by an hour on some of these days."


def _advice(times: Times, weeks: Weeks) -> str:
    def fitting(weeks: Weeks, names: list[str]) -> Clock | None:
        best = min(map(clock, names), key=weeks.latest().score)
        return None if is_ruled_out(weeks, best, "given") else best

    common = [*BROKERS, *OTHERS]
    shown = fitting(weeks, common)
    remedies = [f"pass --timezone {found}" for found in [shown or fitting(weeks, AFTER_NEW_YORK)] if found]
    if not shown and (found := fitting(Weeks.of(times - weeks.bar, weeks.bar), common)):
        remedies.append(f"pass --stamped close --timezone {found} if each time marks the end of its bar")
    return ", or ".join(remedies) or "pass the right --timezone, or cut the file where its clock changes"


def _agree(first: Clock, second: Clock, times: Times) -> bool:
    return first == second or bool((first.convert(times, second) == times).all())


def _contradiction(rows: ParsedRows, stated: str, given: Clock) -> InputError:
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
