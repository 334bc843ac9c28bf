"""Trains on markets with a planted edge, backtests the years that follow, and prints the capture.

Capture is the backtest's Sharpe ratio divided by that of a rule that knows the edge. Noise and drift have
no edge to time, so the fewer of those markets are traded, the better.
"""

import argparse
import json
import sys
import time
from concurrent.futures import Future
from itertools import product
from typing import Any

import numpy as np

import barsmith
from barsmith.cli.recipe_options import parse_pairs
from barsmith.market.planted import KINDS, WEAK, planted_market
from benchmarks.harness import options, print_table, process_pool, temporary_home

STRENGTHS = {kind: [strength] for kind, strength in WEAK.items()} | {
    "reversion": [0.2, 0.1],
    "session": [0.2, 0.1],
    "by-volume": [0.2],
    "xor": [0.2],
    "noise": [0],
    "drift": [0.03],
}
TARGETS = {(edge, 0.2): 0.9 for edge in ("reversion", "session")}
TARGETS |= {(edge, 0.1): 0.8 for edge in ("reversion", "session")}
WEAK_TARGETS = {"td3": 0.7, "spot": 0.6, "msfformer": 0.6, "cic": 0.6}
MOST_TRADED, MOST_EDGES = 0.2, 2  # of the markets with nothing to time: a share, and a count
COLUMNS = "Edge | Strength | Rule's Sharpe | Capture | Each market | Traded | `edge` | Training, s | Target"


def training_options(description: str | None, *, check: bool = True) -> argparse.ArgumentParser:
    """For every benchmark that trains on planted markets."""
    parser = options(description, check=check, rounds=False)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the markets")
    parser.add_argument("--years", type=int, default=4, help="for training, and as many for the test")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, one thread each")
    return parser


def measure(edge: str, strength: float, seed: int, variant: str, args: argparse.Namespace) -> dict[str, Any]:
    market = planted_market(edge, strength, seed=seed, years=args.years)
    recipe = {key: getattr(args, key) for key in ("algorithm", "encoder", "regularizer", "plugins", "device")}
    recipe["settings"] = parse_pairs([*args.set, *variant.split()])
    recipe["steps"] = recipe["settings"].pop("steps", args.steps)
    with temporary_home():
        began = time.perf_counter()
        model = barsmith.train(bars=market.training, name="planted", progress=False, **recipe)
        seconds = time.perf_counter() - began
        result = barsmith.backtest(model, market.test)
    has_edge = edge != "drift" and market.reference_sharpe > 0
    run = {
        "market": [edge, strength, seed],
        "variant": variant,
        "reference": market.reference_sharpe,
        "capture": market.capture(result) if has_edge else None,
        "sharpe": result.figures["sharpe"],
        "trades": result.figures["trades"],
        "verdict": result.verdict,
        "seconds": round(seconds),
    }
    sys.stderr.write(json.dumps(run) + "\n")  # at once, so that an interrupted benchmark loses no result
    return run


def pooled(futures: list[Future]) -> float:
    """The capture of a row's markets together, or NaN if one has no edge."""
    captures, references = ([each.result()[key] for each in futures] for key in ("capture", "reference"))
    return np.nan if None in captures else np.average(captures, weights=references)


def cells(
    variant: str, edge: str, strength: float, target: float | None, futures: list[Future]
) -> list[object]:
    runs, capture = [future.result() for future in futures], pooled(futures)
    each = "" if np.isnan(capture) or edge == "all" else ", ".join(f"{run['capture']:.2f}" for run in runs)
    return [
        f"{edge} {variant}".strip(),
        "" if edge == "all" else f"{strength:g}",
        f"{np.mean([run['reference'] for run in runs]):.1f}",
        "" if np.isnan(capture) else f"{capture:.2f}",
        each,
        f"{sum(run['trades'] > 0 for run in runs)} of {len(runs)}",
        sum(run["verdict"] == "edge" for run in runs),
        f"{np.median([run['seconds'] for run in runs]):.0f}",
        target or "",
    ]


def main() -> None:
    parser = training_options(__doc__)
    parser.add_argument("--algorithm", default="td3")
    for name in ("--encoder", "--regularizer"):
        parser.add_argument(name)
    parser.add_argument("--plugin", action="append", default=[], dest="plugins", metavar="FILE")
    parser.add_argument("--variant", action="append", metavar="'KEY=VALUE ...'", help="settings to compare")
    parser.add_argument("--edges", nargs="+", choices=KINDS, default=["reversion", "session"])
    parser.add_argument("--strengths", nargs="+", type=float, help="default: the usual ones for each edge")
    parser.add_argument("--weak", action="store_true", help="use the four weak edges instead")
    args = parser.parse_args()
    usual = [(edge, strength) for edge in args.edges for strength in args.strengths or STRENGTHS[edge]]

    with process_pool(args.jobs) as pool:
        rows = {
            (variant, *market): [pool.submit(measure, *market, seed, variant, args) for seed in args.seeds]
            for variant, market in product(args.variant or [""], WEAK.items() if args.weak else usual)
        }
        targets = {names: TARGETS.get(names[1:]) for names in rows}
        for variant in (args.variant or [""]) if args.weak else ():
            rows[variant, "all", 0] = [run for market in WEAK.items() for run in rows[variant, *market]]
            targets[variant, "all", 0] = WEAK_TARGETS.get(args.algorithm)
        print_table(COLUMNS, (cells(*names, targets[names], futures) for names, futures in rows.items()))
    short = [pooled(futures) < (targets[names] or -np.inf) for names, futures in rows.items()]
    empty = [run.result() for names, runs in rows.items() if names[1] in ("noise", "drift") for run in runs]
    short.append(sum(run["trades"] > 0 for run in empty) > MOST_TRADED * len(empty))
    short.append(sum(run["verdict"] == "edge" for run in empty) > MOST_EDGES)
    sys.exit(args.check and any(short))


if __name__ == "__main__":
    main()
