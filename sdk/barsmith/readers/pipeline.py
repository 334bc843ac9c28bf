"""The steps from rows to clean bars on a known clock, and the record of what they found."""

from collections.abc import Sequence
from dataclasses import dataclass

from barsmith.core.errors import InputError
from barsmith.market.clocks import Clock
from barsmith.readers import repairs
from barsmith.readers.adjustments import Basis, adjust
from barsmith.readers.joining import join
from barsmith.readers.resampling import resample
from barsmith.readers.rows import ParsedRows
from barsmith.readers.zones import apply_offsets, resolve_clock


@dataclass
class AssembledBars:
    rows: ParsedRows
    bar: int = 0
    """The length of a bar in seconds, and 0 for ticks."""
    clock: Clock | None = None
    clock_from: str | None = None
    duplicates: int = 0
    coarse_bars: int = 0
    ohlc_violations: int = 0
    first_open: float | None = None
    """The first open as written, if prices were adjusted for dividends and splits."""
    adjusted_until: int | None = None
    """The time of the last bar whose prices are not those written."""


def assemble(
    parts: Sequence[ParsedRows], given: Clock | None, length: int | None, at_close: bool = False
) -> AssembledBars:
    earliest = min(parts, key=lambda part: part.micros[0])
    first_open = None if earliest.ticks else float(earliest.values["open"][0])
    duplicates, bases = 0, []
    for part in parts:
        apply_offsets(part, given)
        duplicates += repairs.drop_duplicates(part) if part.lists_actions else 0
        bases.append(adjust(part) if part.lists_actions else Basis())
    rows = parts[0] if len(parts) == 1 else join(parts, bases)
    assembled = AssembledBars(rows)
    if not rows.ticks:
        assembled.duplicates = duplicates + repairs.drop_duplicates(rows)
        assembled.coarse_bars = repairs.drop_coarse_start(rows)
        rows.values.pop("shares", None)
        if (scale := rows.values.pop("scale", None)) is not None and (scale != 1).any():
            assembled.first_open, assembled.adjusted_until = first_open, int(rows.seconds[scale != 1][-1])
        assembled.ohlc_violations = repairs.widen_ranges(rows)
        repairs.note_jumps(rows)
        if len(rows.micros) > 1:
            assembled.bar = repairs.usual_step(rows.seconds)
            repairs.check_spacing(rows, assembled.bar)
        elif length:
            assembled.bar = length
        else:
            raise InputError(f"{rows.source} holds one bar, which is too few to detect its timeframe.")
        if at_close:
            repairs.move_to_openings(rows, assembled.bar)
    assembled.clock, assembled.clock_from = resolve_clock(rows, assembled.bar or 1, given)
    if length and length != assembled.bar:
        resample(rows, assembled.bar, length)
        assembled.bar = length
    return assembled
