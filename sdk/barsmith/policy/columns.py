"""The columns of an action, of the account features and of a scale. `signature.py` has those of the file."""

from barsmith.signature import SIDES

BUY, SELL = range(len(SIDES))

SIDE_ACTION = ("size", "take", "stop")
ACTION_COLUMNS = tuple(f"{side}_{name}" for side in SIDES for name in SIDE_ACTION)
ACTION_SIZE = len(ACTION_COLUMNS)
# Places within one side of an action or of the orders.
SIZE, TAKE, STOP = range(len(SIDE_ACTION))
LEVELS = slice(TAKE, None)
# Places in a whole action. A slice takes the buy side's column and then the sell side's.
SIZES, STOPS = (slice(place, None, len(SIDE_ACTION)) for place in (SIZE, STOP))
BUY_SIZE, SELL_SIZE = range(ACTION_SIZE)[SIZES]
BY_SIDE = (-1, len(SIDES), len(SIDE_ACTION))
"""Reshapes actions or orders to [rows, side, size and levels]."""
STOP_LEVEL = STOP - TAKE  # its place within `LEVELS`

SIDE_FEATURES = ("exposure", "profit", "aged_profit", "take_distance", "stop_distance")
ACCOUNT_FEATURES = tuple(f"{side}_{name}" for side in SIDES for name in SIDE_FEATURES)
ACCOUNT_SIZE = len(ACCOUNT_FEATURES)
EXPOSURES, PROFITS = (slice(place, None, len(SIDE_FEATURES)) for place in range(2))
BUY_EXPOSURE, SELL_EXPOSURE = range(ACCOUNT_SIZE)[EXPOSURES]

SCALE_COLUMNS = ("last_close", "atr")
LAST_CLOSE, ATR = range(len(SCALE_COLUMNS))


def only(column: int) -> slice:
    """Selects one column and keeps its dimension: `values[:, only(ATR)]` has the shape [rows, 1]."""
    return slice(column, column + 1)
