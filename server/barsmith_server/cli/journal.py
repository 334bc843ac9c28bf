import heapq
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from barsmith.cli.output import json_option, report, table
from barsmith.core.errors import BarsmithError
from barsmith.core.storage import home

if TYPE_CHECKING:
    from barsmith_server.journal import Entry


@click.group("journal")
def command() -> None:
    """List and replay the decisions that were served."""


@command.command("list")
@click.option("--model", metavar="NAME", help="Only this model's.")
@click.option("--label", help="Only this account's.")
@click.option("--last", type=click.IntRange(1), default=20, show_default=True, help="How many to show.")
@json_option
def list_decisions(model: str | None, label: str | None, last: int, as_json: bool) -> None:
    """List the latest decisions, with the orders of each one's first account."""
    from barsmith_server.journal import entries

    matching = (
        (entry.time, number, entry)
        for number, entry in enumerate(entries(home()))
        if model in (None, entry.decision.name, entry.question.model, _version(entry))
        and label in (None, entry.question.label)
    )
    latest = [entry for *_, entry in reversed(heapq.nlargest(last, matching))]
    lines = [
        (
            entry.decision.id,
            _time(entry),
            _version(entry),
            repr(entry.question.label)[1:-1],  # escapes any control characters that a client sent
            f"{entry.decision.buy.lots:g}",
            f"{entry.decision.sell.lots:g}",
            "halted" if entry.decision.halt else "hold" if entry.decision.hold else "",
        )
        for entry in latest
    ]
    text = table([("id", "time", "model", "label", "buy", "sell", ""), *lines]) if lines else "No decisions."
    report({"decisions": [_summary(entry) for entry in latest]}, text, as_json)


@command.command()
@click.argument("decision", metavar="ID")
@click.option("--model", metavar="MODEL", help="Ask another version what it would have done.")
@json_option
def replay(decision: str, model: str | None, as_json: bool) -> None:
    """Run a journaled request again on its version, on the CPU. Fails if the orders differ."""
    import numpy as np

    from barsmith.registry.model import load
    from barsmith.signature import ACCOUNT_COLUMNS, ORDER_COLUMNS
    from barsmith_server.journal import find

    entry = find(home(), decision)
    then = entry.decision
    now = load(model or _version(entry)).replay(entry.question, then, entry.time)
    same = bool(np.allclose(now.orders, then.orders, rtol=1e-5, atol=0))
    accounts = np.frombuffer(entry.question.accounts, "<f8").reshape(-1, len(ACCOUNT_COLUMNS))
    account = dict(zip(ACCOUNT_COLUMNS, accounts[0].tolist(), strict=True))
    rows = [
        (name, f"{a:.6g}", f"{b:.6g}")
        for name, a, b in zip(ORDER_COLUMNS, then.orders[0], now.orders[0], strict=True)
    ]
    lines = [
        f"{_version(entry)} at {_time(entry)}, for {len(accounts)} account(s). The first sent:",
        ", ".join(f"{name} {value:g}" for name, value in account.items() if value),
        table([("", "served", model or "replayed"), *rows]),
        *now.notes,
        "The orders are the same." if same else "The orders differ.",
    ]
    result = {"same": same, "account": account, "served": _summary(entry), "replayed": now.summary()}
    report(result, "\n".join(lines), as_json)
    if not same and not model:
        raise BarsmithError(f"{_version(entry)} does not repeat the orders that it served.")


def _version(entry: "Entry") -> str:
    return f"{entry.decision.name}@{entry.decision.version}"


def _time(entry: "Entry") -> str:
    return f"{datetime.fromtimestamp(entry.time, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _summary(entry: "Entry") -> dict[str, Any]:
    asked = {"time": _time(entry), "label": entry.question.label, "accounts": len(entry.decision.support)}
    return entry.decision.summary() | asked
