"""The user's options for a market: the range, the costs, the account and the guards."""

from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from barsmith.core.config import Config
from barsmith.market.symbols import Currency, Symbol


class Terms(Config):
    symbol: str | Symbol | None = None
    """A built-in symbol or a TOML file. Default: from the file's name, or the model's."""
    start: datetime | None = None
    """The first bar to trade, on the file's clock. Earlier bars serve as warm-up."""
    end: datetime | None = None
    """The end of the range, exclusive."""
    spread: float | None = Field(default=None, ge=0)
    """Points in ordinary hours. Default: the file's, but no less than the symbol's floor."""
    commission: float | None = Field(default=None, ge=0)
    """Money per lot, in and out together. Default: the symbol's."""
    swap: float | None = None
    """Points charged per night on either side. Default: the symbol's, or 2.5% a year."""
    slippage: float = Field(default=0, ge=0)
    """Points lost on each market order and stop-loss."""
    deposit: float = Field(default=10_000, gt=0, le=1e12)
    """The opening balance."""
    currency: Currency = Field(default="USD", pattern=r"^[A-Z]{3,5}$")
    """The deposit's currency."""
    leverage: float = Field(default=100, ge=1)
    """The account's leverage."""
    account: Literal["hedging", "netting"] = "hedging"
    """How the account keeps positions."""
    stop_out: float = Field(default=50, ge=0, le=100)
    """The margin level, in percent, at which the broker closes positions."""
    conversion_bars: Path | None = None
    """Bars of the pair that converts profit to the deposit currency."""
    conversion_rate: float | None = Field(default=None, gt=0)
    """A constant value of the profit currency in the deposit currency."""
    max_spread: float | None = Field(default=None, ge=0)
    """Open nothing above this many points. Default: the rollover's spread."""
    max_lots: float | None = Field(default=None, gt=0)
    """The largest position on one side. Default: the symbol's."""
    daily_loss: float = Field(default=5, gt=0, le=100)
    """Percent of equity lost in a day, floating loss included, that ends trading for that day."""
    min_support: float = Field(default=0, ge=0, le=1)
    """Open nothing under this support score."""

    @field_validator("start", "end", mode="before")
    @classmethod
    def _metatrader_dates(cls, value: Any) -> Any:
        if isinstance(value, str):
            day, _, time = value.strip().replace("T", " ").partition(" ")
            try:
                return datetime.fromisoformat(f"{day.replace('.', '-').replace('/', '-')} {time}".strip())
            except ValueError:
                raise ValueError("write a date year first, as 2023-08-01 or 2023-08-01 14:00") from None
        if not isinstance(value, date | None):
            raise ValueError("give a date, such as '2023-08-01'")
        return value

    @field_validator("symbol", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value
