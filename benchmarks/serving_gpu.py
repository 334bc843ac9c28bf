"""Serving on a machine with an NVIDIA GPU and 16 cores: CUDA graphs, and eight workers against one.

Each section runs in a process of its own, so that one failure hides no other.
"""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
import timeit
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from barsmith import Client, Model, Registry
from barsmith.registry.manifest import Provenance
from barsmith.registry.versions import MODEL_FILE
from barsmith.runtime.sessions import CPU, CUDA, onnxruntime, require_cuda
from barsmith_server.logs import logging_to_stderr
from barsmith_server.runner import Runner
from benchmarks.harness import Row, conclude, interleave, options
from benchmarks.servers import ours, plain
from benchmarks.servers.load import NAME, distinct_windows, home_with_model, one_question_each, select

CALLING_PROCESSES = 6


def placement(home: Path, model: Model, rounds: int) -> list[Row]:
    """A node on the CPU would rule a CUDA graph out."""
    require_cuda()
    settings = onnxruntime.SessionOptions()
    settings.enable_profiling, settings.profile_file_prefix = True, str(home / "profile")
    for dimension in ("windows", "accounts"):
        settings.add_free_dimension_override_by_name(dimension, 1)
    session = onnxruntime.InferenceSession(model.content, settings, providers=[CUDA, CPU])
    session.run(None, select(distinct_windows(model, 1), 1, 1)._asdict())
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event for event in events if "provider" in event.get("args", {})]
    print("Nodes:", dict(Counter(node["args"]["provider"] for node in nodes)))
    for node in nodes:
        if node["args"]["provider"] != CUDA or node["args"]["op_name"].startswith("Memcpy"):
            print(
                "Not on the GPU:", node["name"], node["args"]["op_name"], node["args"].get("input_type_shape")
            )
    return []


def graphs(home: Path, model: Model, rounds: int) -> list[Row]:
    runner, inputs = Runner(model, "cuda"), distinct_windows(model, 1600)
    print("--device cuda runs on:", runner)
    worst = 0.0
    for first, shape in enumerate(
        [(1, 1)] * 50 + [(3, 7), (32, 200), (10, 1000), (300, 1500), (1, 1), (8, 64)]
    ):
        batch = select(inputs, *shape, first)
        worst = max(worst, abs(runner(batch).extras[:, 0] - model.run(batch).extras[:, 0]).max())
    print(f"Largest difference from the CPU in lots before rounding: {worst:.1e}")
    default = onnxruntime.InferenceSession(model.content, providers=[CUDA, CPU])
    rows = []
    for windows, target in ((1, 2), (32, None), (128, None)):
        batch = select(inputs, windows, windows)
        runs = {
            "ours": partial(runner, batch),
            "default": partial(default.run, None, batch._asdict()),
            "cpu": partial(model.run, batch),
        }
        figures = interleave({name: partial(_microseconds, run) for name, run in runs.items()}, rounds)
        rows += [
            Row(f"{windows} at once, against {peer}", "µs", figures["ours"], figures[key], goal, True)
            for peer, key, goal in (
                ("a default CUDA session", "default", target),
                ("our CPU path", "cpu", None),
            )
        ]
    print("--device auto runs on:", Runner(model, "auto"))
    if worst > 1e-5 or set(runner.devices.values()) != {"cuda graph"}:
        conclude(rows, check=False)
        sys.exit("CUDA graphs were not captured, or differ from the CPU by more than 1e-5.")
    return rows


def swaps(home: Path, model: Model, rounds: int) -> list[Row]:
    """Graphs are captured and freed while others answer calls."""
    registry, questions = Registry(), one_question_each(model, distinct_windows(model, 40))
    expected = model.run(distinct_windows(model, 40)).extras[:, 0]
    with ours.serving(home, "--device", "cuda") as server, Client(server.address, timeout=30) as client:

        def call_until(last: int, count: int) -> int:
            calls, answering = 0, 0
            while answering != last:
                assert time.monotonic() < deadline, "the promoted version never answered"
                decisions = client.decide_many(one._replace(with_extras=True) for one in questions[:count])
                wanted = [one.extras["wanted_lots"][0] for one in decisions]
                np.testing.assert_allclose(wanted, expected[:count], rtol=0, atol=1e-5)
                calls, answering = calls + 1, decisions[0].version
            return calls

        calls, deadline = 0, time.monotonic() + 25
        for _ in range(2):
            version = registry.publish(NAME, {MODEL_FILE: model.content}, model.card, Provenance())
            registry.promote(version)
            with ThreadPoolExecutor() as pool:
                calls += sum(pool.map(partial(call_until, version.number), (1, 5, 40)))
        print(
            f"Ready on CUDA in {server.seconds_to_start:.1f} s; {calls:,} calls across 2 swaps, none wrong."
        )
    return []


def workers(home: Path, model: Model, rounds: int) -> list[Row]:
    messages = ours.messages(one_question_each(model, select(distinct_windows(model), 10, 500)))
    calls = [plain.whole_call(plain.DECIDE, message) for message in messages]
    with ExitStack() as stack:
        pool = stack.enter_context(
            ProcessPoolExecutor(CALLING_PROCESSES, multiprocessing.get_context("spawn"))
        )
        ports = {
            count: stack.enter_context(ours.serving(home, "--device", "cpu", "--workers", count)).port
            for count in ("8", "1")
        }

        def fresh(port: int) -> float:
            start = time.time() + 0.25
            ends = list(pool.map(partial(_burst_at, start, port), [calls] * CALLING_PROCESSES))
            return len(calls) * CALLING_PROCESSES / (max(ends) - start)

        figures = interleave({count: partial(fresh, port) for count, port in ports.items()}, rounds + 1)
    name = f"{len(calls) * CALLING_PROCESSES:,} calls on fresh connections: 8 workers, against 1"
    return [Row(name, "calls/s", figures["8"][1:], figures["1"][1:], 4)]  # the first round starts the callers


def _burst_at(start: float, port: int, calls: list[bytes]) -> float:
    time.sleep(max(0, start - time.time()))
    if failed := plain.burst(port, calls)[1]:
        raise RuntimeError(f"{failed} calls failed")
    return time.time()


def _microseconds(run: partial) -> float:
    return statistics.median(timeit.repeat(run, number=1, repeat=60)) * 1e6


SECTIONS = {section.__name__: section for section in (placement, graphs, swaps, workers)}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--model", type=Path, help="an exported EURUSD H1 file; default: train one")
    parser.add_argument("--only", choices=SECTIONS, action="append")
    given = parser.parse_args()
    with home_with_model(given.model) as (home, model), logging_to_stderr(as_json=False):
        if len(chosen := given.only or list(SECTIONS)) == 1:
            try:
                if rows := SECTIONS[chosen[0]](home, model, given.rounds):
                    conclude(rows, given.check)
            finally:
                if sys.exception() and (home / "serve.log").exists():
                    print((home / "serve.log").read_text()[-1500:], file=sys.stderr)
            return
        failed = []
        for name in chosen:
            print(f"\n## {name}", flush=True)
            words = ["--only", name, "--model", model.version.path, "--rounds", str(given.rounds)]
            command = [sys.executable, "-m", __spec__.name, *words, *["--check"] * given.check]
            if subprocess.run(command, env=os.environ | {"PYTHONUNBUFFERED": "1"}).returncode:
                failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
