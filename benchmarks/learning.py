"""Does it learn? Trains on markets with a planted edge and prints out-of-sample capture.

Capture is the backtest's Sharpe ratio on 2019-2022 over that of the rule that knows the edge, after
training on 2015-2018. The markets come from `../shared/tools/planted_market.py`.
"""

import argparse
import json
import multiprocessing
import os
import runpy
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import ROOT

GENERATOR = ROOT.parent / "shared" / "tools" / "planted_market.py"
COSTS = {"symbol": "EURUSD", "spread": 6, "commission": 0, "swap": 0}
MORE_EDGES = {
    "momentum": lambda returns, volumes, hour: returns[-16:].sum() / 5,
    "by-volume": lambda returns, volumes, hour: returns[-1] * np.sign(volumes[-1] - 2000),
    "xor": lambda returns, volumes, hour: np.sign(returns[-1] * returns[-3]),
}
TARGETS = {0.2: 0.9, 0.1: 0.8}  # for TD3 on the reversion and session edges


def capture(edge: str, strength: float, seed: int, recipe: dict[str, Any]) -> dict[str, Any]:
    import barsmith

    planted = runpy.run_path(str(GENERATOR))
    market = planted["simulate"]((planted["SIGNALS"] | MORE_EDGES)[edge], strength * (edge != "noise"), seed)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BARSMITH_HOME"], file = folder, Path(folder, "planted.csv")
        planted["write_mt5"](market, file)
        began = time.perf_counter()
        model = barsmith.train(bars=file, name="planted", end="2019-01-01", progress=False, **recipe, **COSTS)
        seconds = time.perf_counter() - began
        figures = barsmith.backtest(model, file, start="2019-01-01", **COSTS).figures
        stages = model.version.manifest.provenance.training
    reference = planted["reference_sharpe"](market)
    scores = [stage["scores"] for stage in stages.values() if isinstance(stage, dict) and "chosen" in stage]
    return {
        "capture": figures["sharpe"] / reference if reference else figures["sharpe"],
        "seconds": round(seconds),
        "trades": figures["trades"],
        "net_profit": round(figures["net_profit"]),
        "scores": np.round(scores[-1], 1).tolist() if scores else [],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithm", default="td3")
    for name in ("--encoder", "--regularizer"):
        parser.add_argument(name)
    parser.add_argument("--plugin", action="append", default=[])
    parser.add_argument("--steps", type=int)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--variant", action="append", metavar="'KEY=VALUE ...'", help="settings to compare")
    parser.add_argument(
        "--edges", nargs="+", default=["reversion", "session"], help=f"also noise, {', '.join(MORE_EDGES)}"
    )
    parser.add_argument("--strengths", nargs="+", type=float, default=[0.2, 0.1])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the markets")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, one thread each")
    parser.add_argument("--check", action="store_true", help="exit 1 if a median is under TD3's target")
    args = parser.parse_args()
    if not GENERATOR.exists():
        sys.exit(f"This benchmark needs {GENERATOR}.")
    if args.jobs > 1:
        os.environ["OMP_NUM_THREADS"] = "1"

    def recipe(variant: str) -> dict[str, Any]:
        settings = dict(pair.split("=") for pair in [*args.set, *variant.split()])
        named = {key: getattr(args, key) for key in ("algorithm", "encoder", "regularizer", "device")}
        return named | {
            "steps": settings.pop("steps", args.steps),
            "settings": settings,
            "plugins": args.plugin,
        }

    short = False
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        rows = {
            (variant, edge, strength): [
                pool.submit(capture, edge, strength, seed, recipe(variant)) for seed in args.seeds
            ]
            for variant, edge, strength in product(args.variant or [""], args.edges, args.strengths)
        }
        print("| Edge | Strength | Median capture | Each market | Training, s |\n|---|---|---|---|---|")
        for (variant, edge, strength), futures in rows.items():
            runs = [future.result() for future in futures]
            print(json.dumps({"variant": variant, "edge": edge, "runs": runs}), file=sys.stderr, flush=True)
            median, seconds = (statistics.median(run[key] for run in runs) for key in ("capture", "seconds"))
            each = ", ".join(f"{run['capture']:.2f}" for run in runs)
            print(f"| {edge} {variant} | {strength:g} | {median:.2f} | {each} | {seconds:.0f} |", flush=True)
            short |= edge in ("reversion", "session") and median < TARGETS.get(strength, -np.inf)
    sys.exit(args.check and short)


if __name__ == "__main__":
    main()
