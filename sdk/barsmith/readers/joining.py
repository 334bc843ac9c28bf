"""Several files of one symbol, timeframe and clock as one run of rows. They may overlap."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from barsmith.core.errors import InputError
from barsmith.core.formatting import counted
from barsmith.market.clocks import clock
from barsmith.market.timeframes import HOUR, timeframe_name
from barsmith.market.weeks import Weeks
from barsmith.readers.adjustments import Basis
from barsmith.readers.rebasing import rebase
from barsmith.readers.repairs import usual_step
from barsmith.readers.rows import ParsedRows
from barsmith.readers.zones import apply_offsets, drop_false_label


def join(files: Sequence[ParsedRows], bases: Sequence[Basis]) -> ParsedRows:
    parts = sorted(files, key=lambda part: (part.micros[0], part.micros[-1]))
    _check_alike(parts)
    rebase(files, bases)
    if parts[0].ticks:
        _cut_overlaps(parts)
    names = [part.source for part in parts]
    rows = ParsedRows(
        ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more files",
        np.concatenate([part.micros for part in parts]),
        {role: np.concatenate([part.values[role] for part in parts]) for role in parts[0].values},
        zone=next((part.zone for part in parts if part.zone), None),
        converted=any(part.converted for part in parts),
        probably_utc=all(part.probably_utc for part in parts),
        lists_actions=all(part.lists_actions for part in parts),
        skipped=sum(part.skipped for part in parts),
        doubts=[doubt for part in parts for doubt in part.doubts],
    )
    for note in dict.fromkeys(note for part in parts for note in part.notes):
        holders = [part.source for part in parts if note in part.notes]
        rows.notes.append(note if len(holders) == len(parts) else f"{', '.join(holders)}: {note}")
    if rows.zone:  # files that state UTC+2 in winter and UTC+3 in summer share a clock, which offsets show
        instants = [clock(part.zone or rows.zone).to_utc(part.seconds) for part in parts]
        rows.offsets = rows.seconds - np.concatenate(instants)
    rows.sort()
    apply_offsets(rows, None)
    return rows


def _cut_overlaps(parts: Sequence[ParsedRows]) -> None:
    """Different ticks can share a time, so each file is used only from where the earlier ones end."""
    end = parts[0].micros[-1]
    for part in parts[1:]:
        if covered := int(part.micros.searchsorted(end, side="right")):
            part.notes.append(f"Dropped {counted(covered, 'tick')} from a time that another file covers.")
        end = max(end, part.micros[-1])
        part.keep(slice(covered, None))


def _check_alike(parts: Sequence[ParsedRows]) -> None:
    kinds: dict[str, str] = {}
    clocks = []
    for part in parts:
        times = part.seconds
        times = times[np.r_[True, times[1:] != times[:-1]]]
        if part.ticks or len(times) > 2:
            bar = 1 if part.ticks else usual_step(times)
            kinds.setdefault("ticks" if part.ticks else f"{timeframe_name(bar)} bars", part.source)
            drop_false_label(part, weeks := Weeks.of(times, bar))
            if found := clock(part.zone) if part.zone else weeks.best():
                clocks.append((part, found))
        elif any(other.ticks for other in parts):
            kinds.setdefault("bars", part.source)
    if len(kinds) > 1:
        (kind, name), (other_kind, other_name), *_ = kinds.items()
        raise InputError(f"{name} holds {kind} and {other_name} holds {other_kind}: read them separately.")
    for (first, its_clock), (second, found) in pairwise(clocks):
        apart = np.abs(found.convert(second.seconds, its_clock) - second.seconds).min()
        if apart > HOUR and not (first.zone and second.zone):
            problem = f"{first.source} is on {its_clock} and {second.source} on {found}"
            raise InputError(f"{problem}: read them separately.")
