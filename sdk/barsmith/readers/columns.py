"""Finding each column's role: times by their contents, the rest by name or else by position."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from barsmith.core.arrays import Array
from barsmith.core.errors import InputError
from barsmith.readers.names import loose_role_of, names_a_time, names_an_hour, names_another_time, role_of
from barsmith.readers.numbers import looks_numeric, magnitude
from barsmith.readers.options import ReadOptions
from barsmith.readers.table import ACTIONS, OHLC, QUOTES, TableLayout
from barsmith.readers.times import time_kind

Samples = Sequence[Sequence[str]]
CHOICES = ("time", "date", *OHLC, "volume", "spread", *QUOTES, "adj_close", "dividend", "split", "-")
ADVICE = "name the columns in order with --columns, as in time,open,high,low,close,volume"
TIME_RANKS = {"stamp": 0, "epoch": 0, "date": 1, "serial": 2}
OTHER_SIDES = {"mid_": "mid", "adj_": "adjusted", "ask_": "ask"}
PAST_MIDNIGHT = re.compile(r"[ T](\d?[1-9]|[12]0):|[ T]\d+:(\d?[1-9]|[1-5]0)")
WHOLE = re.compile(r"\d{0,9}([.,]0)?")
DOTTED_HOUR = re.compile(r"\d\d?(\.[0-5]\d){1,2}")
ROUNDED_EPOCH = re.compile(r"1[.,]\d{1,5}E\+\d\d")
HHMMSS = re.compile(r"([01]\d|2[0-3])[0-5]\d(00)?|\d[0-5]\d00|0")


def find_layout(source: str, names: Sequence[str], samples: Samples, options: ReadOptions) -> TableLayout:
    """`samples` holds some cells of each column."""
    names = [*names, *[""] * (len(samples) - len(names))]
    labels = _given(source, options.columns, len(samples)) if options.columns else names
    kinds = [_kind(cells) for cells in samples]
    date = _date_column(source, labels, samples, kinds)
    hour = _hour_column(date, labels, samples, kinds)
    layout = TableLayout({"time": date}, names, counted_time=kinds[date] in ("epoch", "serial"))
    if hour is not None:
        layout.roles["hour"] = hour
    free = [index for index in range(len(samples)) if index not in (date, hour)]
    named = _by_name(source, {index: labels[index] for index in free})
    if options.columns or any(role.endswith((*OHLC, "bid", "last")) for role in named.keys() - {"adj_close"}):
        _choose(source, named, layout)
    else:
        events = {role: named[role] for role in ACTIONS if role in named}
        rest = {index: samples[index] for index in free if index > date}
        layout.roles |= (placed := _by_position(source, rest, names))
        if "open" in placed:
            layout.roles |= {role: at for role, at in events.items() if at not in placed.values()}
        layout.unnamed_prices = True
    return layout


def _given(source: str, columns: Sequence[str], width: int) -> list[str]:
    labels = [name.strip().lower() or "-" for name in columns]
    if unknown := [label for label in labels if label not in CHOICES]:
        raise InputError(f"Unknown column {unknown[0]!r} in --columns: use {', '.join(CHOICES)}.")
    if len(labels) > width:
        raise InputError(f"--columns names {len(labels)} columns, but {source} has {width}.")
    return labels + ["-"] * (width - len(labels))


def _kind(cells: Sequence[str]) -> str | None:
    kinds = Counter(map(time_kind, [cell for cell in cells if cell][:15]))
    if kinds["stamp"] and kinds["date"]:  # spreadsheets leave midnight out
        return "stamp"
    return max(kinds, key=lambda kind: (kinds[kind], kind is not None), default=None)


def _date_column(source: str, names: Sequence[str], samples: Samples, kinds: Sequence[str | None]) -> int:
    ranks = {}
    for index, (name, kind, cells) in enumerate(zip(names, kinds, samples, strict=True)):
        if kind in TIME_RANKS and name != "-" and (names_a_time(name) or _could_be_dates(name, cells)):
            hour_like = not re.search("dat|yy", name.lower())
            maybe_id = kind == "epoch" and name.lower().endswith("id")
            by_name = names_another_time(name), not names_a_time(name)
            ranks[index] = (maybe_id, *by_name, TIME_RANKS[kind], hour_like)
    if not ranks:
        raise InputError(f"{source} has no column of dates: {ADVICE}.")
    date = min(ranks, key=ranks.__getitem__)
    if names_another_time(names[date]):
        raise InputError(
            f"{source} has {names[date]!r} but no opening times: if that column holds them, {ADVICE}."
        )
    if all(map(ROUNDED_EPOCH.fullmatch, samples[date])):
        raise InputError(
            f"A spreadsheet has rounded the times in {source} to {samples[date][0]}: use the original file."
        )
    return date


def _could_be_dates(name: str, cells: Sequence[str]) -> bool:
    """Plain numbers count as dates only if the name has no other meaning and they mostly rise or fall."""
    if not any(map(looks_numeric, cells[:3])):
        return True
    pairs = [(first, second) for first, second in pairwise(cells) if first != second]
    rising = sum(first < second for first, second in pairs)
    return role_of(name) in (None, "last") and min(rising, len(pairs) - rising) <= 0.2 * len(pairs)


def _hour_column(
    date: int, names: Sequence[str], samples: Samples, kinds: Sequence[str | None]
) -> int | None:
    if kinds[date] == "epoch" or any(map(PAST_MIDNIGHT.search, samples[date])):
        return None
    for index, (name, cells) in enumerate(zip(names, samples, strict=True)):
        if index == date or name == "-" or names_another_time(name) or not any(cells):
            continue
        if name:
            spelt = any(all(map(form.fullmatch, cells)) for form in (WHOLE, DOTTED_HOUR))
            bare = spelt and names_an_hour(name)
        else:
            bare = index == date + 1 and len(samples) > index + 4 and all(map(HHMMSS.fullmatch, cells))
        if kinds[index] == "hour" or bare:
            return index
    return None


def _by_name(source: str, names: dict[int, str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for meaning in (role_of, loose_role_of):
        resolved = {*found, *["close"] * ("last" in found)}
        for index, name in names.items():
            role = meaning(name)
            if role is None or role in resolved or index in found.values():
                continue
            if role in ("open", "close") and role in found:
                twins = f"{names[found[role]]!r} and {name!r}"
                raise InputError(f"{source} has two {role} columns, {twins}: keep one symbol, or {ADVICE}.")
            found.setdefault(role, index)
    return found


def _choose(source: str, named: dict[str, int], layout: TableLayout) -> None:
    """Bars are bid prices where there is a choice."""
    if "last" in named:
        named.setdefault("close" if "open" in named else "bid", named["last"])
    for side in ("", *OTHER_SIDES):
        if all(side + role in named for role in OHLC):
            extras = ["ticks", "volume", "spread", "symbol"]
            extras += [] if side else ["ask_open", "ask_close", *ACTIONS]
            layout.roles |= {role: named[side + role] for role in OHLC}
            layout.roles |= {role: named[role] for role in extras if role in named}
            layout.side = OTHER_SIDES.get(side)
            return
    if "bid" not in named or named.keys() & {"open", "high", "low"}:
        missing = " or ".join(role for role in OHLC if role not in named)
        shown = ", ".join(name for name in layout.names[:12] if name) or "those given"
        raise InputError(f"{source} has no {missing} column among {shown}: if it has another name, {ADVICE}.")
    layout.roles |= {role: named[role] for role in (*QUOTES, "symbol") if role in named}


def _by_position(source: str, samples: dict[int, Sequence[str]], names: Sequence[str]) -> dict[str, int]:
    """The first four adjacent columns of similar size are the prices, or the first two a tick's quotes."""
    sizes = {index: magnitude(cells) for index, cells in samples.items()}

    def alike(first: int, count: int, ratio: float) -> bool:
        run = [sizes.get(index, 0.0) for index in range(first, first + count)]
        return min(run) > 0 and max(run) < ratio * min(run)

    for first in sizes:
        if alike(first, 4, 1.5):
            roles = dict(zip(OHLC, range(first, first + 4), strict=True))
            after = first + 4 + alike(first, 5, 1.02)  # past an adjusted close or a mean price
            if _is_yahoos_order(first, samples, names):
                return roles | {"adj_close": first + 4, "volume": first + 5}
            if sizes.get(after) and _could_be_volume(names[after], samples[after]):
                roles["volume"] = after
            return roles
    for first in sizes:
        if alike(first, 2, 1.01) and not alike(first, 3, 1.5) and not any(names):
            return {"bid": first, "ask": first + 1}
    raise InputError(f"{source} has no prices that can be recognised: {ADVICE}, or time,bid,ask for ticks.")


def _is_yahoos_order(first: int, samples: dict[int, Sequence[str]], names: Sequence[str]) -> bool:
    """With no header: four prices, a fifth with a steady ratio to the close, and a whole volume."""
    if any(names) or max(samples) != first + 5 or not all(map(WHOLE.fullmatch, samples[first + 5])):
        return False
    sizes = np.array([[magnitude([cell]) for cell in samples[first + at]] for at in (3, 4)])
    if sizes.shape[1] < 10 or not sizes.all():
        return False
    ratios = sizes[1] / sizes[0]
    return bool(ratios.max() < 1.0001 and np.median(np.abs(np.diff(ratios) / ratios[1:])) < 1e-5)


def _could_be_volume(name: str, cells: Sequence[str]) -> bool:
    whole = all(map(WHOLE.fullmatch, cells))
    return not name or role_of(name) in ("volume", "ticks") or (whole and role_of(name) is None)


def infer_order(source: str, values: dict[str, Array]) -> dict[str, str]:
    """For unnamed prices, oldest first: each column's actual role, by the role that its position gave it.

    The high is the greatest of a row, the low the least, and an open follows on from the close before it.
    """
    if "bid" in values:
        return {"bid": "ask", "ask": "bid"} if np.nansum(values["bid"] - values["ask"]) > 0 else {}
    prices = np.stack([values[role][:5000] for role in OHLC])
    tops, bottoms = (prices == prices.max(0)).mean(1), (prices == prices.min(0)).mean(1)
    high = 1 if tops[1] == tops.max() else int(tops.argmax())
    low = 2 if bottoms[2] == bottoms.max() else int(bottoms.argmax())
    if high == low or min(tops[high], bottoms[low]) < 0.8:
        raise InputError(f"{source} has no columns that behave as high and low: {ADVICE}.")
    first, last = (index for index in range(4) if index not in (high, low))
    onward = np.abs(prices[first, 1:] - prices[last, :-1]).sum()
    backward = np.abs(prices[last, 1:] - prices[first, :-1]).sum()
    if prices.shape[1] > 10 and backward < 0.75 * onward:
        first, last = last, first
    return {OHLC[index]: role for index, role in zip((first, high, low, last), OHLC, strict=True)}
