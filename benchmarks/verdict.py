"""How often the verdict is wrong, what it costs in time, and how large a report is.

Rules stand in for trained models. They trade in the real simulator and get the real verdict.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import barsmith
from barsmith.account.simulator import Simulator
from barsmith.core.storage import home
from barsmith.evaluation.backtest import assess
from barsmith.evaluation.baselines import Baselines
from barsmith.evaluation.trading import Record, decisions_of, returns_of, trade
from barsmith.evaluation.verdict import judge
from barsmith.market.market import Market
from barsmith.market.planted import planted_market
from barsmith.registry.deflated_sharpe import sharpe
from barsmith.signature import ORDER_COLUMNS
from benchmarks.harness import options, print_table, temporary_home
from tests.policies import Reversion
from tests.registry import users

YEAR, WARM_UP, LOTS = 6264, 256, 0.1
SPANS = (2, 3, 4, 6, 9, 14, 21, 32, 48, 72)
"""Following and fading the move over each of these makes 20 rules."""
MOST_FALSE, LEAST_FOUND, LARGEST_REPORT = 0.07, 0.8, 10_000_000
Measure = tuple[str, str, str, bool]
"""Its name, its result, its target, and whether the target is met."""


def orders_of(market: Market, span: int, sign: int) -> np.ndarray:
    """One size, with (1) or against (-1) the move of the last `span` closed bars."""
    closes, bars = market.bars.values[:, 3], market.range
    lots = sign * LOTS * np.sign(closes[bars - 1] - closes[bars - 1 - span])
    orders = np.zeros((len(market), len(ORDER_COLUMNS)))
    orders[:, 0], orders[:, 3] = lots.clip(min=0), (-lots).clip(min=0)
    return orders


def is_edge(market: Market, orders: np.ndarray, trials: int) -> tuple[bool, float]:
    """The verdict, and the annual Sharpe ratio."""
    simulator = Simulator(market, log=True)
    equity = simulator.replay(orders[None])[0]
    lots = orders[:, 0] - orders[:, 3]
    bars = pd.DataFrame(orders, columns=ORDER_COLUMNS).assign(support=1.0, position=lots, equity=equity)
    record = Record(market, simulator.deals(), bars)
    return judge(Baselines(record), trials).verdict == "edge", sharpe(
        record.returns
    ) * market.bars_a_year**0.5


def noise(markets: int) -> Iterator[Measure]:
    alone = best = 0
    for seed in range(markets):
        market = replace(planted_market("noise", 0, seed=seed, years=1).test, cost_scale=0)
        orders = np.array([orders_of(market, span, sign) for span in SPANS for sign in (1, -1)])
        equities = Simulator(market, [market.first] * len(orders)).replay(orders)
        winner = np.argmax([sharpe(returns_of(equity)) for equity in equities])
        alone += is_edge(market, orders[seed % len(orders)], 1)[0]
        best += is_edge(market, orders[winner], len(orders))[0]
    for name, count in (("one rule", alone), ("the best of 20 rules", best)):
        yield _rare(f"`edge` on a year of noise at no cost, {name}", count, markets)


def drift(markets: int) -> Iterator[Measure]:
    """Exported rules, sized by the ATR, on markets that rise with a Sharpe ratio of about 3."""
    seen = barsmith.open_market(users.market_of(0)[: users.TRAINED], symbol=users.FREE)
    for long, spell in ((0.7, 8), (0.93, 24)):
        model, count = barsmith.publish(users.Follower(spell, long), seen, name="rule", window=64), 0
        for seed in range(markets):
            market = barsmith.open_market(users.market_of(seed, 0.04, YEAR), symbol=users.FREE)
            market = market.between(users.TRAINED, len(market.bars))
            record = trade(market, decisions_of(model, market))
            count += judge(Baselines(record, model.card), 1).verdict == "edge"
        yield _rare(
            f"`edge` on a year of drift at no cost, a rule that is long {long:.0%} of the time",
            count,
            markets,
        )


def sequences(count: int) -> Iterator[Measure]:
    for name, market in (("noise", {}), ("drift", {"drift": 0.04, "long": 0.8})):
        promoted = users.promotions(range(1000, 1000 + count), tests=11, tested=2160, **market)
        yield _rare(f"Promoted after up to 20 backtests on {name} at no cost", promoted, count)


def _rare(name: str, count: int, of: int) -> Measure:
    return name, f"{count} of {of:,}", f"at most {MOST_FALSE * of:g}", count <= MOST_FALSE * of


def planted(markets: int) -> Iterator[Measure]:
    found = []
    for seed in range(markets):
        market = planted_market("reversion", 0.04, seed=seed).test
        found.append(is_edge(market, orders_of(market, 4, -1), 1))
    share, mean_sharpe = np.mean(found, axis=0)
    name = "`edge` on four years at strength 0.04 and a spread of 6, the rule that knows it"
    measured = f"{round(share * markets)} of {markets} (mean Sharpe ratio {mean_sharpe:.2f})"
    yield name, measured, f"at least {LEAST_FOUND:.0%}", share >= LEAST_FOUND


def cost(rounds: int) -> Iterator[Measure]:
    """With a two-line rule, which trades faster than any trained model."""
    market = barsmith.open_market(barsmith.simulated_bars(10 * YEAR + 2 * WARM_UP, strength=0.05))
    model = barsmith.publish(Reversion(), market.between(0, 2 * WARM_UP), name="rule")
    for name, count in (("a month", YEAR // 12), ("ten years", 10 * YEAR)):
        part, seconds = market.between(2 * WARM_UP, 2 * WARM_UP + count), []
        for _ in range(rounds):
            start = time.perf_counter()
            record = trade(part, decisions_of(model, part))
            traded = time.perf_counter()
            result = assess(model, record)
            result.summary()
            seconds.append((traded - start, time.perf_counter() - traded))
        trading, judging = (statistics.median(each) for each in zip(*seconds, strict=True))
        measured = f"{1000 * judging:,.0f} ms, beside {1000 * trading:,.0f} ms of trading"
        yield f"Figures, baselines and verdict for {name} of H1", measured, "less", judging < trading
    result.write_report(page := home() / "report.html")
    size = page.stat().st_size
    name = f"A report on those ten years and {len(result.deals):,} deals"
    yield name, f"{size / 1e6:.1f} MB", f"under {LARGEST_REPORT / 1e6:g} MB", size < LARGEST_REPORT


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--noise", type=int, default=1000, help="markets without an edge")
    parser.add_argument("--users", type=int, default=400, help="who try one backtest after another")
    parser.add_argument("--planted", type=int, default=100, help="markets with one")
    parser.add_argument("--only", nargs="+", choices=["noise", "drift", "sequences", "planted", "cost"])
    args, missed = parser.parse_args(), []
    sections = {
        "noise": noise(args.noise),
        "drift": drift(args.noise // 2),
        "sequences": sequences(args.users),
        "planted": planted(args.planted),
        "cost": cost(args.rounds),
    }

    def rows() -> Iterator[list[str]]:
        for section in args.only or sections:
            for name, measured, target, reached in sections[section]:
                missed.append(not reached)
                yield [name, measured, target if reached else f"{target} (missed)"]

    with temporary_home():
        print_table("Measure | Result | Target", rows())
    sys.exit(args.check and any(missed))


if __name__ == "__main__":
    main()
