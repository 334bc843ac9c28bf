"""Every command on an input and on one ten times as large.

Small is 3,000 simulated hourly bars, 10 more versions and 1,000 journaled decisions. Trainers take a fixed
50 steps, so their rows show the cost around training. A time includes starting Python. Peak memory is the
first process's, as Linux reports it; a child's starts at its parent's, so this one imports little.
"""

import argparse
import compileall
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from benchmarks.harness import ROOT, print_table, temporary_home

BARS, RIDGE = "--bars EURUSD.csv", f"--plugin {shlex.quote(str(ROOT / 'examples/ridge/ridge.py'))}"
ADAPTER = ROOT / "examples/imported/adapter.py"
TRADING = "--steps 50 --set min_evidence=-100"
ON_BARS = {
    "data inspect": "data inspect EURUSD.csv",
    "train td3": f"train td3 {BARS} --name m {TRADING}",
    "train spot": f"train spot {BARS} --name spot --steps 50",
    "train msfformer": f"train msfformer {BARS} --name msf --steps 50 --set encoder.steps=50",
    "train cic": f"train cic {BARS} --name cic --steps 50",
    "train ridge": f"train ridge {BARS} --name ridge {RIDGE}",
    "backtest": f"backtest m@1 {BARS}",
    "backtest --report": f"backtest m@1 {BARS} --report report.html",
    "predict": f"predict m@1 {BARS}",
    "collect random": f"collect random {BARS} --out random.parquet",
    "collect model": f"collect model {BARS} --model m@1 --out model.parquet",
    "collect exorl": f"collect exorl {BARS} --out exorl.parquet",
    "datasets inspect": "datasets inspect random.parquet",
    "datasets merge": "datasets merge random.parquet model.parquet --out both.parquet",
    "train spot --dataset": f"train spot {BARS} --dataset both.parquet --name spot --steps 50",
    "walkforward ridge": f"walkforward ridge {BARS} --to {{nearly_all}} --name walk {RIDGE}",
    "retrain": f"retrain walk {BARS}",
    "tune ridge": f"tune ridge {BARS} --name tuned --search boldness=0.1:1 --trials 3 {RIDGE}",
    "models import": f"models import net.onnx {BARS} --name net --adapter {shlex.quote(str(ADAPTER))}",
    "mt5 install": f"mt5 install m --terminal . {BARS}",
    "demo": f"demo {BARS} --steps 50",
}
ON_A_FULL_HOME = {
    "models list": "models list",
    "models verify": "models verify",
    "journal list": "journal list",
    "journal replay": "journal replay {decision}",
}
FIXED = [
    "--help",
    "train td3 --help",
    "plugins list",
    "plugins new idea",
    "models show m",
    "models promote m@1 --force",
    "models promote m@2 --force",
    "models rollback m",
    "models halt m",
    "models resume m",
    "models pack m --out m.zip",
    "models unpack m.zip --name copy",
    "models triton m --out triton",
    "export m --out m.onnx",
    "skills cic",
    "tokens create desk",
    "tokens list",
    "tokens revoke desk",
    "tokens off",
]
Cost = tuple[float, float]
"""Seconds, and peak memory in megabytes."""


def command(line: str) -> Cost:
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "barsmith", *shlex.split(line)], stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"barsmith {line}\n{log.read()}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def in_new_process(function: str, size: int) -> str:
    code = f"from benchmarks import inputs; print(inputs.{function}({size}))"
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def growing(size: int) -> Iterator[tuple[str, Cost]]:
    nearly_all = in_new_process("write_files", size)
    yield from ((name, command(line.format(nearly_all=nearly_all))) for name, line in ON_BARS.items())
    decision, *serving = in_new_process("fill_home", size).split()
    yield "serve, until ready", (float(serving[0]), float(serving[1]))
    yield from ((name, command(line.format(decision=decision))) for name, line in ON_A_FULL_HOME.items())


def parse_sizes(description: str | None) -> list[int]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--bars", nargs="+", type=int, default=[3000, 30_000], help="the sizes to compare")
    return parser.parse_args().bars


def main() -> None:
    sizes = parse_sizes(__doc__)
    for package in ("sdk", "plugins", "proto", "server"):
        compileall.compile_dir(ROOT / package, quiet=1)  # as installing does
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), *filter(None, [os.getenv("PYTHONPATH")])])
    cells: dict[str, list[str]] = {}
    for size in sizes:
        with temporary_home() as home, chdir(home):
            Path("MQL5", "Experts").mkdir(parents=True)
            for name, (seconds, megabytes) in growing(size):
                cells.setdefault(f"`{name}`", []).extend([f"{seconds:.1f}", f"{megabytes:.0f}"])
            if size == sizes[-1]:
                fixed = {f"`{line}`": command(line) for line in FIXED}
    header = " | ".join(["Command", *(f"{size:,} bars, s | MB" for size in sizes)])
    print_table(header, ([name, *figures] for name, figures in cells.items()))
    print_table(
        "Command | s | MB", ([name, f"{cost[0]:.2f}", f"{cost[1]:.0f}"] for name, cost in fixed.items())
    )


if __name__ == "__main__":
    main()
