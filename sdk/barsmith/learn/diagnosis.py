"""What to tell the user when training has found nothing to trade."""

from barsmith.learn.training_data import TrainingData

SIGNAL = 2.0  # a t-statistic; the forecast was chosen on the same bars, so less often comes from noise
FOUND_AT = (
    3.5  # an edge is found about half of the time when its Sharpe ratio times the root of the years is this
)


def why_flat(signal: float, data: TrainingData) -> str:
    """`signal` is the t-statistic of a forecast on the held-out bars, before costs."""
    years = sum(map(len, data.folds.blocks)) / data.market.bars_a_year
    limit = (
        f"With {years:.2g} years of held-out bars, an edge with a Sharpe ratio under about "
        f"{FOUND_AT / years**0.5:.1f} before costs is usually missed."
    )
    if signal >= SIGNAL:
        return (
            f"There is a signal before costs (t = {signal:.1f}), but no policy made enough of it after costs. "
            f"{limit} Try a longer timeframe, or a symbol or broker with lower costs, and check that the costs "
            "above are your broker's."
        )
    return (
        f"There is no clear signal, even before costs (t = {signal:.1f}). {limit} Try more years of bars (four "
        "times as many halve that limit), another symbol or timeframe, or a feature of your own. More steps or "
        "another seed will not help."
    )
