"""How a position's size and levels are chosen. Nothing here imports torch."""

from typing import Literal, Self

from pydantic import Field, model_validator

from barsmith.core.config import Config

ARTICLE_SIZING = {"mode": "absolute", "band": 0}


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
            raise ValueError("the nearest stop-loss or take-profit is greater than the farthest")
        return self
