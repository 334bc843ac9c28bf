"""SPOT on narrow datasets, each of the article's additions, and the support score.

The markets are those of `benchmarks.learning`: trained on 2015-2018, measured on 2019-2022.
"""

import argparse
import multiprocessing
import os
import runpy
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

import barsmith
from barsmith.learn import Fitted, Session, Stage
from barsmith.learn.devices import pick_device
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import fit
from barsmith.policy import Policy, Window, action_for
from barsmith.sim import Dataset, Outcome
from benchmarks.learning import COSTS, GENERATOR

SPLIT, STRENGTH, STRETCH = "2019-01-01", 0.2, 96
TRADERS = {"poor": (0.0, 0.5, 1.0, 0.1), "fair": (0.0, 0.5, 0.5, 0.1), "buyer": (0.4, 0.2, 1.0, 0.02)}
"""Each one's bias, boldness, faith in a trend and noise."""
STARTS = {48: "2015-01-01", 12: "2018-01-01", 6: "2018-07-01"}
"""Of a dataset of so many months."""
ADDITIONS = [
    "",
    "priority=true",
    "neighbour_reward=0.5",
    "neighbour_action=0.3",
    "split_reward=true",
    "novelty=0.05",
    "latent_entropy=0.05",
    "regularizer.threshold=0.9",
    "max_critic_error=0.15",
    "normalize_q=true",
]


class Middling(Policy):
    """The logged trader: it knows a part of the edge, and follows a trend that is not there."""

    def __init__(self, bias: float, boldness: float, faith: float) -> None:
        super().__init__()
        self.bias, self.boldness, self.faith = bias, boldness, faith

    def encode(self, bars: Window) -> torch.Tensor:
        return torch.stack([bars.close[:, -3], self.faith * (bars.close[:, -9] - bars.close[:, -13])], dim=1)

    def act(self, market: torch.Tensor, account: torch.Tensor) -> torch.Tensor:
        return action_for(self.bias + self.boldness * market.sum(1).tanh(), take_profit=0.0, stop_loss=0.0)


class Watched(Session):
    def fit(self, stage: Stage[Any]) -> Fitted[Any]:
        self.last = super().fit(stage)
        return self.last


@contextmanager
def planted(seed: int) -> Iterator[tuple[Path, float]]:
    """A reversion market's file and its reference Sharpe ratio, in a home of its own."""
    tools = runpy.run_path(str(GENERATOR))
    market = tools["simulate"](tools["SIGNALS"]["reversion"], STRENGTH, seed)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BARSMITH_HOME"], file = folder, Path(folder, "planted.csv")
        tools["write_mt5"](market, file)
        yield file, tools["reference_sharpe"](market)


def logged(file: Path, trader: str, **period: str) -> Dataset:
    """One pass over the bars."""
    *habits, noise = TRADERS[trader]
    market = barsmith.open_market(file, **period, **COSTS).warmed_up(256)
    barsmith.publish(Middling(*habits), file, name="trader", end="2015-03-01", **COSTS)
    settings = {"model": "trader", "noise": noise, "length": STRETCH, "episodes": len(market) // STRETCH}
    return barsmith.collect(
        "model", market, out=file.with_suffix(".parquet"), settings=settings, progress=False
    )


def behaviour(seed: int, trader: str) -> list[list[float]]:
    with planted(seed) as (file, reference):
        dataset, market = logged(file, trader, start=SPLIT), barsmith.open_market(file, start=SPLIT, **COSTS)
        equity, rows = dataset.column("equity")[:, None], dataset.transitions
        gains = Outcome(equity[rows], equity[rows + 1], dataset.header.sizing.risk).gain
        return [[*_earnings(gains, len(market) / market.bars_a_year, reference), np.nan, np.nan]]


def _earnings(gains: Any, years: float, reference: float) -> tuple[float, float]:
    sharpe = gains.mean() / max(gains.std(), 1e-12) * np.sqrt(gains.size / years)
    return sharpe / reference, gains.sum() / years


def offline(
    seed: int, trader: str, months: int, variant: str, steps: int | None, device: str
) -> list[list[float]]:
    """For each member: capture, yearly profit, mean Q and the mean discounted return that followed."""
    settings = {"members": 5} | dict(pair.split("=") for pair in variant.split())
    with planted(seed) as (file, reference):
        period = {"start": STARTS[months], "end": SPLIT}
        logged(file, trader, **period)
        dataset = str(file.with_suffix(".parquet"))
        recipe = Recipe.resolve(settings.pop("algorithm", "spot"), settings, steps=steps, dataset=dataset)
        session = Watched(recipe, barsmith.open_market(file, **period, **COSTS), pick_device(device))
        fit(session)
        test = Session(recipe, barsmith.open_market(file, start=SPLIT, **COSTS), torch.device("cpu"))
    test.adopt_scale(session.weights["observer"], "the training")
    test.training_rows = len(test.market)
    return [_judged(member.cpu(), test, reference) for member in session.last.population.members]


@torch.no_grad()
def _judged(agent: Any, test: Session, reference: float) -> list[float]:
    arena, values, gains = test.arena(), [], []
    arena.reset(np.arange(0, len(test.market) - 2 * STRETCH, STRETCH))
    decisions = round(STRETCH * 22 / 24)  # none is made in the rollover
    for _ in range(decisions):
        before, account, market = (
            arena.simulator.accounts,
            arena.account(),
            agent.encode(test.states[arena.rows]),
        )
        action = agent.act(market, account)
        values.append(agent.target.critics(market, account, action).sum(2).mean(0).numpy())
        after, _ = arena.simulator.until_next_decision(arena.orders(action))
        gains.append(Outcome(before, after, test.config.sizing.risk).gain)
    returns = np.array(gains) / agent.reward_unit
    for step in reversed(range(decisions - 1)):
        returns[step] += test.config.gamma * returns[step + 1]
    earnings = _earnings(np.array(gains), len(test.market) / test.market.bars_a_year, reference)
    return [*earnings, float(np.mean(values[:-16])), float(returns[:-16].mean())]


def compare(args: argparse.Namespace) -> None:
    narrow = args.section == "narrow"
    variants = args.variant or (["algorithm=td3", ""] if narrow else ADDITIONS)
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        rows = {}
        for trader in args.traders or (TRADERS if narrow else ["buyer"]):
            rows[trader, "", "the trader"] = [pool.submit(behaviour, seed, trader) for seed in args.seeds]
            for months, variant in product(args.months or (STARTS if narrow else [48]), variants):
                job = trader, months, " ".join([*args.set, variant]), args.steps, args.device
                rows[trader, str(months), variant or "spot"] = [
                    pool.submit(offline, seed, *job) for seed in args.seeds
                ]
        print(
            "| Trader | Months | Policy | Mean capture | Range | Profit a year | Q | Real return | Mean gap |"
        )
        print("|---" * 9 + "|")
        for names, futures in rows.items():
            capture, profit, value, real = np.concatenate([future.result() for future in futures]).T
            cells = [
                *names,
                f"{capture.mean():.2f}",
                f"{capture.min():.2f}, {capture.max():.2f}",
                f"{profit.mean():.0f}",
            ]
            cells += [f"{each.mean():.3f}".replace("nan", "") for each in (value, real, abs(value - real))]
            print(f"| {' | '.join(cells)} |", flush=True)


def support(args: argparse.Namespace) -> None:
    options = {"name": "spot", "steps": args.steps, "device": args.device, "progress": False}
    settings, scores = dict(pair.split("=") for pair in args.set), defaultdict(list)
    for seed in args.seeds:
        with planted(seed) as (file, _):
            model = barsmith.train("spot", file, end=SPLIT, settings=settings, **options, **COSTS)
            for name, bars in _regimes(barsmith.read_bars(file)[SPLIT:]).items():
                scores[name].append(barsmith.backtest(model, bars, **COSTS).bars["support"])
    print("| Bars | Median support | Under 0.5, on each market |\n|---|---|---|")
    for name, markets in scores.items():
        shares = ", ".join(f"{(each < 0.5).mean():.1%}" for each in markets)
        print(f"| {name} | {np.median(np.concatenate(markets)):.2f} | {shares} |")


def _regimes(bars: Any) -> dict[str, Any]:
    prices, some = ["open", "high", "low", "close"], bars[:3000]
    logs = np.log(some[prices] / some["open"].iloc[0])
    moves = logs["close"].diff().fillna(0)

    def remade(changed: Any) -> Any:
        return some.assign(**(some["open"].iloc[0] * np.exp(changed)).round(5))

    def with_moves(added: Any) -> Any:
        changed = logs.add(added.cumsum(), axis=0).assign(open=logs["open"] + added.cumsum() - added)
        return remade(changed.assign(high=changed.max(axis=1), low=changed.min(axis=1)))

    return {
        "Held out, the same regime": bars,
        "Three times as volatile": remade(3 * logs),
        "A third as volatile": remade(logs / 3),
        "Trending instead of reverting": with_moves(
            moves.rolling(4, min_periods=1).sum().shift(fill_value=0) / 2
        ),
        "With jumps": with_moves(8 * moves * (np.random.default_rng(0).random(len(some)) < 0.02)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=["narrow", "additions", "support"])
    parser.add_argument("--variant", action="append", metavar="'KEY=VALUE ...'", help="settings to compare")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--traders", nargs="+", choices=TRADERS)
    parser.add_argument("--months", nargs="+", type=int, choices=STARTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the markets")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, one thread each")
    args = parser.parse_args()
    if not GENERATOR.exists():
        sys.exit(f"This benchmark needs {GENERATOR}.")
    if args.jobs > 1:
        os.environ["OMP_NUM_THREADS"] = "1"
    (support if args.section == "support" else compare)(args)


if __name__ == "__main__":
    main()
