"""The answer of a halted model. It needs no sound version and no sound request, so a halt always arrives."""

from typing import Any

import numpy as np

from barsmith.runtime.halt import Halt
from barsmith.runtime.question import ACCOUNT_BYTES, BAR_BYTES, MAX_ACCOUNTS, Question
from barsmith.signature import WANTED_LOTS
from barsmith_proto import v1


def halted_reply(
    question: Question, halt: Halt, name: str, version: int = 0, extras: tuple[str, ...] = (WANTED_LOTS,)
) -> Any:
    """Its orders are safe for a client that overlooks the halt: the position that was sent, or none."""
    count = min(max(len(question.accounts) // ACCOUNT_BYTES, 1), MAX_ACCOUNTS)
    orders = np.zeros((count, 2, 3))
    if halt == Halt.HOLD:
        accounts = question.accounts[: count * ACCOUNT_BYTES].ljust(ACCOUNT_BYTES, b"\0")
        sides = np.frombuffer(accounts, "<f8").reshape(count, -1)[:, 1:].reshape(count, 2, -1)
        close = np.frombuffer(question.bars[-BAR_BYTES:].ljust(BAR_BYTES, b"\0"), "<f8")[3]
        with np.errstate(invalid="ignore", over="ignore"):
            levels = sides[:, :, 3:]
            orders[:, :, 0], orders[:, :, 1:] = (
                sides[:, :, 0],
                abs(levels - close) * (levels > 0) * (close > 0),
            )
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
