"""What a backtest and a live strategy must both say about the guards."""

from barsmith.market.timeframes import DAY


def idle_daily_loss(timeframe: int) -> str | None:
    if timeframe < DAY:
        return None
    return (
        "The daily loss limit never acts on bars of a day or longer, since it is checked as a bar opens "
        "and each opens a new day. Only the stop-losses limit a day's loss."
    )
