"""What the benchmarks share: options, a temporary home, peers' environments, rounds and tables."""

import argparse
import multiprocessing
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PEERS = Path(os.environ.get("BARSMITH_PEERS", ROOT / ".peers"))
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OTEL_SDK_DISABLED": "true"}


@contextmanager
def temporary_home() -> Iterator[Path]:
    """Keeps a benchmark's models and trials out of the user's registry."""
    with tempfile.TemporaryDirectory(prefix="barsmith-benchmark-") as folder:
        os.environ["BARSMITH_HOME"] = folder
        yield Path(folder)


def process_pool(jobs: int) -> ProcessPoolExecutor:
    if jobs > 1:
        os.environ["OMP_NUM_THREADS"] = "1"
    return ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))


def peer_python(name: str, *installs: Sequence[str]) -> Path:
    """The interpreter of a peer's own environment, made on first use with one `pip install` per list."""
    folder = PEERS / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != repr(installs):
        print(f"Installing {name} in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True, clear=True, symlinks=os.name != "nt")
        for packages in installs:
            subprocess.run(
                [python, "-m", "pip", "install", "-q", "--disable-pip-version-check", *packages], check=True
            )
        stamp.write_text(repr(installs))
    return python


@contextmanager
def worker(python: Path | str, script: str, *arguments: object) -> Iterator[Callable[[object], float]]:
    """A script under `benchmarks/` that answers each line on its stdin with one number."""
    command = [str(word) for word in (python, ROOT / "benchmarks" / script, *arguments)]
    own = {key: value for key, value in os.environ.items() if key != "GOMP_SPINCOUNT"}  # set by Barsmith
    with subprocess.Popen(
        command, env=own | NO_TELEMETRY, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def ask(question: object) -> float:
            print(question, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield ask


def interleave(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Measure each in turn, again and again, so that a change in the machine's speed affects all alike."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            figures[name].append(measure())
    return figures


@dataclass
class Row:
    """Paired figures for us and a peer. A ratio above 1 means that we are faster."""

    name: str
    unit: str
    ours: Sequence[float]
    peer: Sequence[float]
    target: float | None
    lower_is_better: bool = False

    @property
    def ratio(self) -> float:
        ratio = statistics.median(a / b for a, b in zip(self.ours, self.peer, strict=True))
        return 1 / ratio if self.lower_is_better else ratio

    @property
    def short(self) -> bool:
        return self.target is not None and self.ratio < self.target

    @property
    def cells(self) -> list[str]:
        ours, peer = (_figure(statistics.median(figures)) for figures in (self.ours, self.peer))
        target = "" if self.target is None else f"{self.target:g}{' (short)' if self.short else ''}"
        return [self.name, self.unit, ours, peer, f"{self.ratio:.2f}", target]


def options(description: str | None, *, check: bool = True, rounds: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if check:
        parser.add_argument("--check", action="store_true", help="exit 1 if a target is missed")
    if rounds:
        parser.add_argument("--rounds", type=int, default=5)
    return parser


def print_table(header: str, rows: Iterable[Iterable[object]]) -> None:
    """Markdown. `header` has a `|` between its names. Each row is printed as soon as it is ready."""
    print(f"\n| {header} |\n|{'---|' * len(header.split('|'))}", flush=True)
    for cells in rows:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def conclude(rows: Sequence[Row], check: bool) -> None:
    print(f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}")
    print_table("Measure | Unit | Barsmith | Peer | Ratio | Target", (row.cells for row in rows))
    if check and any(row.short for row in rows):
        sys.exit(1)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
