"""A request for a decision: one window of bars and the accounts that trade on it."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barsmith.core.errors import InputError
from barsmith.runtime.card import Card
from barsmith.signature import ACCOUNT_COLUMNS, BAR_COLUMNS, LIMIT_COLUMNS, flat_account
from barsmith_proto import v1

VALUE_BYTES = 8
BAR_BYTES, ACCOUNT_BYTES, LIMIT_BYTES = (
    VALUE_BYTES * len(columns) for columns in (BAR_COLUMNS, ACCOUNT_COLUMNS, LIMIT_COLUMNS)
)
MESSAGE_BYTES = 16 << 20
MAX_QUESTIONS = 1024  # in a message
MAX_ACCOUNTS, MAX_BARS, MAX_NAME_LENGTH = 10_000, 100_000, 128  # in a question
TARGET_MESSAGE_BYTES = 384 << 10  # about 32 windows: the client packs the next while the server answers these


class Question(NamedTuple):
    """The fields of `barsmith.v1.DecideRequest`."""

    model: str
    symbol: str
    timeframe: str
    clock: str
    bars: bytes
    times: bytes
    accounts: bytes
    limits: bytes
    opening_time: int = 0
    label: str = ""
    with_extras: bool = False
    history: bool = False
    now: int = 0

    @classmethod
    def of(
        cls,
        model: str,
        bars: ArrayLike,
        times: ArrayLike,
        accounts: ArrayLike,
        limits: ArrayLike,
        *,
        symbol: str,
        timeframe: str,
        clock: str,
        opening_time: int | np.datetime64 | datetime = 0,
        label: str = "",
        extras: bool = False,
        history: bool = False,
        now: int | np.datetime64 | datetime = 0,
    ) -> "Question":
        """From arrays with the columns of `barsmith.signature`.

        bars: closed bars, oldest first. times: when they opened on `clock`, in seconds or as datetime64.
        accounts, limits: one row, or one for each account.
        opening_time: of the bar about to be traded; by default, straight after the last closed one.
        history: the question is about the past. Otherwise nothing opens on bars that are stale or unclosed.
        now: the present time on `clock`; by default, by the clock of the computer that answers.
        """
        if not all(isinstance(text, str) for text in (model, symbol, timeframe, clock, label)):
            raise InputError("The model, symbol, timeframe, clock and label must be text.")
        question = cls(
            model,
            symbol,
            timeframe,
            clock,
            _table(bars, BAR_COLUMNS, "bars"),
            _seconds(times).tobytes(),
            _table(accounts, ACCOUNT_COLUMNS, "accounts"),
            _table(limits, LIMIT_COLUMNS, "limits"),
            int(_seconds(opening_time)) if opening_time else 0,
            label,
            bool(extras),
            bool(history),
            int(_seconds(now)) if now else 0,
        )
        question.check_form()
        return question

    @classmethod
    def about(
        cls, model: str, card: Card, bars: Any, account: ArrayLike | None = None, **options: Any
    ) -> "Question":
        """About the last bars of a file or DataFrame. `options` are those of `open_market`."""
        market = card.open_market(bars, **options)
        window = market.bars[-card.window :]
        return cls.of(
            model,
            window.values,
            window.times,
            flat_account(market.terms.deposit) if account is None else account,
            market.limits(),
            symbol=market.symbol.name,
            timeframe=card.timeframe,
            clock=window.clock.name,
            extras=True,
            history=True,
        )

    def check_form(self) -> None:
        """Check the sizes of the fields, which needs no model."""
        model, symbol, timeframe, clock, bars, times, accounts, limits, _, label, _, _, _ = self
        if max(len(model), len(symbol), len(timeframe), len(clock), len(label)) > MAX_NAME_LENGTH:
            raise InputError(f"A name or label is over the limit of {MAX_NAME_LENGTH} characters.")
        if len(bars) % BAR_BYTES or len(times) * len(BAR_COLUMNS) != len(bars):
            raise InputError(
                f"Each bar takes {len(BAR_COLUMNS)} float64 values and one int64 time, but there are "
                f"{len(bars)} bytes of bars and {len(times)} of times."
            )
        count, spare = divmod(len(accounts), ACCOUNT_BYTES)
        if spare or not count:
            raise InputError(f"An account takes {len(ACCOUNT_COLUMNS)} float64 values, and one is needed.")
        if len(limits) not in (LIMIT_BYTES, count * LIMIT_BYTES):
            raise InputError(f"Limits take {len(LIMIT_COLUMNS)} float64 values, once or for each account.")
        if count > MAX_ACCOUNTS or len(bars) > MAX_BARS * BAR_BYTES:
            raise InputError(f"A request may hold at most {MAX_ACCOUNTS:,} accounts and {MAX_BARS:,} bars.")


def _seconds(times: ArrayLike | datetime) -> NDArray[np.int64]:
    array = np.asarray(np.datetime64(times) if isinstance(times, datetime) and not times.tzinfo else times)
    if array.dtype.kind not in "iufM":
        raise InputError("Times must be seconds since 1970, or datetime64 with no time zone.")
    return (array.astype("datetime64[s]") if array.dtype.kind == "M" else array).astype("<i8", copy=False)


def _table(values: ArrayLike, columns: Sequence[str], name: str) -> bytes:
    try:
        table = np.asarray(values, "<f8")
    except (TypeError, ValueError):
        raise InputError(f"The {name} must be rows of numbers: {', '.join(columns)}.") from None
    if table.shape[-1:] != (len(columns),):
        raise InputError(f"The {name} need the columns {', '.join(columns)}, not the shape {table.shape}.")
    return table.tobytes()


class WindowIndex:
    """Finds repeated windows. It hashes only the last bar and compares the rest, which is much faster."""

    def __init__(self) -> None:
        self._seen: dict[tuple[bytes, bytes], tuple[int, bytes, bytes]] = {}

    def first(self, number: int, bars: bytes, times: bytes) -> int:
        """The number that this window had when it was first seen, or `number` if it is new."""
        key = bars[-BAR_BYTES:], times[-VALUE_BYTES:]
        earlier, its_bars, its_times = self._seen.setdefault(key, (number, bars, times))
        return earlier if its_bars == bars and its_times == times else number


def pack(questions: Iterator[Question]) -> Any:
    """One `Batch` with each distinct window once. It takes from `questions` until it is full."""
    batch, seen, size = v1.Batch(), WindowIndex(), 0
    add = batch.requests.add
    for number, question in enumerate(questions, 1):
        fields = question._asdict()
        if (first := seen.first(number, question.bars, question.times)) == number:
            size += len(question.bars) + len(question.times)
        else:
            fields.update(bars=None, times=None, bars_from=first)
        add(**fields)
        size += len(question.accounts) + len(question.limits)
        if size >= TARGET_MESSAGE_BYTES or number == MAX_QUESTIONS:
            break
    return batch


def unpack(batch: Any) -> list[Question]:
    """A `Batch`'s questions. A bad `bars_from` leaves a question with no bars, so it is refused later."""
    if len(batch.requests) > MAX_QUESTIONS:
        raise InputError(f"A batch may hold at most {MAX_QUESTIONS:,} requests.")
    questions: list[Question] = []
    for one in batch.requests:
        source = questions[one.bars_from - 1] if 0 < one.bars_from <= len(questions) else one
        questions.append(
            Question(
                one.model,
                one.symbol,
                one.timeframe,
                one.clock,
                source.bars,
                source.times,
                one.accounts,
                one.limits,
                one.opening_time,
                one.label,
                one.with_extras,
                one.history,
                one.now,
            )
        )
    return questions
