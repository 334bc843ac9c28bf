"""Every strategy that has been scored on unseen bars, so that a verdict can take the others into account.

    trials/START_END_HASH.json

A trial is a file of its own that never changes, so any number of processes can add to them at once.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from barsmith.core.storage import home, read_file, sha256, write_atomically
from barsmith.core.stored import Stored
from barsmith.market.market import Market
from barsmith.market.symbols import same_symbol
from barsmith.market.timeframes import WEEK
from barsmith.signature import OPEN

SAME_PRICES = 0.01  # two brokers' feeds are far closer than this


class Trial(Stored):
    strategy: str
    """Trials that share this count as one."""
    symbol: str
    timeframe: int
    start: int
    end: int
    """UTC seconds."""
    prices: dict[int, float]
    """One a week, by the week's number. They show whether two markets of one name are the same."""

    @classmethod
    def of(cls, strategy: str, market: Market) -> Self:
        start, end = market.period
        weeks = np.arange(start // WEEK + 1, int(market.bars.utc[-1]) // WEEK + 1)
        opens = market.bars.values[market.bars.utc.searchsorted(weeks * WEEK), OPEN]
        return cls(
            strategy=strategy,
            symbol=market.symbol.name,
            timeframe=market.bars.timeframe,
            start=start,
            end=end,
            prices=dict(zip(weeks.tolist(), opens.tolist(), strict=True)),
        )

    def record(self) -> None:
        content = self.model_dump_json().encode()
        path = _folder() / f"{self.start}_{self.end}_{sha256(content)[:16]}.json"
        if not path.exists():
            write_atomically(path, content)

    def count(self, spans: NDArray[np.int64] | None = None, names: Mapping[str, str] = {}) -> int:
        """This trial and the others on its bars, each by the share of these bars that it was scored on.

        `spans` are the starts and ends of its bars, if they have gaps. `names` renames strategies.
        """
        spans = np.array([[self.start, self.end]]) if spans is None else spans
        shares = {names.get(self.strategy, self.strategy): 1.0}
        for other in self.overlapping():
            name = names.get(other.strategy, other.strategy)
            share = np.diff(spans.clip(other.start, other.end)).sum() / np.diff(spans).sum()
            shares[name] = max(share, shares.get(name, 0))
        return int(sum(shares.values()) + 0.5)

    def extends(self, other: "Trial") -> bool:
        """Whether it covers the other's time, and more."""
        return (
            self.start <= other.start
            and other.end <= self.end
            and (self.start, self.end) != (other.start, other.end)
        )

    def overlapping(self) -> Iterator["Trial"]:
        """The trials on record that were scored on any of these bars."""
        for path in _folder().glob("[-0-9]*_[-0-9]*_*[0-9a-f].json"):
            start, end = map(int, path.name.split("_")[:2])
            if start < self.end and self.start < end:
                other = Trial.read(read_file(path), f"The trial {path}")
                if self._same_market(other):
                    yield other

    def _same_market(self, other: "Trial") -> bool:
        """Where prices cannot be compared, the symbol decides."""
        if not same_symbol(self.symbol, other.symbol):
            return False
        weeks = self.prices.keys() & other.prices.keys() if self.timeframe == other.timeframe else set()
        ratios = np.array([self.prices[week] / other.prices[week] for week in weeks])
        if 2 * np.sum(np.abs(ratios - 1) < SAME_PRICES) >= len(weeks):
            return True
        # After a dividend or a split, a new file has all the earlier prices multiplied by one factor.
        return len(weeks) > 3 and bool(
            np.quantile(np.abs(ratios / np.median(ratios) - 1), 0.75) < SAME_PRICES / 10
        )


def _folder() -> Path:
    return home() / "trials"
