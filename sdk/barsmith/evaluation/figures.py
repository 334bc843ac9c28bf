"""A result's figures: the Strategy Tester's, under its definitions, and those that it lacks."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from barsmith.core.arrays import Array
from barsmith.evaluation.statistics import sharpe_interval
from barsmith.evaluation.trading import Record
from barsmith.market.timeframes import DAY, WEEK
from barsmith.registry.deflated_sharpe import sharpe

Figures = dict[str, Any]
"""Finite numbers, or None where a figure is undefined, such as a profit factor with no loss."""


def figures_of(record: Record) -> Figures:
    market, deals = record.market, record.deals
    figures = deal_figures(deals, market.terms.deposit, weekends=market.symbol.triple_swap_day == "none")
    equity = drawdowns(record.equity, "equity")
    annual, years = math.sqrt(market.bars_a_year), len(market) / market.bars_a_year
    low, high = sharpe_interval(record.returns)
    lots = float(deals["lots"].to_numpy().sum())
    return {
        **figures,
        **equity,
        "max_drawdown_money": equity["equity_drawdown_maximal"],
        "max_drawdown_percent": equity["equity_drawdown_relative_percent"],
        "recovery_factor": _ratio(figures["net_profit"], equity["equity_drawdown_maximal"]),
        "sharpe": float(sharpe(record.returns)) * annual,
        "sharpe_low": low * annual,
        "sharpe_high": high * annual,
        "bars": len(market),
        "bars_a_year": market.bars_a_year,
        "exposure_percent": 100 * float(np.mean(_in_the_market(record))),
        "turnover_lots": round(lots, 8),
        "turnover_lots_a_year": lots / years,
        "commission": _money(deals["commission"].to_numpy().sum()),
        "swap": _money(deals["swap"].to_numpy().sum()),
    }


def deal_figures(deals: pd.DataFrame, deposit: float, *, weekends: bool = False) -> Figures:
    """All that the tester's report takes from its deals. A trade is an exit deal.

    Gross figures are summed deal by deal, so an entry's commission is a loss even if its trade wins.
    """
    money = sum(deals[name].to_numpy(np.float64) for name in ("profit", "swap", "commission"))
    money, exits = np.round(money, 2), (deals["direction"] == "out").to_numpy()
    results, was_long = money[exits], (deals["type"] == "sell").to_numpy()[exits]
    won = results >= 0
    balance = deposit + np.r_[0.0, money.cumsum()]
    gross_profit, gross_loss = money[money > 0].sum(), money[money < 0].sum()
    return {
        "trades": len(results),
        "deals": len(deals),
        "net_profit": _money(money.sum()),
        "gross_profit": _money(gross_profit),
        "gross_loss": _money(gross_loss),
        "profit_factor": _ratio(gross_profit, -gross_loss),
        "expected_payoff": _ratio(money.sum(), len(results)),
        **drawdowns(balance, "balance"),
        "long_trades": int(was_long.sum()),
        "long_trades_won_percent": _ratio(100 * won[was_long].sum(), was_long.sum()),
        "short_trades": int((~was_long).sum()),
        "short_trades_won_percent": _ratio(100 * won[~was_long].sum(), (~was_long).sum()),
        **_outcomes(results, won, "profit", "wins"),
        **_outcomes(results, ~won, "loss", "losses"),
        "z_score": _z_score(won),
        **_growth(np.r_[deposit, balance[1:][exits]]),
        **_holding_times(deals, exits, weekends),
    }


def drawdowns(curve: Array, name: str) -> Figures:
    """`curve` starts at the deposit. The largest fall in money and in percent can be different episodes."""
    peaks = np.maximum.accumulate(curve)
    money, percent = peaks - curve, 100 * (1 - curve / peaks)
    return {
        f"{name}_drawdown_absolute": _money(curve[0] - curve.min()),
        f"{name}_drawdown_maximal": _money(money.max()),
        f"{name}_drawdown_maximal_percent": float(percent[money.argmax()]),
        f"{name}_drawdown_relative": _money(money[percent.argmax()]),
        f"{name}_drawdown_relative_percent": float(percent.max()),
    }


def _outcomes(results: Array, chosen: NDArray[np.bool_], kind: str, streak: str) -> Figures:
    """Of the winning trades, or of the losing ones: their sizes and their streaks."""
    mine = results[chosen]
    streaks = (np.diff(chosen, prepend=False) & chosen).cumsum()[chosen] - 1
    lengths, sums = np.bincount(streaks, minlength=1), np.bincount(streaks, mine, minlength=1).round(2)
    longest, largest = np.lexsort([np.abs(sums), lengths])[-1], np.lexsort([lengths, np.abs(sums)])[-1]
    return {
        f"{kind}_trades": len(mine),
        f"{kind}_trades_percent": _ratio(100 * len(mine), len(results)),
        f"largest_{kind}_trade": _money(max(mine.tolist(), key=abs, default=0)),
        f"average_{kind}_trade": _ratio(mine.sum(), len(mine)),
        f"maximum_consecutive_{streak}": int(lengths[longest]),
        f"maximum_consecutive_{streak}_money": _money(sums[longest]),
        f"maximal_consecutive_{kind}": _money(sums[largest]),
        f"maximal_consecutive_{kind}_count": int(lengths[largest]),
        f"average_consecutive_{streak}": math.floor(lengths.mean() + 0.5),
    }


def _z_score(won: NDArray[np.bool_]) -> float | None:
    """The runs test: above 0, wins and losses alternate more than chance would have them."""
    count, runs = len(won), 1 + int(np.diff(won).sum())
    pairs = 2 * int(won.sum()) * int((~won).sum())
    if pairs <= count:
        return None
    return (count * (runs - 0.5) - pairs) / math.sqrt(pairs * (pairs - count) / (count - 1))


def _growth(balance: Array) -> Figures:
    """From the balance after each trade: the mean growth per trade, and how straight the curve is."""
    trades, figures = len(balance) - 1, dict.fromkeys(("ahpr", "ghpr", "lr_correlation", "lr_standard_error"))
    if trades and balance.min() > 0:
        figures["ahpr"] = float(np.mean(balance[1:] / balance[:-1]))
        figures["ghpr"] = float((balance[-1] / balance[0]) ** (1 / trades))
    if trades > 1 and np.ptp(balance):
        correlation = float(np.corrcoef(np.arange(len(balance)), balance)[0, 1])
        unexplained = len(balance) * balance.var() * max(1 - correlation**2, 0)
        figures |= {"lr_correlation": correlation, "lr_standard_error": math.sqrt(unexplained / (trades - 1))}
    return figures


def _holding_times(deals: pd.DataFrame, exits: NDArray[np.bool_], weekends: bool) -> Figures:
    """From a position's first deal to each of its exits. Weekends count only if the symbol trades then."""
    times = deals["time"].to_numpy("datetime64[s]").astype(np.int64)
    if not weekends:
        weeks, since_monday = np.divmod(times + 3 * DAY, WEEK)  # 1970 began on a Thursday
        times = weeks * 5 * DAY + since_monday.clip(max=5 * DAY)
    _, first, position = np.unique(deals["position"].to_numpy(), return_index=True, return_inverse=True)
    held = (times - times[first][position])[exits]
    measures: dict[str, Any] = {"minimal": np.min, "maximal": np.max, "average": np.mean}
    return {f"{name}_holding_seconds": int(of(held)) if len(held) else None for name, of in measures.items()}


def _in_the_market(record: Record) -> NDArray[np.bool_]:
    """The bars in which anything was held, if only until a stop."""
    held = np.asarray(record.bars["position"].to_numpy() != 0)
    stopped = record.deals["time"][
        record.deals["reason"].isin(["stop_loss", "take_profit", "stop_out", "end"])
    ]
    held[record.bars.index.searchsorted(stopped)] = True
    return held


def _money(amount: Any) -> float:
    return round(float(amount), 2) + 0.0


def _ratio(above: Any, below: Any) -> float | None:
    return float(above / below) if below else None
