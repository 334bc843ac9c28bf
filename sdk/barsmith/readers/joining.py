"""Joining files of one symbol, timeframe and clock. They may overlap, or be adjusted differently."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from barsmith.core.errors import InputError
from barsmith.core.formatting import counted
from barsmith.market.clocks import clock, iso
from barsmith.market.timeframes import DAY, HOUR, timeframe_name
from barsmith.market.weeks import Weeks
from barsmith.readers.adjustments import Basis, overnight_noise, rescale
from barsmith.readers.repairs import usual_step
from barsmith.readers.rows import ParsedRows
from barsmith.readers.table import OHLC
from barsmith.readers.zones import apply_offsets, drop_false_label

COMPARED_BARS = 9
WIDEST_GAP = np.log(1.4)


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


def rebase(parts: Sequence[ParsedRows], bases: Sequence[Basis]) -> None:
    """Rescale files that were downloaded on different days to the adjustment of the newest."""
    listed = any(part.lists_actions for part in parts)
    daily = all(len(part.micros) > 1 and usual_step(part.seconds) >= DAY for part in parts)
    if any(part.ticks for part in parts) or not (listed or daily):
        return
    files = sorted(zip(parts, bases, strict=True), key=lambda file: -file[0].micros[-1])
    for part in parts:
        rescale(part, 1, 1)
    later, its_basis = files[0]
    splits = dividends = 1.0
    for (part, basis), (_, previous) in zip(files[1:], files, strict=False):
        splits, dividends = splits * previous.applied_splits, dividends * previous.applied_dividends
        if part.micros[-1] >= later.micros[0]:
            _match_overlap(part, later, listed)
        elif listed:
            _match_across_gap(part, later, _likely_step(basis, its_basis), splits, dividends)
        if (factor := part.values["scale"][-1]) != 1:
            part.notes.append(f"Multiplied the prices by {factor:.4g}, to match the later files' adjustment.")
        if part.micros[0] < later.micros[0]:
            later, its_basis = part, basis


def _match_overlap(part: ParsedRows, later: ParsedRows, listed: bool) -> None:
    """Rescale if the shared bars differ by one factor. If not, the check for duplicates reports them."""
    _, ours, theirs = np.intersect1d(part.micros, later.micros, return_indices=True)
    if not ours.size:
        return
    first = slice(COMPARED_BARS)
    logs = np.log([later.values[role][theirs[first]] / part.values[role][ours[first]] for role in OHLC])
    shift = np.median(logs[0])
    deviation = np.median(np.abs(logs - shift))
    alike = listed and (deviation < 2e-3 or len(ours) == 1)  # a single bar may have been saved unfinished
    if not alike and abs(shift) < max(5e-4, 10 * deviation):
        return
    volumes = np.median(later.values["volume"][theirs]), np.median(part.values["volume"][ours])
    was_split = abs(shift) > 0.1 and min(volumes) > 0 and np.log(volumes[1] / volumes[0]) / shift > 0.5
    rescale(part, np.exp(shift), volumes[0] / volumes[1] if was_split else 1)
    for role, column in part.values.items():
        if role not in ("scale", "shares"):
            column[ours] = later.values[role][theirs]


def _likely_step(earlier: Basis, later: Basis) -> float:
    """The adjustment ratio rises from part to part of one download, and falls after an older download."""
    if earlier.ratios and later.ratios and (step := earlier.ratios[1] / later.ratios[0]) < 1 - 1e-4:
        return step
    return later.first_step


def _match_across_gap(
    part: ParsedRows, later: ParsedRows, step: float, splits: float, dividends: float
) -> None:
    """With no bar in common, only the gap can show whether an older download lacks the later events."""
    scale, noise = later.values["scale"][0], overnight_noise(later)
    gap = np.log(later.values["open"][0] / scale / part.values["close"][-1])
    options = [(step, 1.0), (1.0, 1.0), (splits, 1 / splits), (splits * dividends, 1 / splits)]
    misfits = [((gap - np.log(option)) / noise) ** 2 + (option != step) * 6 for option, _ in options]
    step, shares = options[int(np.argmin(misfits))]
    rescale(part, scale * step, shares * later.values["shares"][0])
    if abs(gap - np.log(step)) > WIDEST_GAP:
        part.doubts.append(
            f"The price jumps at {iso(later.seconds[0])}, where {later.source} follows {part.source}, as if "
            "only one were adjusted for a split: download the whole history at once."
        )
