"""Each algorithm beside plain TD3, on the kind of market that it is meant for.

scales      MSFformer: the last hours reverse, each hour repeats that of the last five days, and a slow trend.
log         SPOT: one year of bars, and the log of a trader who knows an edge that is spread over many lags.
regimes     CIC: the last hours go on when the market is busy, and reverse when it is quiet.
new-symbol  CIC: half a year of bars, and a version that was trained on four years of a similar symbol.
"""

import argparse
import json
import sys
from typing import Any

import numpy as np
import torch

import barsmith
from barsmith.cli.recipe_options import parse_pairs
from barsmith.market.planted import KINDS, TEST_YEAR, PlantedMarket, planted_market
from barsmith.market.simulated import Past
from barsmith.policy import Policy, Window, action_for
from benchmarks.harness import print_table, process_pool, temporary_home
from benchmarks.learning import training_options

SPLIT = f"{TEST_YEAR}-01-01"
# Over the last 16 returns, oldest first. Neighbours have similar weights, so the signal lasts a few bars.
SPREAD_OUT = np.sin(np.arange(16) * np.pi / 5) / 8**0.5
ENTRANTS = {
    "scales": ["td3", "td3 history=120", "msfformer"],
    "log": ["trader", "td3", "td3 logged", "spot logged"],
    "regimes": ["td3", "cic"],
    "new-symbol": ["td3", "cic skills_from=source", "td3 continued", "cic continued"],
}


def scales(past: Past) -> float:
    repeated = past.returns[-120::24].sum() / 5**0.5
    return 0.55 * KINDS["reversion"](past) + 0.8 * repeated + 0.25 * KINDS["momentum"](past)


def regimes(past: Past) -> float:
    return KINDS["reversion"](past) * (-1 if past.volumes[-12:].mean() > 1750 else 1)


MARKETS = {
    "scales": (scales, 0.09, None),
    "log": (lambda past: float(SPREAD_OUT @ past.returns[-16:]), 0.06, f"{TEST_YEAR - 1}-01-01"),
    "regimes": (regimes, 0.08, None),
    "new-symbol": ("channel", 0.045, f"{TEST_YEAR - 1}-07-01"),
}
"""The signal, its strength, and the first day of a short history."""


class SkilledTrader(Policy):
    def encode(self, bars: Window) -> torch.Tensor:
        closes = bars.close[:, -17:]
        return (closes[:, 1:] - closes[:, :-1]) @ torch.tensor(SPREAD_OUT, dtype=torch.float32)

    def act(self, market: torch.Tensor, account: torch.Tensor) -> torch.Tensor:
        return action_for(market.tanh(), stop_loss=1)


def measure(niche: str, entrant: str, seed: int, args: argparse.Namespace) -> tuple[float, float]:
    """The Sharpe ratio on the test years, and the reference rule's."""
    signal, strength, start = MARKETS[niche]
    planted = planted_market(signal, strength, seed=seed, years=args.years)
    with temporary_home() as home:
        model = trained(niche, entrant, planted, start, seed, home, args)
        sharpe = barsmith.backtest(model, planted.test).figures["sharpe"]
    run = {"niche": niche, "entrant": entrant, "seed": seed, "capture": sharpe / planted.reference_sharpe}
    sys.stderr.write(json.dumps(run) + "\n")  # at once, so that an interrupted benchmark loses no result
    return sharpe, planted.reference_sharpe


def trained(
    niche: str, entrant: str, planted: PlantedMarket, start: str | None, seed: int, home: Any, args: Any
) -> barsmith.Model:
    algorithm, *words = entrant.split()
    market = planted.period(start, SPLIT)
    options = {"device": args.device, "steps": args.steps, "progress": False}
    if niche == "log":
        trader = barsmith.publish(SkilledTrader(), market, name="trader")
        if algorithm == "trader":
            return trader
    if "logged" in words:
        once = {"model": "trader", "noise": 0.1, "length": len(market), "episodes": 1}
        barsmith.collect("model", market, out=home / "log.parquet", settings=once, progress=False)
        options["dataset"] = home / "log.parquet"
    if "continued" in words or "skills_from=source" in words:
        # Another seed, and earlier years: a version that has seen the same dates is not built on.
        signal, strength, _ = MARKETS[niche]
        similar = planted_market(signal, strength, seed=seed + 10_000, years=args.years + 1)
        barsmith.train(algorithm, similar.period(end=f"{TEST_YEAR - 1}-01-01"), name="source", **options)
        options["init"] = "source" if "continued" in words else None
    settings = parse_pairs([*args.set, *(word for word in words if "=" in word)])
    return barsmith.train(algorithm, market, name="model", settings=settings, **options)


def main() -> None:
    parser = training_options(__doc__, check=False)
    parser.add_argument("--niches", nargs="+", choices=ENTRANTS, default=list(ENTRANTS))
    parser.add_argument("--entrant", action="append", metavar="'ALGORITHM KEY=VALUE ...'")
    args = parser.parse_args()
    with process_pool(args.jobs) as pool:
        runs = {
            (niche, entrant): [pool.submit(measure, niche, entrant, seed, args) for seed in args.seeds]
            for niche in args.niches
            for entrant in args.entrant or ENTRANTS[niche]
        }
        rows = []
        for names, futures in runs.items():
            found, possible = np.array([future.result() for future in futures]).T
            each = ", ".join(f"{capture:.2f}" for capture in found / possible)
            rows.append([*names, f"{possible.mean():.1f}", f"{found.sum() / possible.sum():.2f}", each])
    print_table("Market | Trainer | Rule's Sharpe | Capture | Each market", rows)


if __name__ == "__main__":
    main()
