"""Barsmith's server against Triton and MLServer, on the same ONNX file, with our checks and journal on.

Callers share the machine with the servers. Linux only, as Triton is.
"""

import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from barsmith_server.network import allow_connections
from benchmarks.harness import Row, conclude, interleave, options
from benchmarks.servers import ours, peers, plain
from benchmarks.servers.load import distinct_windows, home_with_model, one_question_each, select

MOST_SECONDS_TO_START, MOST_MEGABYTES = 1.5, 200
ROWS = (  # our measure, the peer's, the name, the unit and the target
    ("many_callers", "many_callers", "64 callers, distinct windows; Triton", "decisions/s", 4),
    ("many_callers", "coalesced_by_hand", "the same; Triton's client coalesced by hand", "decisions/s", 1),
    (
        "many_callers",
        "ready_made_batches",
        "the same; Triton sent ready-made batches of 32",
        "decisions/s",
        None,
    ),
    (
        "accounts_in_one_call",
        "accounts_in_batches",
        "1,000 accounts on 10 windows; Triton, client-side batches",
        "ms",
        5,
    ),
    ("accounts_in_one_call", "accounts_in_one_call", "the same; Triton sent each window once", "ms", None),
    ("accounts_as_calls", "accounts_as_calls", "the same as 1,000 calls; Triton", "ms", None),
    ("one_caller", "one_caller", "One caller, p50, `Client`; Triton", "µs", 1),
    ("one_async_caller", "one_caller", "One caller, p50, `AsyncClient`; Triton", "µs", None),
    ("unary", "mlserver_unary", "64 plain unary callers; MLServer", "calls/s", 1.8),
    ("unary", "unary", "the same; Triton", "calls/s", None),
    ("fresh", "fresh", "1,000 calls on fresh connections; Triton", "ms", None),
)


def fresh(port: int, calls: list[bytes]) -> float:
    seconds, failed = plain.burst(port, calls)
    if failed:
        raise RuntimeError(f"{failed} of {len(calls)} calls to port {port} failed.")
    time.sleep(0.3)  # lets the server close them before the next contender's turn
    return seconds * 1e3


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--model", type=Path, help="an exported EURUSD H1 file; default: train one")
    given = parser.parse_args()
    allow_connections(8192)
    peers.triton_python(), peers.mlserver_python()
    with home_with_model(given.model) as (home, model), ExitStack() as stack:
        server = stack.enter_context(ours.serving(home, "--device", "cpu"))
        at_rest = server.megabytes()
        distinct = distinct_windows(model)
        shared = select(distinct, 10, 1000)
        triton = stack.enter_context(peers.triton(home, model))
        mlservers = [
            stack.enter_context(peers.mlserver(home, model, "plain")),
            stack.enter_context(
                peers.mlserver(home, model, "batching", max_batch_size=32, max_batch_time=0.005)
            ),
        ]
        with_triton = stack.enter_context(peers.triton_callers(home, triton, model, distinct))

        our_messages, their_messages = (
            ours.messages(one_question_each(model, distinct)),
            peers.messages(distinct),
        )
        our_calls = [
            plain.whole_call(plain.DECIDE, one) for one in ours.messages(one_question_each(model, shared))
        ]
        their_calls = [plain.whole_call(plain.INFER, one) for one in peers.messages(shared)]
        unary = partial(plain.calls_a_second, path=plain.INFER, messages=their_messages, seconds=1)
        callers = ours.Callers(server.address, model, distinct)
        raw = {
            "our unary": partial(plain.calls_a_second, server.port, plain.DECIDE, our_messages, 1),
            "their unary": partial(unary, triton),
            "their mlserver_unary": lambda: max(map(unary, mlservers)),
            "our fresh": partial(fresh, server.port, our_calls),
            "their fresh": partial(fresh, triton, their_calls),
        }
        contenders = {}
        for mine, theirs, *_ in ROWS:
            contenders[f"our {mine}"] = raw.get(f"our {mine}") or getattr(callers, mine)
            contenders[f"their {theirs}"] = raw.get(f"their {theirs}") or partial(with_triton, theirs)
        figures = interleave(contenders, given.rounds)
        seconds, failed = plain.burst(server.port, our_calls * 3)

    print(f"Ready in {server.seconds_to_start:.2f} s, with {at_rest:.0f} MB at rest.")
    print(f"3,000 calls on fresh connections took {seconds:.2f} s, and {failed} failed.")
    rows = [
        Row(name, unit, figures[f"our {mine}"], figures[f"their {theirs}"], target, not unit.endswith("/s"))
        for mine, theirs, name, unit, target in ROWS
    ]
    conclude(rows, given.check)
    if given.check and (
        failed or at_rest > MOST_MEGABYTES or server.seconds_to_start > MOST_SECONDS_TO_START
    ):
        sys.exit(1)


if __name__ == "__main__":
    main()
