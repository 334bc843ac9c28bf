import html
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from barsmith.evaluation.figures import deal_figures

TESTER_NAMES = {
    "Total Net Profit": "net_profit",
    "Gross Profit": "gross_profit",
    "Gross Loss": "gross_loss",
    "Profit Factor": "profit_factor",
    "Expected Payoff": "expected_payoff",
    "Balance Drawdown Absolute": "balance_drawdown_absolute",
    "Balance Drawdown Maximal": "balance_drawdown_maximal balance_drawdown_maximal_percent",
    "Balance Drawdown Relative": "balance_drawdown_relative_percent balance_drawdown_relative",
    "Z-Score": "z_score",
    "AHPR": "ahpr",
    "GHPR": "ghpr",
    "LR Correlation": "lr_correlation",
    "LR Standard Error": "lr_standard_error",
    "Total Trades": "trades",
    "Total Deals": "deals",
    "Short Trades (won %)": "short_trades short_trades_won_percent",
    "Long Trades (won %)": "long_trades long_trades_won_percent",
    "Profit Trades (% of total)": "profit_trades profit_trades_percent",
    "Loss Trades (% of total)": "loss_trades loss_trades_percent",
    "Largest profit trade": "largest_profit_trade",
    "Largest loss trade": "largest_loss_trade",
    "Average profit trade": "average_profit_trade",
    "Average loss trade": "average_loss_trade",
    "Maximum consecutive wins ($)": "maximum_consecutive_wins maximum_consecutive_wins_money",
    "Maximum consecutive losses ($)": "maximum_consecutive_losses maximum_consecutive_losses_money",
    "Maximal consecutive profit (count)": "maximal_consecutive_profit maximal_consecutive_profit_count",
    "Maximal consecutive loss (count)": "maximal_consecutive_loss maximal_consecutive_loss_count",
    "Average consecutive wins": "average_consecutive_wins",
    "Average consecutive losses": "average_consecutive_losses",
}


def read_tester(folder, name):
    cells = re.findall(r"<td.*?</td>", (folder / f"{name}.html").read_text("utf-16"), re.S)
    cells = [html.unescape(re.sub("<.*?>", "", cell)).strip() for cell in cells]
    table = pd.read_csv(folder / f"{name}_deals.csv").rename(columns=str.lower)
    deals = table[1:].assign(time=pd.to_datetime(table["time"]))
    entries = deals["direction"] == "in"
    deals["position"] = np.where(entries, entries.cumsum(), (~entries).cumsum())  # first in, first out
    return {label.rstrip(":"): value for label, value in pairwise(cells)}, deals, table["balance"][0]


@pytest.mark.parametrize("name", ["tester_EURUSD_H1", "tester_USDJPY_H1", "tester_XAUUSD_H4"])
def test_figures_equal_the_strategy_testers_to_the_last_digit(shared, name):
    printed, deals, deposit = read_tester(shared / "data" / "metatrader", name)
    figures, theirs, ours = deal_figures(deals, deposit), {}, {}
    for label, keys in TESTER_NAMES.items():
        numbers = re.findall(r"-?[\d.]+", printed[label].replace(" ", ""))
        for key, number in zip(keys.split(), numbers, strict=False):
            theirs[key], ours[key] = number, f"{figures[key] or 0:.{len(number.partition('.')[2])}f}"
    for kind in ("Minimal", "Maximal", "Average"):
        key = f"{kind.lower()}_holding_seconds"
        theirs[key] = pd.Timedelta(printed[f"{kind} position holding time"]).total_seconds()
        ours[key] = figures[key]
    assert len(theirs) == 42
    assert ours == theirs
