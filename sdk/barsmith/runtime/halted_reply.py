"""A halted model's reply. It needs no valid model file or request, so a halt always reaches the client."""

from typing import Any

import numpy as np

from barsmith import signature as col
from barsmith.runtime.halt import Halt
from barsmith.runtime.question import ACCOUNT_BYTES, BAR_BYTES, MAX_ACCOUNTS, Question
from barsmith_proto import v1


def halted_reply(
    question: Question, halt: Halt, name: str, version: int = 0, extras: tuple[str, ...] = (col.WANTED_LOTS,)
) -> Any:
    """The orders are safe even if the client ignores the halt: its current position, or flat."""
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
