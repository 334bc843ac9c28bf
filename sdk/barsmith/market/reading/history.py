"""The steps from a source to clean bars, and the record of what they found."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from barsmith.errors import InputError
from barsmith.market.clocks import Clock, Times, clock
from barsmith.market.reading import repairs
from barsmith.market.reading.resampling import resample
from barsmith.market.reading.rows import Rows
from barsmith.market.reading.times import MICROS
from barsmith.market.reading.weeks import Weeks
from barsmith.market.reading.zones import apply_offsets, settle_clock
from barsmith.market.timeframes import timeframe_name


@dataclass
class History:
    rows: Rows
    bar: int = 0
    """The length of a bar in seconds, and 0 for ticks."""
    clock: Clock | None = None
    clock_from: str | None = None
    counts: dict[str, int] = field(default_factory=dict)


def assemble(parts: Sequence[Rows], given: Clock | None, length: int | None) -> History:
    for part in parts:
        apply_offsets(part, given)
    for part in parts if not parts[0].ticks else ():
        if not part.ticks and (part.micros % MICROS).any():
            part.micros = (part.micros + MICROS // 2) // MICROS * MICROS
    rows = parts[0] if len(parts) == 1 else _join(parts)
    history = History(rows, counts={"skipped_rows": rows.skipped})
    if not rows.ticks:
        history.counts["duplicates"] = repairs.drop_duplicates(rows)
        history.counts["coarse_bars"] = repairs.drop_coarse_start(rows)
        history.counts["ohlc_violations"] = repairs.widen_ranges(rows)
        repairs.note_leaps(rows)
    times = rows.micros // MICROS
    if not rows.ticks:
        if len(times) < 2 and not length:
            raise InputError(f"{rows.source} holds one bar, which is too few to tell its timeframe.")
        history.bar = repairs.usual_step(times) if len(times) > 1 else length or 0
        repairs.check_spacing(rows, times, history.bar)
    history.clock, history.clock_from = settle_clock(rows, times, history.bar or 1, given)
    if length and length != history.bar:
        resample(rows, history.bar, length)
        history.bar = length
    return history


def _join(parts: Sequence[Rows]) -> Rows:
    """Several files of one symbol, timeframe and clock, in any order. They may overlap."""
    parts = sorted(parts, key=lambda part: (part.micros[0], part.micros[-1]))
    _check_alike(parts)
    if parts[0].ticks:  # equal times are no sign of a duplicate among ticks, so overlaps are cut by time
        end = parts[0].micros[-1]
        for part in parts[1:]:
            end, _ = max(end, part.micros[-1]), part.keep(part.micros > end)
    names = [part.source for part in parts]
    rows = Rows(
        ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more files",
        np.concatenate([part.micros for part in parts]),
        {role: np.concatenate([part.values[role] for part in parts]) for role in parts[0].values},
        probably_utc=all(part.probably_utc for part in parts),
        skipped=sum(part.skipped for part in parts),
    )
    for note in dict.fromkeys(note for part in parts for note in part.notes):
        holders = [part.source for part in parts if note in part.notes]
        rows.notes.append(note if len(holders) == len(parts) else f"{', '.join(holders)}: {note}")
    if stated := [part for part in parts if part.zone]:
        # Files that state UTC+2 in winter and UTC+3 in summer share one clock, which their offsets show.
        zones = [clock(part.zone or stated[0].zone or "") for part in parts]
        seconds = [part.micros // MICROS for part in parts]
        rows.offsets = np.concatenate(
            [times - zone.to_utc(times) for zone, times in zip(zones, seconds, strict=True)]
        )
        rows.zone = stated[0].zone
    rows.sort()
    apply_offsets(rows, None)
    return rows


def _check_alike(parts: Sequence[Rows]) -> None:
    kinds: dict[str, str] = {}
    weeks: list[tuple[Rows, Times, Weeks]] = []
    for part in parts:
        times = part.micros // MICROS
        times = times[np.r_[True, times[1:] != times[:-1]]]
        if part.ticks or len(times) > 2:
            bar = 1 if part.ticks else repairs.usual_step(times)
            kinds.setdefault("ticks" if part.ticks else f"{timeframe_name(bar)} bars", part.source)
            weeks.append((part, times, Weeks.of(times, bar)))
    if len({part.ticks for part in parts}) > 1:
        kinds.setdefault("bars", next(part.source for part in parts if not part.ticks))
    if len(kinds) > 1:
        (first, first_name), (second, second_name), *_ = kinds.items()
        raise InputError(
            f"{first_name} holds {first} and {second_name} holds {second}: read them separately."
        )
    shown = [(part, times, clock(part.zone) if part.zone else own.best()) for part, times, own in weeks]
    known = [(part, times, found) for part, times, found in shown if found]
    for (part, times, found), (other, _, other_clock) in zip(known[1:], known, strict=False):
        apart = np.abs(found.convert(times, other_clock) - times)
        if not (part.zone and other.zone) and apart.min() > 3600:
            raise InputError(
                f"{other.source} is on {other_clock} and {part.source} on {found}: read them separately."
            )
