"""A result in words and tables, the same for the terminal and the report."""

from typing import Any

from barsmith.evaluation.figures import Figures
from barsmith.evaluation.result import Result

Table = list[list[str]]
RULE = "It decides on closed bars and fills at the next open; a bar that touches both levels is a loss."
COMPARED = {
    "costs_1x": "Strategy",
    "costs_0x": "Same orders, no costs",
    "costs_2x": "Same orders, double costs",
    "flat": "Staying flat",
    "buy_and_hold": "Buy and hold, no leverage",
    "random_median": "Random traders, median",
    "random_95th_percentile": "Random traders, 95th percentile",
}
MAIN = {
    "Total net profit": "{net_profit}",
    "Total trades": "{trades} ({long_trades} long, {short_trades} short)",
    "Profit factor": "{profit_factor}",
    "Expected payoff": "{expected_payoff}",
    "Equity drawdown maximal": "{equity_drawdown_maximal} ({equity_drawdown_maximal_percent}%)",
    "Equity drawdown relative": "{equity_drawdown_relative_percent}% ({equity_drawdown_relative})",
    "Sharpe ratio, annual": "{sharpe} (90% interval {sharpe_low} to {sharpe_high})",
    "Trials on these bars": "{trials}",
    "Exposure": "{exposure_percent}% of the time",
    "Turnover": "{turnover_lots} lots ({turnover_lots_a_year} a year)",
}
OTHERS = {
    "Gross profit": "{gross_profit}",
    "Gross loss": "{gross_loss}",
    "Commission": "{commission}",
    "Swap": "{swap}",
    "Recovery factor": "{recovery_factor}",
    "Equity drawdown absolute": "{equity_drawdown_absolute}",
    "Balance drawdown absolute": "{balance_drawdown_absolute}",
    "Balance drawdown maximal": "{balance_drawdown_maximal} ({balance_drawdown_maximal_percent}%)",
    "Balance drawdown relative": "{balance_drawdown_relative_percent}% ({balance_drawdown_relative})",
    "Total deals": "{deals}",
    "Long trades (won %)": "{long_trades} ({long_trades_won_percent}%)",
    "Short trades (won %)": "{short_trades} ({short_trades_won_percent}%)",
    "Profit trades (% of total)": "{profit_trades} ({profit_trades_percent}%)",
    "Loss trades (% of total)": "{loss_trades} ({loss_trades_percent}%)",
    "Largest profit trade": "{largest_profit_trade}",
    "Largest loss trade": "{largest_loss_trade}",
    "Average profit trade": "{average_profit_trade}",
    "Average loss trade": "{average_loss_trade}",
    "Maximum consecutive wins": "{maximum_consecutive_wins} ({maximum_consecutive_wins_money})",
    "Maximum consecutive losses": "{maximum_consecutive_losses} ({maximum_consecutive_losses_money})",
    "Maximal consecutive profit": "{maximal_consecutive_profit} ({maximal_consecutive_profit_count})",
    "Maximal consecutive loss": "{maximal_consecutive_loss} ({maximal_consecutive_loss_count})",
    "Average consecutive wins": "{average_consecutive_wins}",
    "Average consecutive losses": "{average_consecutive_losses}",
    "Z-score": "{z_score}",
    "AHPR": "{ahpr}",
    "GHPR": "{ghpr}",
    "LR correlation": "{lr_correlation}",
    "LR standard error": "{lr_standard_error}",
    "Minimal position holding time": "{minimal_holding_seconds}",
    "Maximal position holding time": "{maximal_holding_seconds}",
    "Average position holding time": "{average_holding_seconds}",
}


def figure_rows(figures: Figures, patterns: dict[str, str]) -> Table:
    shown = {key: _shown(value, key) for key, value in figures.items()}
    return [[label, pattern.format_map(shown)] for label, pattern in patterns.items()]


def comparison_rows(result: Result) -> Table:
    rows = [[COMPARED[key], *map(_shown, outcome.values())] for key, outcome in result.comparison.items()]
    return [["", f"Net profit, {result.record.market.terms.currency}", "Sharpe ratio"], *rows]


def study_tables(result: Result) -> dict[str, Table]:
    return {
        name: [
            [str(column).replace("_", " ").capitalize() for column in table],
            *([_shown(value) for value in row.values()] for row in table.to_dict("records")),
        ]
        for name, table in result.tables.items()
    }


def conditions(result: Result) -> list[str]:
    """What was traded, by what rule and at what cost."""
    market, compared = result.record.market, result.comparison
    paid = compared["costs_0x"]["net_profit"] - compared["costs_1x"]["net_profit"]
    money = market.terms.currency
    return [
        *market.describe(),
        f"Costs took {paid:,.2f} {money} in all; the deposit was {market.terms.deposit:,.2f} {money}.",
        RULE,
        f"Annual figures take {market.bars_a_year:,.0f} bars a year. Drawdowns are measured at bar closes.",
    ]


def _shown(value: Any, key: str = "") -> str:
    if value is None or value != value:
        return "n/a"
    if key.endswith("_seconds"):
        return f"{value // 3600}:{value // 60 % 60:02}:{value % 60:02}"
    if isinstance(value, float):
        return f"{value:.4f}" if key.endswith("hpr") else f"{value:z,.2f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
