"""A model's answer, as callers see it."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from barsmith.core.arrays import Array
from barsmith.core.formatting import rough
from barsmith.runtime.halt import Halt
from barsmith.signature import ORDER_COLUMNS, TARGET_COLUMNS, Outputs

if TYPE_CHECKING:
    import pandas as pd


class Target(NamedTuple):
    """0 lots closes the side. Distances are in price units, 0 for no level."""

    lots: float
    take_profit_distance: float
    stop_loss_distance: float


class Decision:
    """Arrays have a row for each account; `buy`, `sell`, `notes` and `summary` are about the first."""

    __slots__ = ("reply",)

    def __init__(self, reply: Any) -> None:
        self.reply = reply

    def __repr__(self) -> str:
        return f"<Decision {self.summary()}>"

    @property
    def name(self) -> str:
        return str(self.reply.name)

    @property
    def version(self) -> int:
        return int(self.reply.version)

    @property
    def id(self) -> str:
        """For `barsmith journal replay`. Empty if no journal holds this decision."""
        return str(self.reply.id)

    @property
    def hold(self) -> bool:
        """The bar opens in the daily rollover: send no orders."""
        return bool(self.reply.hold)

    @property
    def halt(self) -> Halt:
        return Halt(self.reply.halt)

    @property
    def blocked(self) -> str:
        """Why no position may open or grow, such as frozen or stale bars; or ""."""
        return str(self.reply.blocked)

    @property
    def orders(self) -> Array:
        return _array(self.reply.orders).reshape(-1, len(ORDER_COLUMNS))

    @property
    def support(self) -> Array:
        return _array(self.reply.support)

    @property
    def declined_lots(self) -> Array:
        """The signed lots wanted, where an account stays flat because the smallest lot risks too much."""
        return _array(self.reply.declined_lots)

    @property
    def outputs(self) -> Outputs:
        """As the model gave them. `extras` has no columns unless they were asked for."""
        orders = self.orders
        extras = _array(self.reply.extras).reshape(len(orders), len(self.reply.extra_names))
        return Outputs(orders, self.support, extras)

    @property
    def extras(self) -> dict[str, Array]:
        return dict(zip(self.reply.extra_names, self.outputs.extras.T, strict=True))

    @property
    def buy(self) -> Target:
        return Target(*self.orders[0, : len(TARGET_COLUMNS)].tolist())

    @property
    def sell(self) -> Target:
        return Target(*self.orders[0, len(TARGET_COLUMNS) :].tolist())

    @property
    def notes(self) -> list[str]:
        """Why the orders are not to be sent, or why there are none."""
        if self.halt:
            action = (
                "close its positions" if self.halt == Halt.FLATTEN else "send no orders and keep the stops"
            )
            return [f"{self.name} is halted: {action}. `barsmith models resume {self.name}` lifts the halt."]
        notes = [f"Nothing opens: {self.blocked}."] if self.blocked else []
        if self.hold:
            notes.append("Hold: the next bar opens in the daily rollover, so send no orders on it.")
        if lots := self.declined_lots[0]:
            notes.append(
                f"Flat: the model wants to {'buy' if lots > 0 else 'sell'} {rough(abs(lots))} lots, "
                "and the smallest lot would risk more than that."
            )
        return notes

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.name or None,
            "version": self.version or None,
            "buy": self.buy._asdict(),
            "sell": self.sell._asdict(),
            "support": float(self.support[0]),
            "hold": self.hold,
            "halt": self.halt.name.lower(),
            "blocked": self.blocked or None,
            "extras": {name: float(values[0]) for name, values in self.extras.items()},
            "notes": self.notes,
            "id": self.id or None,
        }

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        frame = pd.DataFrame(self.orders, columns=list(ORDER_COLUMNS)).rename_axis("account")
        return frame.assign(support=self.support, declined_lots=self.declined_lots, **self.extras)


def _array(content: bytes) -> Array:
    return np.frombuffer(bytearray(content), "<f8")
