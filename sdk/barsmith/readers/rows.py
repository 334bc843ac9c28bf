"""A table's cells as checked numbers and times, in the order of time."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from barsmith.core.arrays import Array, Mask
from barsmith.core.errors import InputError
from barsmith.core.formatting import counted
from barsmith.market.clocks import Times
from barsmith.readers.columns import ADVICE, infer_order
from barsmith.readers.dates import check_swaps
from barsmith.readers.numbers import SAMPLE_SIZE, decimal_mark, point_size, to_floats, to_ratios
from barsmith.readers.options import ReadOptions
from barsmith.readers.table import ACTIONS, MICROS, OHLC, QUOTES, Table, sample_rows
from barsmith.readers.times import NO_OFFSET, Timestamps, read_times

YAHOO = re.compile(r"(?i)dividends|stock.?splits")
Cells = dict[str, tuple[Array, Mask | None]]
"""For each role, its numbers and which of its cells could not be read."""


@dataclass
class ParsedRows:
    """Bars, with the six columns of the result, or ticks, with `bid` and `spread`."""

    source: str
    micros: Times
    values: dict[str, Array]
    offsets: Times | None = None
    zone: str | None = None
    """The clock that the source names."""
    converted: bool = False
    """The times were moved to UTC."""
    probably_utc: bool = False
    from_metatrader: bool = False
    from_yahoo: bool = False
    lists_actions: bool = False
    """The source has columns of dividends, splits or adjusted closes."""
    skipped: int = 0
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """What may be wrong and could not be repaired."""

    @property
    def ticks(self) -> bool:
        return "bid" in self.values

    @property
    def seconds(self) -> Times:
        return self.micros // MICROS

    def keep(self, which: Times | Mask | slice) -> None:
        self.micros = self.micros[which]
        self.values = {role: column[which] for role, column in self.values.items()}
        self.offsets = None if self.offsets is None else self.offsets[which]

    def sort(self) -> bool:
        """Rows with the same time stay in the order in which they were written. Says whether any moved."""
        instants = self.micros if self.offsets is None else self.micros - self.offsets * MICROS
        backward = np.count_nonzero(instants[1:] < instants[:-1])
        if backward and backward > np.count_nonzero(instants[1:] > instants[:-1]):
            self.keep(len(instants) - 1 - instants[::-1].argsort(kind="stable"))
        elif backward:
            self.keep(instants.argsort(kind="stable"))
        return bool(backward)


def read_rows(table: Table, options: ReadOptions) -> ParsedRows:
    decimal = options.decimal or decimal_mark(table)
    roles = [role for role in table.cells if role not in ("time", "hour", "symbol")]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        times = pool.submit(read_times, table, options.date_order)
        columns = pool.map(
            lambda role: (to_ratios if role == "split" else to_floats)(table.cells[role], decimal), roles
        )
        stamps, read = times.result(), dict(zip(roles, columns, strict=True))
    values = {role: numbers for role, (numbers, _) in read.items()}
    for role in read.keys() & ACTIONS:  # a bad cell in these is a doubt, for `adjust` to raise
        if (unreadable := read.pop(role)[1]) is not None:
            values[role] = np.where(unreadable, np.inf, values[role])
    used = _rows_in_use(table, stamps, read)
    _check_times(table, stamps, used, options.date_order)
    _check_numbers(table, read, used)
    _check_symbol(table, used)

    # The MetaTrader5 package counts from 1970 on the server's clock; everyone else does so in UTC.
    metatrader = "ticks" in values or {"time_msc", "flags"} & {name.lower() for name in table.layout.names}
    rows = ParsedRows(table.source, stamps.micros, values, stamps.offsets, stamps.zone)
    rows.probably_utc, rows.from_metatrader = stamps.since_1970 and not metatrader, bool(metatrader)
    rows.lists_actions = bool(values.keys() & ACTIONS)
    rows.from_yahoo = any(YAHOO.search(name) for name in table.layout.names)
    if unused := len(used) - int(np.count_nonzero(used)):
        rows.keep(used)
    if skipped := unused + table.blank_lines:
        rows.skipped = skipped
        places = [table.place(int(used.argmin()))] * bool(unused)
        places += [f"line {table.first_blank}"] * bool(table.blank_lines)
        first = min(places, key=lambda place: (len(place), place))
        rows.notes.append(f"Skipped {counted(skipped, 'row')} without prices, the first at {first}.")
    if table.layout.side:
        rows.notes.append(f"The {table.layout.side} prices are used, since the source has no bids.")
    written = rows.micros
    if rows.sort():
        check_swaps(table.source, written[sample_rows(len(written), SAMPLE_SIZE)])
        rows.notes.append("Sorted the rows, oldest first.")
    if table.layout.unnamed_prices:
        actual = infer_order(table.source, rows.values)
        rows.values = {actual.get(role, role): column for role, column in rows.values.items()}
        found = ", ".join(f"{actual.get(role, role)} {table.layout.roles[role] + 1}" for role in values)
        rows.notes.append(f"The columns were recognised by their values: {found}.")
    (_finish_ticks if rows.ticks else _finish_bars)(rows)
    return rows


def _rows_in_use(table: Table, stamps: Timestamps, read: Cells) -> Mask:
    """All rows except empty ones, repeated headers and a final row of totals."""
    used = np.zeros(len(stamps.micros), bool)
    for role, (numbers, unreadable) in read.items():
        if role in (*OHLC, *QUOTES) and not used.all():
            used |= ~np.isnan(numbers)
            if unreadable is not None:
                used |= unreadable & stamps.readable
    if not used.any():
        raise InputError(
            f"{table.source} holds no bars: every row is without prices; if they are elsewhere, {ADVICE}."
        )
    last = len(used) - 1 - int(used[::-1].argmax())
    label = table.cells["time"][last].as_py() if not stamps.readable[last] else None
    if isinstance(label, str) and label.strip(" :").lower() in ("total", "totals", "sum", "average", "mean"):
        used[last] = last == 0
    return used


def _check_times(table: Table, stamps: Timestamps, used: Mask, date_order: str | None) -> None:
    if (bad := used & ~stamps.readable).any():
        row = int(bad.argmax())
        hour = f" with the time {table.cells['hour'][row].as_py()!r}" if "hour" in table.cells else ""
        order = f"in the order {date_order}" if date_order else "like the others"
        raise table.error_at(row, "time", f"{hour} is not a date and time {order}".lstrip())
    if stamps.offsets is not None and (bad := used & (stamps.offsets == NO_OFFSET)).any():
        raise table.error_at(int(bad.argmax()), "time", "has no UTC offset, though other rows have one")


def _check_numbers(table: Table, read: Cells, used: Mask) -> None:
    faults = []
    for role, (numbers, unreadable) in read.items():
        least = np.finfo(float).tiny if role in OHLC else 0
        if unreadable is None and least <= numbers.min() and numbers.max() < np.inf:
            continue
        # A tick leaves out the quote that did not change, and any row may leave out its volume or spread.
        bad = ~(numbers > 0) if role in OHLC else numbers < 0
        if role == "volume":
            bad &= numbers != -1  # some brokers' way to say that there is none
        bad |= np.isinf(numbers)
        if unreadable is not None:
            bad |= unreadable
        if (bad := bad & used).any():
            faults.append((int(bad.argmax()), role))
    if faults:
        row, role = min(faults, key=lambda fault: fault[0])
        wanted = "a price above zero" if role in (*OHLC, *QUOTES) else "a number of zero or more"
        raise table.error_at(row, role, f"is not {wanted}")


def _check_symbol(table: Table, used: Mask) -> None:
    if "symbol" in table.cells:
        names = pc.unique(table.cells["symbol"].filter(used).cast(pa.string())).to_pylist()
        symbols = sorted({name.strip().upper() for name in names if name} - {""})
        if len(symbols) > 1:
            raise InputError(f"{table.source} holds several symbols ({', '.join(symbols[:3])}): keep one.")


def _finish_bars(rows: ParsedRows) -> None:
    rows.micros = rows.micros + MICROS // 2  # round to seconds: spreadsheets turn 13:00 into 12:59:59.999
    rows.micros //= MICROS
    rows.micros *= MICROS
    values = rows.values
    volumes = (_zero_if_absent(values[role]) for role in ("ticks", "volume") if role in values)
    volume = next((column for column in volumes if column.any()), None)
    spread = _zero_if_absent(values["spread"]) if "spread" in values else None
    if spread is not None and 0 < spread.max() < min(1, 0.01 * values["close"][0]):
        spread = _in_points(rows, spread, values["close"])  # written as a price
    elif spread is not None and (spread[:SAMPLE_SIZE] % 1).any():
        rows.notes.append("The spreads are taken as points: if they are pips or prices, pass --spread.")
    gaps = [values[f"ask_{role}"] - values[role] for role in ("open", "close") if f"ask_{role}" in values]
    if spread is None and gaps:
        spread = _in_points(rows, np.fmin.reduce(gaps), values["close"])
    rows.values = {role: values[role] for role in (*OHLC, *ACTIONS) if role in values}
    for role, column in (("volume", volume), ("spread", spread)):
        rows.values[role] = np.zeros(len(rows.micros)) if column is None else column


def _finish_ticks(rows: ParsedRows) -> None:
    for role, quotes in rows.values.items():
        if not (quoted := quotes > 0).all():
            latest = np.maximum.accumulate(np.where(quoted, np.arange(len(quotes)), 0))
            rows.values[role] = quotes[latest]
    if not (quoted := rows.values["bid"] > 0).any():
        raise InputError(f"{rows.source} has no bid prices: to use another column as the bid, {ADVICE}.")
    rows.keep(slice(int(quoted.argmax()), None))
    bid, ask = rows.values["bid"], rows.values.get("ask")
    spread = np.zeros(len(bid)) if ask is None else _in_points(rows, ask - bid, bid)
    rows.values = {"bid": bid, "spread": spread}


def _zero_if_absent(column: Array) -> Array:
    return column if column.min() >= 0 else np.fmax(column, 0)


def _in_points(rows: ParsedRows, spread: Array, prices: Array) -> Array:
    point = point_size(prices)
    shown = np.format_float_positional(point, 8, trim="-")
    rows.notes.append(f"Spreads were converted to points of {shown}.")
    return np.nan_to_num(spread / point).round().clip(0)
