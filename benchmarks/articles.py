"""The articles' experiment, and a longer test of the same idea.

1. Each algorithm, over three seeds: train on EURUSD H1 from January to July 2023, and trade August.
2. A four-fold walk-forward from 2021 on EURUSD and XAUUSD: TD3, the linear baseline, and buy-and-hold.

Without --eurusd it runs on simulated bars. A trainer that is missing or fails is reported, the rest go
on, and the exit status is then 1. Ctrl-C prints what has been finished.
"""

import argparse
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from barsmith import BarsmithError, Model, open_market, simulated_bars
from barsmith.cli.recipe_options import parse_pairs
from barsmith.evaluation.backtest import Backtest, WalkForward, assess, backtest
from barsmith.learn.recipe import RecipeOptions
from barsmith.market.market import Market
from barsmith.workflows.folds import Fold, FoldPlan
from barsmith.workflows.jobs import Job, JobRunner, PortableRecipe, Trained, job_runner
from barsmith.workflows.walkforward import joined, strategy_of
from barsmith.workflows.workers import Workers
from benchmarks.harness import print_table, temporary_home

NO_FILE = (
    "These are SIMULATED bars with no edge. For the real experiment, pass --eurusd FILE and --xauusd FILE: "
    "H1 bars from 2021 on, which `barsmith mt5 fetch` gets from your broker (see docs/metatrader.md)."
)
TRAIN_FROM, TEST_FROM, TEST_TO, WALK_FROM = "2023-01-01", "2023-08-01", "2023-09-01", "2021-01-01"
COLUMNS = "Trades | Net profit | Profit factor | Sharpe (90% interval) | Random traders beaten | Verdict"


class Guarded(Job):
    """Turns any error of a trainer into a failed row of the table."""

    def __call__(self) -> Trained:
        try:
            return super().__call__()
        except Exception as error:
            raise BarsmithError(repr(error).splitlines()[0][:300]) from None


@dataclass(eq=False)
class Entry:
    """One row: the models that it needs, and then its result."""

    label: str
    market: Market
    folds: list[Fold]
    recipe: dict
    jobs: tuple[Job, ...] = ()
    trained: list = field(default_factory=list)
    failure: str = ""

    def prepare(self, runner: JobRunner) -> None:
        try:
            method = PortableRecipe.of(self.recipe["algorithm"], RecipeOptions.take(dict(self.recipe)))
            markets = [runner.job(method, self.market, fold).market for fold in self.folds]
            self.jobs = tuple(Guarded(method, market, runner.device) for market in markets)
            self.trained = [None] * len(self.jobs)
        except BarsmithError as error:
            self.failure = str(error)

    def score(self) -> Backtest:
        last, market = Model(self.trained[-1].content), self.market
        if len(self.folds) == 1:
            return backtest(last, market.between(self.folds[0].test_first, len(market.bars)))
        strategy = strategy_of(self.jobs[0].method, market, self.folds)
        walk = WalkForward(strategy, strategy, lambda costlier: joined(costlier, self.folds, self.trained))
        return assess(last, walk.trade(market), "walkforward", walk)


def august(options: argparse.Namespace) -> list[Entry]:
    market = open_market(options.eurusd, symbol="EURUSD", start=TRAIN_FROM, end=TEST_TO)
    split = open_market(options.eurusd, symbol="EURUSD", start=TEST_FROM).first
    folds = [Fold(market.first, split, split, len(market.bars))]
    return [
        Entry(
            f"{name}, seed {seed}",
            market,
            folds,
            {"algorithm": name, "seed": seed, "preset": options.preset, **settings(options)},
        )
        for name in options.algorithms
        for seed in options.seeds
    ]


def walk(options: argparse.Namespace, symbol: str) -> list[Entry]:
    market = open_market(getattr(options, symbol.lower()), symbol=symbol, start=WALK_FROM).warmed_up(256)
    folds = FoldPlan(folds=4).sized_for(market).cut(market)
    recipes = [{"algorithm": "td3", **settings(options)}, {"algorithm": "linear"}]
    return [Entry(recipe["algorithm"], market, folds, recipe) for recipe in recipes]


def settings(options: argparse.Namespace) -> dict:
    return {"steps": options.steps, "settings": parse_pairs(options.set)}


def show(title: str, entries: list[Entry]) -> None:
    for entry in entries:
        failures = (str(each) for each in entry.trained if isinstance(each, BarsmithError))
        entry.failure = entry.failure or next(failures, "interrupted" if None in entry.trained else "")
    whole = [entry for entry in entries if not entry.failure]
    for entry in whole:  # first put every trial on record, so that each verdict allows for them all
        entry.score()
    results = {entry: entry.score() for entry in whole}
    rows = [
        [entry.label, *([f"failed: {entry.failure}", *[""] * 5] if entry.failure else row(results[entry]))]
        for entry in entries
    ]
    for result in list(results.values())[:1]:
        held = result.comparison["buy_and_hold"]
        rows.append(["buy and hold", 1, f"{held['net_profit']:,.2f}", "", f"{held['sharpe']:.2f}", "", ""])
        title += "\n" + " ".join(result.record.market.describe()[:2])
    print(f"\n{title}")
    print_table(f"Strategy | {COLUMNS}", rows)


def row(result: Backtest) -> list[str]:
    figures = result.figures
    if not figures["trades"]:
        return ["0", "0.00", "", "", "", f"{result.verdict} (flat)"]
    return [
        f"{figures['trades']:,}",
        f"{figures['net_profit']:,.2f}",
        "" if figures["profit_factor"] is None else f"{figures['profit_factor']:.2f}",
        "{sharpe:.2f} ({sharpe_low:.2f} to {sharpe_high:.2f})".format_map(figures),
        f"{figures['random_traders_beaten_percent']:.0f}%",
        result.verdict,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--eurusd", type=Path, metavar="FILE", help="H1 bars from 2021 on; default: simulated"
    )
    parser.add_argument("--xauusd", type=Path, metavar="FILE", help="the same; default: leave gold out")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--algorithms", nargs="*", default=["td3", "spot", "msfformer", "cic"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--walk", nargs="*", choices=["EURUSD", "XAUUSD"], help="default: all with bars")
    parser.add_argument("--preset", help="for August: `article` sets each algorithm up as its article does")
    parser.add_argument("--steps", type=int, help="only to try the command out")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="not for linear")
    options = parser.parse_args()
    if options.walk is None:
        options.walk = ["EURUSD", "XAUUSD"] if options.xauusd else ["EURUSD"]
    elif "XAUUSD" in options.walk and not options.xauusd:
        parser.error("--walk XAUUSD needs --xauusd FILE")
    if not options.eurusd:
        print(NO_FILE)
        options.eurusd = simulated_bars(25_000, strength=0)  # 2020 to 2023
    with temporary_home():
        run(options)


def run(options: argparse.Namespace) -> None:
    began = time.monotonic()
    tables = {"Trained on January to July 2023, trading August": august(options)}
    tables |= {f"Four-fold walk-forward on {symbol}": walk(options, symbol) for symbol in options.walk}
    entries = [entry for table in tables.values() for entry in table]
    with suppress(KeyboardInterrupt), job_runner(Workers(device=options.device, jobs=options.jobs)) as runner:
        for entry in entries:
            entry.prepare(runner)
        queue = sorted(entries, key=lambda entry: entry.label == "linear")  # the quick ones last
        places = [(entry, fold) for entry in queue for fold in range(len(entry.jobs))]
        for index, result in runner.attempt([job for entry in queue for job in entry.jobs]):
            owner, fold = places[index]
            owner.trained[fold] = result
            for title, table in list(tables.items()):
                if any(each is None for entry in table for each in entry.trained):
                    break
                show(title, table)
                del tables[title]
    for title, table in tables.items():
        show(title, table)
    print(f"\n{time.monotonic() - began:.0f} seconds on {runner.device}, {os.cpu_count()} cores.")
    sys.exit(any(entry.failure for entry in entries))


if __name__ == "__main__":
    from benchmarks import articles  # under this name, a worker can find `Guarded`

    try:
        articles.main()
    except BarsmithError as error:
        sys.exit(str(error))
