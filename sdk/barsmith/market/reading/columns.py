"""Which column is which: times by what they hold, the rest by name, or else by position."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from barsmith.errors import InputError
from barsmith.market.reading.numbers import looks_numeric, magnitude
from barsmith.market.reading.table import PRICES, QUOTES, Floats, Hints, Layout
from barsmith.market.reading.times import time_kind

Samples = Sequence[Sequence[str]]
WORDS = {
    "open": "o|open|opening|first|apertura|abertura|ouv|ouverture|eroffnung|eroffn|erster|otwarcie|acilis"
    "|откр|открытие|开盘价?|開盤價?|始値",
    "high": "h|hi|high|highest|max|maximum|maxim[oa]|massimo|haut|plushaut|hoch|najwyzszy|yuksek"
    "|макс|максимум|最高[价價]?|高値",
    "low": "l|lo|low|lowest|min|minimum|minim[oa]|bas|plusbas|tief|najnizszy|dusuk|мин|минимум|最低[价價]?|安値",
    "close": "c|close|closing|closelast|cierre|fechamento|chiusura|cloture|schluss|schlusskurs|zamkniecie"
    "|kapanis|закр|закрытие|收盘价?|收盤價?|終値",
    "last": "last|price|ultimo|dernier|zuletzt|letzter|ostatnio|simdi|цена",
    "ticks": "tickvol|tickvolume|tickqty|ticks|tickcount",
    "volume": "v|vol|volume|volumen|volumi|realvolume|totalvolume|wolumen|объем|成交量|出来高",
    "spread": "spread",
    "bid": "bid",
    "ask": "ask|offer",
    "symbol": "symbol|ticker|instrument|pair",
}
PATTERNS = {role: re.compile(words) for role, words in WORDS.items()}
FILLER = {"price", "px", "bar", "candle", "value", "rate"}
SIDES = {
    "bid": "",
    "b": "",
    "mid": "mid_",
    "m": "mid_",
    "ask": "ask_",
    "a": "ask_",
    "adj": "adj_",
    "adjusted": "adj_",
}
TIME_NAME = re.compile(
    r"time|dat[ae]|stamp|epoch|unix|zeit|fecha|hora|heure|czas|дата|время|^(t|ts|dt|day|index)$"
)
OTHER_TIME = re.compile(r"clos|end|expir|updat|creat|ingest|download|export|import")
CHOICES = ("time", "date", *PRICES, "volume", "spread", *QUOTES, "-")
ADVICE = "name the columns in order with --columns, as in time,open,high,low,close,volume"


def find_layout(source: str, names: Sequence[str], samples: Samples, hints: Hints) -> Layout:
    """`samples` holds some cells of each column."""
    names = [*names, *[""] * (len(samples) - len(names))]
    labels = _given(source, hints.columns, len(samples)) if hints.columns else names
    kinds = [_kind(cells) for cells in samples]
    roles = _time_columns(source, labels, samples, kinds)
    layout = Layout(roles, names, counted_time=kinds[roles["time"]] == "count")
    free = [index for index in range(len(samples)) if index not in roles.values()]
    named = _named(source, {index: labels[index] for index in free})
    if hints.columns or named.keys() & {*PRICES, "bid", "last"}:
        roles |= _choose(source, named, labels)
    else:
        roles |= _by_position(
            source, {index: samples[index] for index in free if index > roles["time"]}, names
        )
        layout.unnamed_prices = True
    return layout


@lru_cache(maxsize=1024)
def role_of(name: str) -> str | None:
    """`<OPEN>`, `Open price`, `1. open` and `BidOpen` are all `open`; `AskOpen` is `ask_open`."""
    words = _words(name)
    joined = "".join([word for word in words if word not in FILLER] or words)
    if role := _role(joined):
        return role
    for side, prefix in SIDES.items():
        if len(side) > 1 or side in words:
            for rest in (joined.removeprefix(side), joined.removesuffix(side)):
                if (role := _role(rest)) in PRICES:
                    return f"{prefix}{role}"
    return None


def _role(word: str) -> str | None:
    return next((role for role, pattern in PATTERNS.items() if pattern.fullmatch(word)), None)


def _words(name: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", name.casefold().replace("\u0131", "i"))
    return re.findall(r"[^\W\d_]+", "".join(letter for letter in plain if not unicodedata.combining(letter)))


def _given(source: str, columns: Sequence[str], width: int) -> list[str]:
    labels = [name.strip().lower() or "-" for name in columns]
    if unknown := [label for label in labels if label not in CHOICES]:
        raise InputError(f"Unknown column {unknown[0]!r} in --columns: use {', '.join(CHOICES)}.")
    if len(labels) > width:
        raise InputError(f"--columns names {len(labels)} columns, but {source} has {width}.")
    return labels + ["-"] * (width - len(labels))


def _kind(cells: Sequence[str]) -> str | None:
    kinds = Counter(time_kind(cell) for cell in [cell for cell in cells if cell][:15])
    if kinds["stamp"] and kinds["date"]:  # spreadsheets leave midnight out
        return "stamp"
    return max(kinds, key=lambda kind: (kinds[kind], kind is not None), default=None)


def _time_columns(
    source: str, names: Sequence[str], samples: Samples, kinds: Sequence[str | None]
) -> dict[str, int]:
    def named(index: int) -> bool:
        return bool(TIME_NAME.search("".join(_words(names[index]))))

    def could_be(index: int) -> bool:
        """A bare number is a time only if its name says so, or if it leads the row."""
        if names[index] == "-" or OTHER_TIME.search(names[index].lower()):
            return False
        leads = not any(looks_numeric(cells[0]) for cells in samples[:index])
        plain = role_of(names[index]) in (None, "last")
        return named(index) or not any(map(looks_numeric, samples[index][:3])) or (leads and plain)

    found = [index for index, kind in enumerate(kinds) if kind and could_be(index)]
    dates = [index for index in found if kinds[index] != "hour"]
    if not dates:
        raise InputError(f"{source} has no column of dates: {ADVICE}.")
    date = min(dates, key=lambda index: (not named(index), kinds[index] == "date"))
    hours = [index for index in found if kinds[index] == "hour"]
    if kinds[date] == "date" or (kinds[date] == "count" and all(len(cell) <= 5 for cell in samples[date])):
        for index, cells in enumerate(samples):  # a time of day written as 93000 or 930
            digits = all(re.fullmatch(r"\d{1,6}(\.0)?", cell) for cell in cells if cell)
            padded = not names[index] and index == date + 1 and all(_is_hhmm(cell) for cell in cells)
            if (
                index != date
                and digits
                and any(cells)
                and (padded or re.search("time|hour", names[index].lower()))
            ):
                hours.append(index)
    elif kinds[date] == "count" or any(re.search(r"[1-9]\d?:|:\d?[1-9]", cell) for cell in samples[date]):
        hours = []  # the date has its own time of day
    return {"time": date, "hour": hours[0]} if hours else {"time": date}


def _is_hhmm(cell: str) -> bool:
    return bool(re.fullmatch(r"([01]\d|2[0-3])[0-5]\d(00)?|\d[0-5]\d00|0", cell))


def _named(source: str, names: dict[int, str]) -> dict[str, int]:
    """Exact names come first; then names with a unit or a symbol attached, as in `Volume BTC`."""
    found: dict[str, int] = {}
    for index, name in names.items():
        if role := role_of(name):
            if role in PRICES and role in found:
                _refuse_twins(source, role, names[found[role]], name)
            found.setdefault(role, index)
    loose: dict[str, list[int]] = {}
    for index, name in names.items():
        words = _words(name)
        if index not in found.values() and not {"interest", "time", "change", "chg", *SIDES} & {*words}:
            for role in {_role(word) for word in words if len(word) > 2} & {*PRICES, "volume", "spread"}:
                loose.setdefault(str(role), []).append(index)
    for role, indexes in loose.items():
        if role not in found and not (role == "close" and "last" in found):
            if role in PRICES and len(indexes) > 1:
                _refuse_twins(source, role, names[indexes[0]], names[indexes[1]])
            found[role] = indexes[0]
    return found


def _refuse_twins(source: str, role: str, first: str, second: str) -> None:
    raise InputError(
        f"{source} has two {role} columns, {first!r} and {second!r}: keep one symbol, or {ADVICE}."
    )


def _choose(source: str, named: dict[str, int], names: Sequence[str]) -> dict[str, int]:
    """Bars are bid prices where there is a choice."""
    if "last" in named:
        named.setdefault("close" if "open" in named else "bid", named["last"])
    extras = ["ticks", "volume", "spread", "symbol"]
    if "open" in named:
        extras += ["ask_open", "ask_close"]
    if named.keys() >= {*PRICES}:
        return {role: named[role] for role in (*PRICES, *extras) if role in named}
    if "bid" in named and not named.keys() & {"open", "high", "low"}:
        return {role: named[role] for role in (*QUOTES, "symbol") if role in named}
    missing = " or ".join(role for role in PRICES if role not in named)
    shown = ", ".join(name for name in names[:12] if name)
    raise InputError(f"{source} has no {missing} column among {shown}: if it has another name, {ADVICE}.")


def _by_position(source: str, samples: dict[int, Sequence[str]], names: Sequence[str]) -> dict[str, int]:
    """The first four neighbouring columns of like size are the prices, or the first two a tick's quotes."""
    sizes = {index: magnitude(cells) for index, cells in samples.items()}

    def alike(first: int, count: int, ratio: float) -> bool:
        run = [sizes.get(index, 0.0) for index in range(first, first + count)]
        return min(run) > 0 and max(run) < ratio * min(run)

    for first in sizes:
        if alike(first, 4, 1.5):
            roles = dict(zip(PRICES, range(first, first + 4), strict=True))
            after = first + 4 + alike(first, 5, 1.02)  # past an adjusted close or a mean price
            if after in sizes and (not names[after] or role_of(names[after]) in ("volume", "ticks")):
                numeric = any(map(looks_numeric, samples[after]))
                roles |= {"volume": after} if numeric and not time_kind(samples[after][0]) == "stamp" else {}
            return roles
    for first in sizes:
        if alike(first, 2, 1.01) and not alike(first, 3, 1.5) and not any(names):
            return {"bid": first, "ask": first + 1}
    raise InputError(f"{source} has no open, high, low and close columns that can be recognised: {ADVICE}.")


def prove_order(source: str, values: dict[str, Floats]) -> dict[str, str]:
    """For unnamed prices, oldest first: which role each column really plays, by the role it was given.

    The high is the greatest of a row, the low the least, and an open follows on from the close before it.
    """
    if "bid" in values:
        swapped = np.nanmean(values["bid"] - values["ask"]) > 0
        return {"bid": "ask", "ask": "bid"} if swapped else {}
    prices = np.stack([values[role][:5000] for role in PRICES])
    tops, bottoms = (prices == prices.max(0)).mean(1), (prices == prices.min(0)).mean(1)
    high, low = (
        (1 if tops[1] == tops.max() else tops.argmax()),
        (2 if bottoms[2] == bottoms.max() else bottoms.argmax()),
    )
    if high == low or min(tops[high], bottoms[low]) < 0.8:
        raise InputError(f"{source} has no columns that behave as high and low: {ADVICE}.")
    first, last = (index for index in range(4) if index not in (high, low))
    onward = np.abs(prices[first, 1:] - prices[last, :-1]).sum()
    backward = np.abs(prices[last, 1:] - prices[first, :-1]).sum()
    if prices.shape[1] > 10 and backward < 0.75 * onward:
        first, last = last, first
    return {PRICES[index]: role for index, role in zip((first, high, low, last), PRICES, strict=True)}
