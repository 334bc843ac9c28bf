"""What a backtest, a walk-forward or a search gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from barsmith.evaluation.baselines import Baselines
from barsmith.evaluation.figures import Figures, figures_of
from barsmith.evaluation.trading import Record
from barsmith.evaluation.verdict import Ruling, beaten, declined_bars, evidence_of
from barsmith.registry.model import Model

HEADLINES = {
    "edge": "Evidence of an edge",
    "unproven": "Unproven",
    "in_sample": "In sample: this proves nothing",
    "too_few_trades": "Too few trades to judge",
    "collapsed": "Stayed flat or on one side",
}
OFTEN = 0.2  # of the bars


@dataclass(frozen=True, repr=False)
class Result:
    model: Model
    """For a walk-forward or a search, the final model, which carries the verdict."""
    baselines: Baselines
    ruling: Ruling
    trials: int
    """The strategies scored on these bars so far, this one included."""
    lowered_costs: tuple[str, ...] = ()
    """Those under the symbol's or the training's."""
    objection: str | None = None
    """Why a version with the verdict `edge` still cannot be promoted."""
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """`folds` of a walk-forward, `search` of a search."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Backtest of {self.title}: {self.verdict}. {self.reason}>"

    @property
    def title(self) -> str:
        return str(self.model.version or f"an exported {self.model.card.algorithm} model")

    @property
    def record(self) -> Record:
        return self.baselines.record

    @property
    def deals(self) -> pd.DataFrame:
        return self.record.deals

    @property
    def bars(self) -> pd.DataFrame:
        return self.record.bars

    @property
    def verdict(self) -> str:
        return self.ruling.verdict

    @property
    def reason(self) -> str:
        return self.ruling.reason

    @property
    def headline(self) -> str:
        """The verdict in plain words."""
        if self.verdict == "collapsed" and not self.bars["wanted_lots"].any():
            return "Found nothing to trade"
        if self.verdict == "unproven" and self.figures["net_profit"] < 0:
            return "Lost money"
        return HEADLINES[self.verdict]

    @cached_property
    def figures(self) -> Figures:
        return figures_of(self.record) | {
            "trials": self.trials,
            "deflated_sharpe": evidence_of(self.baselines).confidence(self.trials),
            "random_traders_beaten_percent": 100 * beaten(self.baselines),
            "random_traders_turnover_ratio": self.baselines.random.turnover,
        }

    @cached_property
    def comparison(self) -> dict[str, dict[str, float]]:
        """The net profit and Sharpe ratio at three levels of cost, and those of the baselines."""
        baselines, market = self.baselines, self.record.market
        profits = baselines.random.equity[:, -1] - market.terms.deposit
        sharpes = baselines.random.sharpes * np.sqrt(market.bars_a_year)
        return {
            "costs_1x": baselines.outcome(self.record.equity),
            "costs_0x": baselines.outcome(baselines.at_costs(0)),
            "costs_2x": baselines.outcome(baselines.at_costs(2)),
            "flat": {"net_profit": 0.0, "sharpe": 0.0},
            "buy_and_hold": baselines.outcome(baselines.buy_and_hold),
            **{
                name: {
                    "net_profit": round(float(np.quantile(profits, level)), 2),
                    "sharpe": float(np.quantile(sharpes, level)),
                }
                for name, level in (("random_median", 0.5), ("random_95th_percentile", 0.95))
            },
        }

    @property
    def notes(self) -> list[str]:
        """What the user must know besides the verdict."""
        market, notes = self.record.market, list(self.remarks)
        if self.objection:
            notes.append(f"It cannot be promoted, because {self.objection}.")
        if self.lowered_costs:
            notes.append(
                f"This result assumes a lower {' and '.join(self.lowered_costs)} than the symbol or the "
                "training has. Promotion counts these bars at the higher costs."
            )
        if self.record.equity.min() <= 0:
            notes.append(f"The account was ruined on {self.bars.index[self.bars['equity'] <= 0][0]}.")
        if (declined := declined_bars(self.record)) > OFTEN * len(market) and not self.deals.empty:
            notes.append(
                f"On {declined:,} bars it stayed flat because the smallest lot "
                f"({market.symbol.min_lot:g}) risked more than it wanted to."
            )
        return notes

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        version, market = self.model.version, self.record.market
        return {
            "verdict": self.verdict,
            "reason": self.reason,
            "notes": self.notes,
            **(version.summary() if version else {}),
            "symbol": market.symbol.name,
            "currency": market.terms.currency,
            "first_time": self.bars.index[0].isoformat(),
            "last_time": self.bars.index[-1].isoformat(),
            **self.figures,
            "comparison": self.comparison,
            **{name: table.to_dict("records") for name, table in self.tables.items()},
            **self.extras,
        }
