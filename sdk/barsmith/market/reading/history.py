"""The steps from rows to clean bars on a known clock, and the record of what they found."""

from collections.abc import Sequence
from dataclasses import dataclass

from barsmith.errors import InputError
from barsmith.market.clocks import Clock
from barsmith.market.reading import repairs
from barsmith.market.reading.joining import join
from barsmith.market.reading.resampling import resample
from barsmith.market.reading.rows import Rows
from barsmith.market.reading.zones import apply_offsets, settle_clock


@dataclass
class History:
    rows: Rows
    bar: int = 0
    """The length of a bar in seconds, and 0 for ticks."""
    clock: Clock | None = None
    clock_from: str | None = None
    duplicates: int = 0
    coarse_bars: int = 0
    ohlc_violations: int = 0


def assemble(
    parts: Sequence[Rows], given: Clock | None, length: int | None, at_close: bool = False
) -> History:
    for part in parts:
        apply_offsets(part, given)
    rows = parts[0] if len(parts) == 1 else join(parts)
    history = History(rows)
    if not rows.ticks:
        history.duplicates = repairs.drop_duplicates(rows)
        history.coarse_bars = repairs.drop_coarse_start(rows)
        history.ohlc_violations = repairs.widen_ranges(rows)
        repairs.note_leaps(rows)
        if len(rows.micros) > 1:
            history.bar = repairs.usual_step(rows.seconds)
            repairs.check_spacing(rows, history.bar)
        elif length:
            history.bar = length
        else:
            raise InputError(f"{rows.source} holds one bar, which is too few to tell its timeframe.")
        if at_close:
            repairs.move_to_openings(rows, history.bar)
    history.clock, history.clock_from = settle_clock(rows, history.bar or 1, given)
    if length and length != history.bar:
        resample(rows, history.bar, length)
        history.bar = length
    return history
