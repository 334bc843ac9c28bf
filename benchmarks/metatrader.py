"""The MQL5 gRPC client, built with g++, against Python's. Both ask `barsmith serve` for the same decision.

Each MQL5 call encodes its request, connects, and decodes the reply. Python keeps its connection.
"""

import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from barsmith import Client, open_market, simulated_bars
from barsmith.metatrader.installing import SOURCES
from barsmith.signature import flat_account
from benchmarks.harness import ROOT, Row, conclude, interleave, options
from benchmarks.servers.load import MODEL, home_with_model
from benchmarks.servers.ours import serving
from tests.metatrader.standin.broker import Broker
from tests.metatrader.standin.compiler import build
from tests.metatrader.standin.program import Program

PROBE = ROOT / "tests/metatrader/probe.mq5"
CALLS, AT_ONCE, MOST_SECONDS, MOST_TIMES_PYTHONS = 300, 200, 0.5, 1.5


def median_microseconds(call: Callable[[], object]) -> float:
    seconds = []
    for _ in range(CALLS):
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) * 1e6


def decide(expert: Program) -> None:
    if not expert.event("OnDecide"):
        raise RuntimeError(expert.log[-1])


def burst(expert: Program) -> float:
    """Seconds from the first call's start to the last one's end. Each has a thread, as an EA does."""
    ready = threading.Barrier(AT_ONCE)

    def call(_: int) -> tuple[float, float]:
        ready.wait()
        began = time.perf_counter()
        decide(expert)
        return began, time.perf_counter()

    with ThreadPoolExecutor(AT_ONCE) as pool:
        starts, ends = zip(*pool.map(call, range(AT_ONCE)), strict=True)
    return max(ends) - min(starts)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--model", type=Path, help="an exported EURUSD H1 file; default: train one")
    given = parser.parse_args()
    with home_with_model(given.model) as (home, model), serving(home, "--device", "cpu") as server:
        window = model.card.window
        market = open_market(simulated_bars(window + 10), swap=0).warmed_up(window)
        broker = Broker(market)
        broker.open_bar()
        library = build(PROBE, SOURCES / "Include", home, optimise=2)
        expert = Program(library, PROBE, broker, home, Port=server.port, Model=MODEL, Window=window)
        expert.event("OnInit")
        expert.event("OnRead")
        bars = market.bars[:window]
        with Client(server.address) as client:
            arrays = bars.values, bars.times, flat_account(market.terms.deposit), market.limits()
            python = partial(
                client.decide, MODEL, *arrays, symbol="EURUSD", timeframe="H1", clock="NY+7", now=broker.now
            )
            contenders = {
                "mql5": partial(median_microseconds, partial(decide, expert)),
                "python": partial(median_microseconds, lambda: python().orders),
                "burst": partial(burst, expert),
            }
            figures = interleave(contenders, given.rounds)

    typical, slowest = statistics.median(figures["burst"]), max(figures["burst"])
    print(f"{AT_ONCE} calls at once, each on a fresh connection: {typical:.3f} s, at worst {slowest:.3f} s.")
    name = "One call from MQL5, connection included; Python's on a kept connection"
    target = round(1 / MOST_TIMES_PYTHONS, 3)
    conclude([Row(name, "µs", figures["mql5"], figures["python"], target, lower_is_better=True)], given.check)
    if given.check and slowest > MOST_SECONDS:
        sys.exit(1)


if __name__ == "__main__":
    main()
