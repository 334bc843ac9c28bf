"""The settings of a live strategy. The guards and their defaults are the backtest's."""

import zlib
from typing import Any, Self

from pydantic import Field

from barsmith.core.config import Config
from barsmith.market.costs import Costs
from barsmith.market.symbols import Symbol
from barsmith.market.terms import Terms

GUARDS = ("max_lots", "max_spread", "daily_loss", "min_support")


class Strategy(Config):
    guards: Terms
    magic: int = Field(gt=0, lt=2**63)
    deadline: int = Field(default=600, gt=0, le=86_400)
    """Seconds after a bar's first tick in which positions may open; at most half a bar."""

    @classmethod
    def of(cls, name: str, **options: Any) -> Self:
        """`options` are `GUARDS`, `magic` and `deadline`. Each `name` has a magic number of its own."""
        given = {key: value for key, value in options.items() if value is not None}
        guards = Terms.parse({key: given.pop(key) for key in GUARDS if key in given})
        return cls.parse({"guards": guards, "magic": zlib.crc32(name.encode()) % (2**31 - 1) + 1} | given)

    def max_spread(self, symbol: Symbol) -> float:
        """In the points of the model's symbol, even if the broker quotes other digits."""
        return Costs(symbol, self.guards).max_spread

    def describe(self, symbol: Symbol) -> str:
        """The guards, in the words of the EA's log."""
        guards = self.guards
        lots = f"{guards.max_lots:g}" if guards.max_lots else "the broker's"
        return (
            f"Guards: max lots {lots}, max spread {self.max_spread(symbol):g}, "
            f"daily loss {guards.daily_loss:g}%, min support {guards.min_support:g}, "
            f"deadline {self.deadline} s."
        )
