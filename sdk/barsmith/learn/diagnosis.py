"""What to tell the user when training has found nothing to trade."""

from barsmith.learn.training_data import TrainingData

SIGNAL = 2.0  # a t-statistic, which noise reaches in about one run of twenty
FOUND_AT = 3.0  # Sharpe ratio times the root of the years, at which about half of planted edges are found


def why_flat(signal: float, data: TrainingData) -> str:
    """`signal` is the t-statistic of a forecast on the held-out bars, before costs."""
    years = sum(map(len, data.folds.blocks)) / data.market.bars_a_year
    limit = (
        f"With {years:.2g} years of held-out bars, an edge with a Sharpe ratio under about "
        f"{FOUND_AT / years**0.5:.1f} before costs is usually missed."
    )
    if signal >= SIGNAL:
        return (
            f"There is a signal before costs (t = {signal:.1f}), but too little of it is left after costs. "
            f"{limit} Check that the costs are your broker's. Then try a longer timeframe, or a symbol or "
            "a broker with lower costs."
        )
    return (
        f"There is no clear signal, even before costs (t = {signal:.1f}). {limit} Try more years of bars "
        "(four times as many halve that limit), another symbol or timeframe, or a feature of your own. "
        "More steps or another seed will not help."
    )
