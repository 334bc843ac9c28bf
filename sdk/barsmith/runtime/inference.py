"""Many questions in one run of a model, with each distinct window checked and encoded once."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from barsmith import signature as col
from barsmith.account import feed
from barsmith.core.arrays import Array
from barsmith.core.errors import BarsmithError, InputError
from barsmith.core.formatting import first_line
from barsmith.market.clocks import LAST_DAY, Clock, clock, iso, time_on
from barsmith.market.rollover import must_hold
from barsmith.market.symbols import plausible_prices
from barsmith.market.timeframes import DAY, timeframe_seconds
from barsmith.runtime import checks
from barsmith.runtime.card import Card
from barsmith.runtime.halt import Halt
from barsmith.runtime.question import (
    ACCOUNT_BYTES,
    BAR_BYTES,
    LIMIT_BYTES,
    MAX_ACCOUNTS,
    VALUE_BYTES,
    Question,
    WindowIndex,
)
from barsmith.signature import ACCOUNT_COLUMNS, BAR_COLUMNS, LIMIT_COLUMNS, Inputs, Outputs
from barsmith_proto import v1

Run = Callable[[Inputs], Outputs]


class Inference:
    """One version of a model. `run` is `Model.run`, or an equivalent on another device."""

    def __init__(self, card: Card, run: Run, name: str = "", version: int = 0) -> None:
        self.card, self.run, self.name, self.version = card, run, name, version
        self._clock, self._timeframe = clock(card.clock), timeframe_seconds(card.timeframe)
        self._market, self._plausible = (card.symbol.name, card.timeframe), plausible_prices(card.symbol)

    def answer(self, questions: Sequence[Question], halt: Halt = Halt.NONE) -> list[Any]:
        """For each question, a `DecideReply` or the error that refuses it."""
        if halt:
            return [halted_reply(one, halt, self.name, self.version, self.card.extras) for one in questions]
        replies: list[Any] = [None] * len(questions)
        by_clock: dict[str, list[int]] = {}
        for row, question in enumerate(questions):
            try:
                by_clock.setdefault(self._check_request(question).name, []).append(row)
            except InputError as error:
                replies[row] = error.with_traceback(None)
        for name, rows in by_clock.items():
            answers = self._answer_or_bisect([questions[row] for row in rows], clock(name))
            for row, reply in zip(rows, answers, strict=True):
                replies[row] = reply
        return replies

    def _check_request(self, question: Question) -> Clock:
        question.check_form()
        zone = checks.checked_clock(*self._market, question.symbol, question.timeframe, question.clock)
        if (count := len(question.bars) // BAR_BYTES) < self.card.window:
            raise InputError(f"Too few bars: this model needs {self.card.window} closed bars, not {count}.")
        return zone

    def _answer_or_bisect(self, questions: list[Question], zone: Clock) -> list[Any]:
        """A batch that fails is split in half until the bad question is found."""
        try:
            with np.errstate(invalid="ignore", over="ignore"):  # infinities are refused, not warned about
                return self._answer_batch(questions, zone)
        except BarsmithError as error:
            if len(questions) == 1:
                return [error.with_traceback(None)]
        half = len(questions) // 2
        return self._answer_or_bisect(questions[:half], zone) + self._answer_or_bisect(questions[half:], zone)

    def _answer_batch(self, questions: list[Question], zone: Clock) -> list[Any]:
        inputs, windows, counts = self._gather(questions)
        checks.check_times(inputs.times, self._timeframe)
        checks.check_bars(inputs.bars, inputs.times, self._plausible)
        checks.check_accounts(inputs.accounts, inputs.limits)
        last = inputs.times[:, -1].tolist()
        openings = [self._opening(one, last[window]) for one, window in zip(questions, windows, strict=True)]
        holds = must_hold(np.array(openings), zone, self._timeframe).tolist()
        if zone is not self._clock:
            inputs = inputs._replace(times=zone.convert(inputs.times, self._clock))

        outputs, blocks = self._run(inputs), self._blocks(questions, inputs.bars, windows, last, zone)
        wanted, flat = outputs.extras[:, 0], ~outputs.orders[:, col.TARGET_LOTS].any(axis=1)
        declined = wanted * (abs(wanted) < inputs.limits[:, col.MIN_LOT]) * flat
        if any(blocks):
            rows = np.array([bool(one) for one in blocks]).repeat(counts)
            feed.without_opening(outputs.orders, inputs.accounts, rows)
        replies, stop = [], 0
        for question, count, hold, blocked in zip(questions, counts, holds, blocks, strict=True):
            start, stop = stop, stop + count
            reply = v1.DecideReply(
                name=self.name,
                version=self.version,
                orders=outputs.orders[start:stop].tobytes(),
                support=outputs.support[start:stop].tobytes(),
                declined_lots=declined[start:stop].tobytes(),
                hold=hold,
                blocked=blocked,
            )
            if question.with_extras:
                reply.extras = outputs.extras[start:stop].tobytes()
                reply.extra_names.extend(self.card.extras)
            replies.append(reply)
        return replies

    def _gather(self, questions: list[Question]) -> tuple[Inputs, list[int], list[int]]:
        """The model's inputs; and for each question, its window and how many accounts it has."""
        length, seen = self.card.window, WindowIndex()
        bars: list[bytes] = []
        times, windows, counts, limits = [], [], [], []
        for question in questions:
            its_bars = question.bars[-length * BAR_BYTES :]
            its_times = question.times[-length * VALUE_BYTES :]
            if (window := seen.first(len(bars), its_bars, its_times)) == len(bars):
                bars.append(its_bars)
                times.append(its_times)
            count = len(question.accounts) // ACCOUNT_BYTES
            windows.append(window)
            counts.append(count)
            limits.append(question.limits * (count if len(question.limits) == LIMIT_BYTES else 1))
        accounts = [question.accounts for question in questions]
        inputs = Inputs(
            np.frombuffer(b"".join(bars), "<f8").reshape(-1, length, len(BAR_COLUMNS)),
            np.frombuffer(b"".join(times), "<i8").reshape(-1, length),
            np.array(windows, np.int64).repeat(counts),
            np.frombuffer(b"".join(accounts), "<f8").reshape(-1, len(ACCOUNT_COLUMNS)),
            np.frombuffer(b"".join(limits), "<f8").reshape(-1, len(LIMIT_COLUMNS)),
        )
        return inputs, windows, counts

    def _opening(self, question: Question, last: int) -> int:
        opening = question.opening_time or last + self._timeframe
        if not last < opening <= LAST_DAY * DAY:
            raise InputError(
                f"The opening time must be in seconds and follow the last bar, of {iso(last)}: "
                "send closed bars only."
            )
        return opening

    def _run(self, inputs: Inputs) -> Outputs:
        try:
            outputs = self.run(inputs)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise checks.OutputError(f"The model failed: {first_line(error)}") from error
        checks.check_outputs(outputs, inputs.limits)
        lots = outputs.orders[:, col.TARGET_LOTS]
        np.minimum(lots, inputs.limits[:, col.MAX_LOT, None], out=lots)  # 7 * 0.01 is just over 0.07
        return outputs

    def _blocks(
        self, questions: list[Question], bars: Array, windows: list[int], last: list[int], zone: Clock
    ) -> list[str]:
        """For each question: why nothing may open, or ""."""
        frozen = feed.frozen(bars, self._timeframe, self.card.sizing).tolist()
        now = time_on(zone, int(time.time()))
        return [
            "the bars are frozen"
            if frozen[window]
            else checks.age_fault(one, last[window], self._timeframe, now)
            for one, window in zip(questions, windows, strict=True)
        ]


def halted_reply(
    question: Question, halt: Halt, name: str, version: int = 0, extras: tuple[str, ...] = (col.WANTED_LOTS,)
) -> Any:
    """Needs no valid model or request. If the client ignores the halt, the orders hold or close."""
    count = min(max(len(question.accounts) // ACCOUNT_BYTES, 1), MAX_ACCOUNTS)
    orders = np.zeros((count, len(col.ORDER_COLUMNS)))
    if halt == Halt.HOLD:
        content = question.accounts[: count * ACCOUNT_BYTES].ljust(ACCOUNT_BYTES, b"\0")
        accounts = np.frombuffer(content, "<f8").reshape(count, -1)
        close = np.frombuffer(question.bars[-BAR_BYTES:].ljust(BAR_BYTES, b"\0"), "<f8")[col.CLOSE]
        orders[:, col.TARGET_LOTS] = accounts[:, col.HELD_LOTS]
        with np.errstate(invalid="ignore", over="ignore"):
            levels = accounts[:, col.HELD_TAKE_PROFITS], accounts[:, col.HELD_STOP_LOSSES]
            distances = (abs(level - close) * (level > 0) * (close > 0) for level in levels)
            orders[:, col.TAKE_PROFITS], orders[:, col.STOP_LOSSES] = distances
        orders[~(np.isfinite(orders) & (orders > 0))] = 0
    reply = v1.DecideReply(
        name=name,
        version=version,
        orders=orders.tobytes(),
        support=np.ones(count).tobytes(),
        declined_lots=np.zeros(count).tobytes(),
        halt=halt,
    )
    if question.with_extras:
        reply.extras = np.zeros((count, len(extras))).tobytes()
        reply.extra_names.extend(extras)
    return reply
