"""How a range is cut into bars to train on and the bars that follow them."""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Self

from pydantic import Field

from barsmith.core.config import Config
from barsmith.core.errors import InputError

if TYPE_CHECKING:  # a command's help starts without numpy
    from barsmith.market.market import Market

FEWEST_TEST_BARS = 20


class Fold(NamedTuple):
    """Bar numbers. Each range excludes its end, and the purge lies between `train_stop` and `test_first`."""

    train_first: int
    train_stop: int
    test_first: int
    test_stop: int


class FoldPlan(Config):
    folds: int = Field(default=4, ge=1, le=500)
    """Test periods of equal length, one after another."""
    train_bars: int | None = Field(default=None, ge=1)
    """Bars that each model trains on. Default: half of the range."""
    anchored: bool = False
    """Train from the start of the range every time, instead of on a rolling window."""
    purge: int = Field(default=24, ge=0)
    """Bars left out between a model's training and its test."""

    def sized_for(self, market: "Market") -> Self:
        return self.model_copy(update={"train_bars": self.train_bars or len(market) // 2})

    def cut(self, market: "Market") -> list[Fold]:
        assert self.train_bars
        first = market.first + self.train_bars + self.purge
        tested = len(market.bars) - first
        if tested < self.folds * FEWEST_TEST_BARS:
            raise InputError(
                f"Too few bars: {self.train_bars:,} to train on, {self.purge:,} to purge and {self.folds} "
                f"tests of at least {FEWEST_TEST_BARS} need more than the {len(market):,} in the range."
            )
        edges = [first + tested * fold // self.folds for fold in range(self.folds + 1)]
        return [self.fold(market, *test) for test in pairwise(edges)]

    def final(self, market: "Market") -> Fold:
        """The fold of the final model, which has no test bars."""
        return self.fold(market, len(market.bars), len(market.bars))

    def fold(self, market: "Market", test_first: int, test_stop: int) -> Fold:
        assert self.train_bars
        stop = test_first - self.purge
        return Fold(market.first if self.anchored else stop - self.train_bars, stop, test_first, test_stop)
