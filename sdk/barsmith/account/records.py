"""The simulator's data as numpy records, which compiled code reads without Python objects."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from barsmith.account.orders import MAX_POSITIONS
from barsmith.market import rollover
from barsmith.market.clocks import BROKER
from barsmith.market.market import Market
from barsmith.market.timeframes import DAY
from barsmith.signature import PRICES

SIGNAL, STOP_LOSS, TAKE_PROFIT, STOP_OUT, DAILY_LOSS, END = range(6)
REASONS = ("signal", "stop_loss", "take_profit", "stop_out", "daily_loss", "end")


def _record(floats: str = "", integers: str = "", *others: Any) -> np.dtype[np.void]:
    fields = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype([*fields, *others], align=True)


BAR = _record("open high low close spread stop_spread rate", "time day hold faulty", ("swap", "f8", 2))
RULES = _record(
    "point contract_size min_lot max_lot lot_step stops_level commission slippage leverage stop_out "
    "max_spread daily_loss min_support",
    "hedging by_own_price",
)
ACCOUNT = _record(
    "balance day_floor",
    "bar day stopped opened deals",
    *[(name, "f8", 2) for name in ("held", "take", "stop")],
    ("count", "i8", 2),
    *[(name, "f8", (2, MAX_POSITIONS)) for name in ("lots", "price", "swap")],
    *[(name, "i8", (2, MAX_POSITIONS)) for name in ("time", "ticket")],
)
DEAL = _record("lots price commission swap profit balance", "bar side closing reason ticket")


def tape(market: Market) -> NDArray[np.void]:
    """Each bar with its costs in price units. `swap` is charged on reaching the bar's open."""
    bars, costs = market.bars, market.costs
    point = market.symbol.point * market.cost_scale
    rows = np.empty(len(bars), BAR)
    rows["open"], rows["high"], rows["low"], rows["close"] = bars.values[:, PRICES].T
    spread, stop_spread = costs.spreads(bars.spread, bars.times, bars.clock, bars.timeframe)
    rows["spread"], rows["stop_spread"] = spread * point, stop_spread * point
    nights = rollover.swap_nights(bars.times, bars.clock, market.symbol)
    swap = costs.nightly_swap(rows["open"])
    rows["swap"] = np.where(swap < 0, point, market.symbol.point) * swap * nights[:, None]
    rows["rate"] = market.conversion.rates
    rows["time"] = bars.times
    rows["day"] = bars.clock.convert(bars.times, BROKER) // DAY
    rows["hold"] = rollover.must_hold(bars.times, bars.clock, bars.timeframe)
    rows["faulty"] = False
    return rows


def rules(market: Market) -> NDArray[np.void]:
    symbol, terms, scale = market.symbol, market.terms, market.cost_scale
    point, _, min_lot, max_lot, lot_step, stops_level = market.limits()
    values = {
        "point": point,
        "contract_size": symbol.contract_size,
        "min_lot": min_lot,
        "max_lot": max_lot,
        "lot_step": lot_step,
        "stops_level": stops_level,
        "commission": market.costs.commission * scale,
        "slippage": terms.slippage * point * scale,
        "leverage": terms.leverage,
        "stop_out": terms.stop_out / 100,
        "max_spread": market.costs.max_spread * point * scale,
        "daily_loss": terms.daily_loss / 100,
        "min_support": terms.min_support,
        "hedging": terms.account == "hedging",
        "by_own_price": market.conversion.by_own_price,
    }
    return np.array([tuple(values[name] for name in RULES.names or ())], RULES)
