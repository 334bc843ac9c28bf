"""Settings of the SDK's features, encoders and sizing. Nothing here imports torch."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from barsmith.config import Config

WARM_UP = 236
"""Bars that a window holds before the history, so that recursive indicators forget their start."""


def _listed(value: Any) -> Any:
    """On a command line, a list is typed as `64,64`."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value] if isinstance(value, int | float) else value


Listed = BeforeValidator(_listed)
Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=8192)], ...], Listed]
Names = Annotated[tuple[str, ...], Listed]


class SizingConfig(Config):
    mode: Literal["risk", "absolute"] = "risk"
    """risk: size is a share of equity, distances are in ATRs. absolute: the articles' lots and points."""
    risk: float = Field(default=0.01, gt=0, le=0.25)
    """The share of equity that a full position loses at its stop."""
    min_stop: float = Field(default=2, gt=0)
    """The nearest stop-loss, in ATRs."""
    max_stop: float = Field(default=6, gt=0)
    """The farthest stop-loss, in ATRs."""
    min_take: float = Field(default=3, gt=0)
    """The nearest take-profit, in ATRs."""
    max_take: float = Field(default=12, gt=0)
    """The farthest take-profit, in ATRs."""
    atr_period: int = Field(default=48, ge=1, le=200)
    """Bars in the ATR that scales distances and features."""
    band: float = Field(default=0.05, ge=0, le=1)
    """An open position is not resized by less than this share of the largest one."""
    both_sides: bool = False
    """Hold a buy and a sell at once instead of their difference. Needs a hedging account."""
    max_lots: float = Field(default=1, gt=0)
    """A full position in absolute mode."""
    max_points: float = Field(default=1000, gt=0)
    """The farthest stop-loss and take-profit in absolute mode."""

    @model_validator(mode="after")
    def _ranges_in_order(self) -> Self:
        if self.min_stop > self.max_stop or self.min_take > self.max_take:
            raise ValueError("the nearest stop-loss or take-profit lies beyond the farthest")
        return self


class PeriodConfig(Config):
    period: int = Field(default=14, ge=2, le=200)
    """Bars."""


class MacdConfig(Config):
    fast: int = Field(default=12, ge=2, le=200)
    slow: int = Field(default=26, ge=2, le=200)
    signal: int = Field(default=9, ge=1, le=200)


class MlpConfig(Config):
    hidden: Widths = (32,)
    """Widths of the layers. None at all passes the features straight on."""


class ConvConfig(Config):
    filters: int = Field(default=8, ge=1, le=256)
    hidden: Widths = (32,)
    """Widths of the layers after the convolutions."""
