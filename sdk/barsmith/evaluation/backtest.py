"""A backtest: the exported file trades, the result is judged, and both go on record."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from barsmith.core.storage import sha256, write_atomically
from barsmith.evaluation import leaks
from barsmith.evaluation.baselines import Baselines
from barsmith.evaluation.inherited import at_cautious_costs, lowered_costs, open_as_trained, training_terms
from barsmith.evaluation.result import Result
from barsmith.evaluation.trading import Record, decisions_of, trade
from barsmith.evaluation.verdict import Ruling, evidence_of, judge, not_out_of_sample, separate_bets
from barsmith.market.market import Market
from barsmith.market.terms import Terms
from barsmith.registry.evaluations import COSTS, EvaluationRecord, Returns, evaluations_in, stated_costs
from barsmith.registry.model import Model, load
from barsmith.registry.promotion import objection
from barsmith.registry.trials import Trial

SYMBOL_COSTS = {"name", "rollover_spread", "swap_long", "swap_short", "triple_swap_day", *COSTS}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
KNOWS_DATES = (
    "It decides differently on the same prices under other dates, so it has memorised these bars; "
    "look for data that its plugin or adapter reads by itself."
)


class Backtest(Result):
    """A result that can write its files."""

    def write_report(self, path: str | PathLike[str]) -> None:
        """One HTML file that needs no network."""
        from barsmith.evaluation.report import page  # plotly is slow to import

        write_atomically(Path(path), page(self))

    def write_trades(self, path: str | PathLike[str]) -> None:
        """The deals as CSV. A name that a spreadsheet would run as a formula gets an apostrophe."""
        names = {"model": self.title, "symbol": self.record.market.symbol.name}
        texts = {key: "'" * name.lstrip(" ").startswith(FORMULA_STARTS) + name for key, name in names.items()}
        write_atomically(Path(path), self.deals.assign(**texts).to_csv(index=False))


@dataclass(frozen=True)
class WalkForward:
    """For a record that earlier models traded, each on bars that it had not seen."""

    name: str
    strategy: str
    """Its name among the trials."""
    trade: Callable[[Market], Record]
    """Trades the bars that are new to its record again, under other costs."""


def backtest(model: Any, bars: Any, **options: Any) -> Backtest:
    """Trade `bars` with a model, and put the verdict on record.

    `options` are the fields of `Terms` and `ReadOptions`. Costs and the account default to the training's.
    """
    model = load(model)
    market = open_as_trained(model, bars, options).warmed_up(model.card.window)
    return assess(model, _trade(model, market))


def assess(
    model: Model, record: Record, method: str = "backtest", walk: WalkForward | None = None, **details: Any
) -> Backtest:
    """Count the trial, judge the record, and keep the verdict and the returns for the promotion gate."""
    market, file_hash, baselines = record.market, sha256(model.content), Baselines(record, model.card)
    seen, trained = None if walk else not_out_of_sample(model.card, market), training_terms(model)
    cautious = at_cautious_costs(market, model, trained)
    lowered = tuple(lowered_costs(market, cautious))

    # Promotion counts only unseen bars, and only at cautious costs. So they may have to be traded again.
    unseen, counted = market if walk else _after_training(model, market), baselines
    if unseen and (lowered or unseen.first != market.first):
        again = (cautious if lowered else market).between(unseen.first, len(market.bars))
        counted = Baselines(walk.trade(again) if walk else _trade(model, again), model.card)
    returns = _returns(counted) if unseen and not counted.record.deals.empty else None

    deals = sha256(record.deals[["time", "lots", "price"]].to_records(index=False).tobytes())
    variant, scored = "" if walk else _variant(model, market, file_hash, deals), unseen or market
    trial = Trial.of(walk.strategy if walk else f"{file_hash} {scored.period}{variant}", scored)
    if returns or not (seen or record.deals.empty):
        trial.record()
    trials = trial.count()

    doubts = (KNOWS_DATES,) * (not seen and leaks.knows_dates(model, record)) + market.doubts
    ruling = _with_doubts(seen or judge(baselines, trials), record, doubts)
    conditions = market.fingerprint, market.period, market.symbol, market.terms, stated_costs(trained)
    EvaluationRecord(
        verdict=ruling.verdict,
        reason=ruling.reason,
        method=method,
        time=datetime.now(UTC),
        conditions=sha256(repr((conditions, returns)).encode()),
        span=f"{record.bars.index[0]:%Y-%m-%d} to {record.bars.index[-1]:%Y-%m-%d}",
        lowered_costs=lowered,
        trial=Trial.of(trial.strategy, market) if seen else trial,
        trials=trials,
        out_of_sample=not seen,
        evidence=evidence_of(baselines),
        returns=returns,
        trained_costs=stated_costs(trained),
        doubted=bool(doubts) or model.card.seen is None,
        variant=variant,
        deals=deals,
        walkforward=walk.name if walk else None,
    ).record(file_hash)
    refusal = objection(model.version) if model.version and ruling.verdict == "edge" else None
    return Backtest(model, baselines, ruling, trials, lowered, refusal, **details)


def _with_doubts(ruling: Ruling, record: Record, doubts: tuple[str, ...]) -> Ruling:
    if doubts and ruling.verdict == "edge":
        ruling = Ruling("unproven", f"This result cannot be trusted. {' '.join(doubts)}")
    suspicion = leaks.suspicion(record)
    return Ruling(ruling.verdict, f"{suspicion} {ruling.reason}") if suspicion else ruling


def _trade(model: Model, market: Market) -> Record:
    return trade(market, decisions_of(model, market))


def _after_training(model: Model, market: Market) -> Market | None:
    ends = (market.bars.position(period.end) for period in model.card.seen or ())
    first = max([market.first, *ends])
    return market.between(first, len(market.bars)) if first < len(market.bars) else None


def _variant(model: Model, market: Market, file_hash: str, deals: str) -> str:
    """Another account or guard is another trial, unless it changes no deal. Other costs are not."""
    for earlier in evaluations_in(file_hash):
        if earlier.deals == deals:
            return earlier.variant
    others = {"symbol", "start", "end", *COSTS}
    terms, usual = market.terms.model_dump(exclude=others), Terms().model_dump(exclude=others)
    symbol, own = (each.model_dump(exclude=SYMBOL_COSTS) for each in (market.symbol, model.card.symbol))
    return "" if (terms, symbol) == (usual, own) else f" {sha256(repr((terms, symbol)).encode())[:16]}"


def _returns(baselines: Baselines) -> Returns:
    market = baselines.market
    return Returns.of(
        market.bars.utc[market.first :],
        baselines.record.returns,
        start=market.period[0],
        end=market.period[1],
        bets=separate_bets(baselines),
        no_skill=float(np.mean(baselines.random.sharpes)),
    )
