"""The inputs and outputs that every artifact has, in order. `OnnxRun` is positional, so order matters."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # commands that only read a manifest start without numpy
    import numpy as np
    from numpy.typing import NDArray

SIGNATURE_VERSION = 1
IR_VERSION, OPSETS = 8, {"": 17, "ai.onnx.ml": 3}
"""What the onnxruntime inside MetaTrader is known to load."""

BAR_COLUMNS = ("open", "high", "low", "close", "volume")
SIDES = ("buy", "sell")
POSITION_COLUMNS = ("lots", "profit", "aged_profit", "take_profit", "stop_loss")
ACCOUNT_COLUMNS = ("equity", *(f"{side}_{column}" for side in SIDES for column in POSITION_COLUMNS))
LIMIT_COLUMNS = ("point", "tick_value", "min_lot", "max_lot", "lot_step", "stops_level")
TARGET_COLUMNS = ("lots", "take_profit_distance", "stop_loss_distance")
ORDER_COLUMNS = tuple(f"{side}_{column}" for side in SIDES for column in TARGET_COLUMNS)

# Indices of those columns. A slice takes the buy side's column and then the sell side's.
OPEN, HIGH, LOW, CLOSE, VOLUME = range(len(BAR_COLUMNS))
PRICES = slice(OPEN, VOLUME)
EQUITY, POSITIONS = 0, slice(1, None)
HELD_LOTS, HELD_PROFITS, _, HELD_TAKE_PROFITS, HELD_STOP_LOSSES = (
    slice(1 + k, None, len(POSITION_COLUMNS)) for k in range(len(POSITION_COLUMNS))
)
POINT, TICK_VALUE, MIN_LOT, MAX_LOT, LOT_STEP, STOPS_LEVEL = range(len(LIMIT_COLUMNS))
TARGET_LOTS, TAKE_PROFITS, STOP_LOSSES = (slice(k, None, len(TARGET_COLUMNS)) for k in range(3))

MARKET_STATE = "market_state"
"""The tensor at which a file splits into its market half and its account half."""
WANTED_LOTS = "wanted_lots"
"""The first extra of every artifact: buy minus sell lots before rounding."""
AGEING_SECONDS = 36_000
"""A position's aged profit is `profit - abs(profit) * age / AGEING_SECONDS`."""


class Inputs(NamedTuple):
    bars: NDArray[np.float64]
    """[windows, bars, BAR_COLUMNS]: closed bid bars, oldest first. Volume is 0 where there is none."""
    times: NDArray[np.int64]
    """[windows, bars]: opening times in seconds since 1970, on the artifact's clock."""
    window: NDArray[np.int64]
    """[accounts]: which window each account uses."""
    accounts: NDArray[np.float64]
    """[accounts, ACCOUNT_COLUMNS]: money in the deposit currency; stops are prices, or 0 for none."""
    limits: NDArray[np.float64]
    """[accounts, LIMIT_COLUMNS]: `tick_value` is money per lot per point; `stops_level` is in points."""


class Outputs(NamedTuple):
    orders: NDArray[np.float64]
    """[accounts, ORDER_COLUMNS]: 0 lots closes a side; distances are in price units, 0 for no level."""
    support: NDArray[np.float64]
    """[accounts]: from 0 to 1, how familiar this state and action are; 1 where that is not modelled."""
    extras: NDArray[np.float64]
    """[accounts, extras]: named by the artifact's card."""


def flat_account(equity: float) -> NDArray[np.float64]:
    import numpy as np

    return np.array([equity] + [0.0] * (len(ACCOUNT_COLUMNS) - 1))
