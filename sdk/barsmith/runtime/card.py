"""The card: what a client must know to run a file. It is stored inside the ONNX file."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Self

from barsmith.account.settings import SizingConfig
from barsmith.core.config import Config
from barsmith.core.errors import InputError
from barsmith.market.symbols import Symbol
from barsmith.market.timeframes import timeframe_name, timeframe_seconds
from barsmith.signature import BAR_COLUMNS, SIGNATURE_VERSION, WANTED_LOTS

if TYPE_CHECKING:  # commands that only read a card start without numpy
    from barsmith.market.bars import Bars
    from barsmith.market.market import Market

CARD_KEY = "barsmith"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)  # on Windows, `fromtimestamp` refuses anything earlier
EARLIEST = datetime(1000, 1, 1, tzinfo=UTC)


class Period(Config):
    """From the open of one bar to the close of another."""

    start: datetime
    end: datetime

    @classmethod
    def of(cls, utc: tuple[int, int]) -> Self:
        start, end = (EPOCH + timedelta(seconds=int(time)) for time in utc)
        return cls(start=start, end=end)

    @classmethod
    def up_to(cls, utc: int) -> Self:
        return cls.of((int(EARLIEST.timestamp()), utc))

    @property
    def has_start(self) -> bool:
        return self.start not in (EARLIEST, EPOCH)  # release 0.1.0 wrote EPOCH for "all up to"

    def overlaps(self, other: "Period") -> bool:
        return self.start < other.end and other.start < self.end


class Card(Config):
    """What a client needs to run the file."""

    format: int = SIGNATURE_VERSION
    algorithm: str
    symbol: Symbol
    timeframe: str
    clock: str
    window: int
    """Closed bars in each call."""
    columns: tuple[str, ...] = BAR_COLUMNS
    extras: tuple[str, ...] = (WANTED_LOTS,)
    sizing: SizingConfig
    seen: tuple[Period, ...] | None
    """The bars that training or validation used; None if that is unknown."""

    def has_seen(self, period: Period) -> bool:
        return any(period.overlaps(seen) for seen in self.seen or ())

    def open_market(self, bars: Any, **options: Any) -> "Market":
        """`open_market`, which also checks that the bars have this model's symbol and timeframe."""
        from barsmith.readers.markets import open_market  # a server starts without pandas

        market = open_market(bars, expected=self.symbol, **options)
        self.check_timeframe(market.bars)
        return market

    def check_timeframe(self, bars: "Bars") -> None:
        if (theirs := timeframe_name(bars.timeframe)) != self.timeframe:
            finer = bars.timeframe < timeframe_seconds(self.timeframe)
            advice = f"; pass --timeframe {self.timeframe}" if finer else ""
            raise InputError(
                f"This model trades {self.timeframe} bars, but {bars.source} holds {theirs} bars{advice}."
            )
