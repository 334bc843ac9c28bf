"""Rescaling files that were downloaded on different days to the adjustment of the newest file."""

from collections.abc import Sequence

import numpy as np

from barsmith.market.clocks import iso
from barsmith.market.timeframes import DAY
from barsmith.readers.adjustments import Basis, overnight_noise, rescale
from barsmith.readers.repairs import usual_step
from barsmith.readers.rows import ParsedRows
from barsmith.readers.table import OHLC

COMPARED_BARS = 9
WIDEST_GAP = np.log(1.4)


def rebase(parts: Sequence[ParsedRows], bases: Sequence[Basis]) -> None:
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
