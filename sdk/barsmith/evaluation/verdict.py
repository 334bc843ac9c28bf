"""The verdict: whether a result is evidence of an edge, and a sentence that says why."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from barsmith.core.formatting import percent, rough
from barsmith.evaluation.baselines import Baselines
from barsmith.evaluation.statistics import sharpe_interval
from barsmith.evaluation.trading import Record
from barsmith.market.clocks import typed
from barsmith.market.market import Market
from barsmith.registry.deflated_sharpe import CONFIDENCE, FEWEST_BETS, Evidence, Moments
from barsmith.runtime.card import Card, Period

Verdict = Literal["in_sample", "too_few_trades", "collapsed", "unproven", "edge"]
ONE_SIDED, ONE_SIDED_BARS = 0.95, 100  # over fewer bars, any strategy may hold one side


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    reason: str


def not_out_of_sample(card: Card, market: Market) -> Ruling | None:
    """The ruling if the model has seen these bars or later ones; otherwise None."""
    period = Period.of(market.period)
    if card.seen is None:
        return Ruling(
            "unproven",
            "Nobody has declared which bars this model was trained on, so it may have seen these; "
            "import it again with --trained-until.",
        )
    last = max((seen.end for seen in card.seen), default=period.start)
    if last <= period.start:
        return None
    start = typed(last, market.bars.clock)
    advice = (
        f"only later bars can show an edge: pass --from {start}."
        if last.timestamp() <= market.bars.utc[-1]
        else f"only bars from {start} on can show an edge: bring those, or train with an earlier --to."
    )
    if card.has_seen(period):
        return Ruling("in_sample", f"The model was trained or validated on some of these bars; {advice}")
    return Ruling("unproven", f"The model learned from bars that come after these; {advice}")


def judge(baselines: Baselines, trials: int) -> Ruling:
    """The verdict on bars that the strategy had not seen, as one of `trials` that were scored on them."""
    return _collapsed(baselines) or _too_few_trades(baselines) or _against_luck(baselines, trials)


def evidence_of(baselines: Baselines) -> Evidence:
    no_skill = max(0.0, float(baselines.random.sharpes.mean()))
    return Evidence(moments=Moments.of(baselines.record.returns), no_skill=no_skill)


def beaten(baselines: Baselines) -> float:
    """The share of the random traders whose Sharpe ratio is under the strategy's."""
    return float(np.mean(baselines.random.sharpes < Moments.of(baselines.record.returns).sharpe))


def separate_bets(baselines: Baselines) -> int:
    """Entries on a new side, or after a stop. Resizing a position makes a trade, but not a new bet."""
    deals, sides = baselines.record.deals, baselines.sides
    stopped = deals["time"][deals["reason"].isin(["stop_loss", "take_profit"])].nunique()
    return int(np.sum((np.diff(sides, prepend=0) != 0) & (sides != 0))) + stopped


def declined_bars(record: Record) -> int:
    """How often the strategy wanted a position, but less than the smallest lot."""
    wanted = np.abs(record.bars["wanted_lots"].to_numpy())
    ordered = record.bars["buy_lots"].to_numpy() + record.bars["sell_lots"].to_numpy()
    return int(np.sum((wanted > 0) & (wanted < record.market.symbol.min_lot) & (ordered == 0)))


def _collapsed(baselines: Baselines) -> Ruling | None:
    record, sides = baselines.record, baselines.sides
    if record.deals.empty or not sides.any():
        return Ruling("collapsed", f"It stayed flat on all {len(sides):,} bars{_why_flat(record)}.")
    for side, name in ((1, "long"), (-1, "short")):
        if (share := np.mean(sides == side)) >= ONE_SIDED and len(sides) >= ONE_SIDED_BARS:
            reason = (
                f"It was {name} on {share:.0%} of the bars, so its result only shows how the market moved."
            )
            return Ruling("collapsed", reason)
    return None


def _why_flat(record: Record) -> str:
    market, bars = record.market, record.bars
    if (bars["buy_lots"] != bars["sell_lots"]).any():
        return ": it sent orders, but margin, the rollover or a guard refused every one"
    if bars["buy_lots"].any():
        return ": its buys and sells always cancelled out"
    if not declined_bars(record):
        return ": it never wanted a position, as happens when training finds no signal"
    wanted, least = bars["wanted_lots"].abs().max(), market.symbol.min_lot
    return (
        f", because the smallest lot ({least:g}) risks too much for a deposit of {market.terms.deposit:,.0f} "
        f"{market.terms.currency}: it never wanted more than {rough(wanted)} lots"
    )


def _too_few_trades(baselines: Baselines) -> Ruling | None:
    deals = baselines.record.deals
    exits = deals[deals["direction"] == "out"]
    if len(exits) < FEWEST_BETS:
        reason = f"It made {len(exits)} of the {FEWEST_BETS} trades that are needed to tell skill from luck."
        return Ruling("too_few_trades", reason)
    if (bets := separate_bets(baselines)) < FEWEST_BETS:
        return Ruling(
            "too_few_trades",
            f"Its {len(exits):,} trades are parts of only {bets} separate bets, "
            f"and {FEWEST_BETS} are needed to tell skill from luck.",
        )
    return None


def _against_luck(baselines: Baselines, trials: int) -> Ruling:
    """The cheapest tests come first."""
    record = baselines.record
    moments, annual = Moments.of(record.returns), math.sqrt(record.market.bars_a_year)
    if record.equity.min() <= 0:
        return Ruling("unproven", "It lost the whole deposit.")
    if (profit := record.equity[-1] - record.equity[0]) <= 0:
        return Ruling("unproven", f"It lost {abs(profit):,.2f} {record.market.terms.currency} after costs.")
    result = f"Its Sharpe ratio of {moments.sharpe * annual:.2f}"
    among = f" as one of {trials} trials on these bars" if trials > 1 else ""
    needed = f"and {CONFIDENCE:.0%} is needed"
    if (confidence := moments.deflated(trials)) < CONFIDENCE:
        reason = f"{result} may be luck: the confidence in it{among} is {percent(confidence)}, {needed}."
        return Ruling("unproven", reason)
    if (low := sharpe_interval(record.returns)[0]) <= 0:
        return Ruling("unproven", f"{result} may be luck: its interval reaches down to {low * annual:.2f}.")
    share, confidence = beaten(baselines), evidence_of(baselines).confidence(trials)
    peers = f"{percent(share)} of random traders with its turnover and direction"
    if share < CONFIDENCE:
        return Ruling("unproven", f"{result} may be luck: it beat {peers}, {needed}.")
    if confidence < CONFIDENCE:
        reason = (
            f"{result} may come from the market's drift: the confidence that it beats the drift{among} is"
        )
        return Ruling("unproven", f"{reason} {percent(confidence)}, {needed}.")
    reason = (
        f"{result} on unseen bars beat {peers}, and the confidence in it{among} is {percent(confidence)}."
    )
    return Ruling("edge", reason)
