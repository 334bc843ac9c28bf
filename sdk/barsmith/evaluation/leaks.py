"""Results that no real market offers, and the test for a model that has memorised the prices by date."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from barsmith.evaluation.statistics import sharpe_interval
from barsmith.evaluation.trading import Record
from barsmith.market.timeframes import DAY
from barsmith.registry.deflated_sharpe import sharpe
from barsmith.registry.model import Model
from barsmith.signature import flat_account

HIGHEST_REAL_SHARPE = 3  # a year, after costs, on one symbol
SAME_CALENDAR = (28 * 365 + 7) * DAY  # 28 years on, every date falls on the same day of the week
CHECKED_BARS = 512


def suspicion(record: Record) -> str | None:
    """The sentence that comes first if even the low end of the Sharpe ratio's interval is unreal."""
    annual = math.sqrt(record.market.bars_a_year)
    ratio = float(sharpe(record.returns)) * annual
    if ratio <= HIGHEST_REAL_SHARPE or sharpe_interval(record.returns)[0] * annual <= HIGHEST_REAL_SHARPE:
        return None
    return (
        f"A leak of later prices is the likely cause, unless these bars are simulated: no real market "
        f"offers a Sharpe ratio of {ratio:.1f}."
    )


def knows_dates(model: Model, record: Record) -> bool:
    """Whether an unreal result is by a model that decides otherwise on the same prices in other years."""
    market = record.market
    if sharpe(record.returns) * math.sqrt(market.bars_a_year) <= HIGHEST_REAL_SHARPE:
        return False
    before = np.random.default_rng(0).choice(market.range, min(CHECKED_BARS, len(market)), replace=False)
    accounts = np.tile(flat_account(market.terms.deposit), (len(before), 1))
    limits = np.tile(market.limits(), (len(before), 1))
    times = market.bars.clock.convert(market.bars.times, model.clock)

    def wanted_lots(later: int) -> NDArray[np.float64]:
        states = model.encode(replace(market.bars, times=times + later, clock=model.clock), before)
        return model.act(states, np.arange(len(before)), accounts, limits).extras[:, 0]

    now = wanted_lots(0)
    try:
        then = wanted_lots(SAME_CALENDAR)
    except Exception:  # a table has no row for these dates; onnxruntime's errors share no narrower base
        return True
    return bool(np.ptp(now) and not (np.ptp(then) and np.corrcoef(now, then)[0, 1] > 0.5))
