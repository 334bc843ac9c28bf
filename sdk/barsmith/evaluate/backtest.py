"""A backtest: the exported file, the simulator, and the figures that follow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from barsmith.artifact.manifest import Period
from barsmith.artifact.model import load
from barsmith.evaluate.trading import Record, decisions_of, trade


@dataclass(frozen=True)
class Backtest:
    record: Record
    figures: dict[str, Any]
    verdict: str

    @property
    def deals(self) -> pd.DataFrame:
        return self.record.deals

    @property
    def bars(self) -> pd.DataFrame:
        return self.record.bars


def backtest(model: Any, bars: Any, **options: Any) -> Backtest:
    """Trade `bars` with a model. `options` are `Terms` and the options of `read_bars`."""
    model = load(model)
    market = model.open_market(bars, **options).warmed_up(model.card.window)
    record = trade(market, decisions_of(model, market))
    equity = np.r_[market.terms.deposit, record.bars["equity"]]
    returns = np.diff(equity) / equity[:-1]
    money = record.deals[["profit", "swap", "commission"]].sum(axis=1)
    losses, peaks = -money[money < 0].sum(), np.maximum.accumulate(equity)
    figures = {
        "trades": int((record.deals["direction"] == "out").sum()),
        "net_profit": round(float(money.sum()), 2),
        "profit_factor": float(money[money > 0].sum() / losses) if losses else None,
        "sharpe": float(returns.mean() / returns.std() * np.sqrt(market.bars_a_year))
        if returns.any()
        else 0.0,
        "max_drawdown_money": round(float((peaks - equity).max()), 2),
        "max_drawdown_percent": float(100 * (1 - equity / peaks).max()),
    }
    return Backtest(
        record, figures, "in_sample" if model.card.has_seen(Period.of(market.period)) else "unproven"
    )
