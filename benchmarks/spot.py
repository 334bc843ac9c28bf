"""SPOT on narrow datasets, each of the article's additions, and the support score.

The markets are those of `benchmarks.learning`: trained on 2015-2018, measured on 2019-2022.
"""

import argparse
from collections import defaultdict
from concurrent.futures import Future
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

import barsmith
from barsmith.cli.recipe_options import parse_pairs
from barsmith.learn import ARTICLE, Fitted, Session, Stage, TrainingData
from barsmith.learn.recipe import Recipe
from barsmith.learn.torch_setup import pick_device
from barsmith.learn.training import fit
from barsmith.market.planted import TEST_YEAR, PlantedMarket, planted_market
from barsmith.policy import Policy, Window, action_for
from barsmith.sim import Dataset, Outcome, VectorEnvironment, rollout
from barsmith.sim.environment import with_ample_deposit
from benchmarks.harness import print_table, process_pool, temporary_home
from benchmarks.learning import training_options

SPLIT, STRENGTH, STRETCH = f"{TEST_YEAR}-01-01", 0.2, 96
TRADERS = {"poor": (0.0, 0.5, 1.0, 0.1), "fair": (0.0, 0.5, 0.5, 0.1), "buyer": (0.4, 0.2, 1.0, 0.02)}
"""Each one's bias, size, weight on a false trend, and noise."""
STARTS = {48: "2015-01-01", 12: "2018-01-01", 6: "2018-07-01"}
"""The first day of a dataset, by its length in months."""
CRITICS_ALONE = {"forecast": False, "validation_folds": 1, "members": 5, "sparsity": "1,1.5,2.5,4"}
CRITICS_ALONE |= {"features": ARTICLE["features"], "shared_encoder": True}
"""The critics must find the edge themselves, which is where SPOT's penalty and the additions act."""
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


class LoggedTrader(Policy):
    """Knows a part of the edge, and follows a trend that is not there."""

    def __init__(self, bias: float, size: float, trend: float) -> None:
        super().__init__()
        self.bias, self.size, self.trend = bias, size, trend

    def encode(self, bars: Window) -> torch.Tensor:
        return torch.stack([bars.close[:, -3], self.trend * (bars.close[:, -9] - bars.close[:, -13])], dim=1)

    def act(self, market: torch.Tensor, account: torch.Tensor) -> torch.Tensor:
        return action_for(self.bias + self.size * market.sum(1).tanh(), take_profit=0.0, stop_loss=0.0)


class RecordingSession(Session):
    def fit(self, stage: Stage[Any]) -> Fitted[Any]:
        self.last = super().fit(stage)
        return self.last


def reversion(seed: int, args: argparse.Namespace) -> PlantedMarket:
    return planted_market("reversion", STRENGTH, seed=seed, years=args.years)


def logged(planted: PlantedMarket, market: barsmith.Market, trader: str, file: Path) -> Dataset:
    """One pass over the bars of `market`."""
    *habits, noise = TRADERS[trader]
    market = market.warmed_up(256)
    barsmith.publish(LoggedTrader(*habits), planted.training.between(0, 1000), name="trader")
    settings = {"model": "trader", "noise": noise, "length": STRETCH, "episodes": len(market) // STRETCH}
    return barsmith.collect("model", market, out=file, settings=settings, progress=False)


def behaviour(seed: int, trader: str, args: argparse.Namespace) -> list[list[float]]:
    planted = reversion(seed, args)
    with temporary_home() as home:
        dataset = logged(planted, planted.test, trader, home / "logged.parquet")
        equity, rows = dataset.column("equity")[:, None], dataset.transitions
        gains = Outcome(equity[rows], equity[rows + 1], dataset.header.sizing.risk).gain
    return [[*_earnings(gains, args.years, planted.reference_sharpe), np.nan, np.nan]]


def _earnings(gains: Any, years: float, reference: float) -> tuple[float, float]:
    sharpe = gains.mean() / max(gains.std(), 1e-12) * np.sqrt(gains.size / years)
    return sharpe / reference, gains.sum() / years


def offline(seed: int, trader: str, months: int, variant: str, args: argparse.Namespace) -> list[list[float]]:
    """For each member: capture, yearly profit, mean Q and the mean discounted return that followed."""
    settings, planted = CRITICS_ALONE | parse_pairs([*args.set, *variant.split()]), reversion(seed, args)
    with temporary_home() as home:
        market, file = planted.period(STARTS[months], SPLIT), home / "logged.parquet"
        logged(planted, market, trader, file)
        recipe = Recipe.resolve(
            settings.pop("algorithm", "spot"), settings, steps=args.steps, dataset=str(file)
        )
        session = RecordingSession(recipe, market, pick_device(args.device))
        fit(session)
    members = [member.cpu() for member in session.last.population.members]
    test = TrainingData(recipe, planted.test.warmed_up(session.data.window), torch.device("cpu"))
    with torch.no_grad():
        observations = test.table(session.observer.cpu())
        return [_judged(member, test, observations, planted.reference_sharpe) for member in members]


def _judged(agent: Any, test: TrainingData, observations: torch.Tensor, reference: float) -> list[float]:
    market = with_ample_deposit(test.market, test.sizing, test.scales)
    env, values, gains = VectorEnvironment(market, test.sizing, test.scales, market.first), [], []
    env.reset(np.arange(0, len(market) - 2 * STRETCH, STRETCH))
    decisions = round(STRETCH * 22 / 24)  # none is made in the rollover
    for step in rollout(env, lambda state: agent.decide(observations[state.rows], state.account), decisions):
        encoded = agent.encode(observations[step.before.rows])
        values.append(agent.target.critics(encoded, step.before.account, step.action).sum(2).mean(0).numpy())
        gains.append(step.outcome.gain)
    returns = np.array(gains) / agent.reward_unit
    for k in reversed(range(decisions - 1)):
        returns[k] += test.config.gamma * returns[k + 1]
    earnings = _earnings(np.array(gains), len(test.market) / test.market.bars_a_year, reference)
    return [*earnings, float(np.mean(values[:-16])), float(returns[:-16].mean())]


def compare(args: argparse.Namespace) -> None:
    narrow = args.section == "narrow"
    variants = args.variant or (["algorithm=td3", ""] if narrow else ADDITIONS)
    with process_pool(args.jobs) as pool:
        rows = {}
        for trader in args.traders or (TRADERS if narrow else ["buyer"]):
            rows[trader, "", "the trader"] = [
                pool.submit(behaviour, seed, trader, args) for seed in args.seeds
            ]
            for months, variant in product(args.months or (STARTS if narrow else [48]), variants):
                rows[trader, months, variant or "spot"] = [
                    pool.submit(offline, seed, trader, months, variant, args) for seed in args.seeds
                ]
        print_table(
            "Trader | Months | Policy | Mean capture | Range | Profit a year | Q | Real return | Mean gap",
            ([*names, *_cells(futures)] for names, futures in rows.items()),
        )


def _cells(futures: list[Future]) -> list[str]:
    capture, profit, value, real = np.concatenate([future.result() for future in futures]).T
    cells = [f"{capture.mean():.2f}", f"{capture.min():.2f}, {capture.max():.2f}", f"{profit.mean():.0f}"]
    return cells + [f"{each.mean():.3f}".replace("nan", "") for each in (value, real, abs(value - real))]


def support(args: argparse.Namespace) -> None:
    options = {"name": "spot", "steps": args.steps, "device": args.device, "progress": False}
    scores = defaultdict(list)
    for seed in args.seeds:
        planted = reversion(seed, args)
        with temporary_home():
            model = barsmith.train("spot", planted.training, settings=parse_pairs(args.set), **options)
            for name, bars in _regimes(planted.bars[SPLIT:]).items():
                scores[name].append(barsmith.backtest(model, bars).bars["support"])
    rows = []
    for name, markets in scores.items():
        shares = ", ".join(f"{(each < 0.5).mean():.1%}" for each in markets)
        rows.append([name, f"{np.median(np.concatenate(markets)):.2f}", shares])
    print_table("Bars | Median support | Under 0.5, on each market", rows)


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
    parser = training_options(__doc__, check=False)
    parser.add_argument("section", choices=["narrow", "additions", "support"])
    parser.add_argument("--variant", action="append", metavar="'KEY=VALUE ...'", help="settings to compare")
    parser.add_argument("--traders", nargs="+", choices=TRADERS)
    parser.add_argument("--months", nargs="+", type=int, choices=STARTS)
    args = parser.parse_args()
    (support if args.section == "support" else compare)(args)


if __name__ == "__main__":
    main()
