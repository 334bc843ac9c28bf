"""Settings of the SDK's features, encoders and sizing. Nothing here imports torch."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from barsmith.account.settings import SizingConfig as SizingConfig
from barsmith.core.config import Config

WARM_UP = 236
"""Bars that a window holds before the history, so that recursive indicators can converge."""


def _listed(value: Any) -> Any:
    """On a command line, a list is typed as `64,64`."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value] if isinstance(value, int | float) else value


Listed = BeforeValidator(_listed)
Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=8192)], ...], Listed]
Spans = Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], Listed, Field(min_length=1)]
Names = Annotated[tuple[str, ...], Listed]


class PeriodConfig(Config):
    period: int = Field(default=14, ge=2, le=200)
    """Bars."""


class MacdConfig(Config):
    fast: int = Field(default=12, ge=2, le=200)
    slow: int = Field(default=26, ge=2, le=200)
    signal: int = Field(default=9, ge=1, le=200)


class MomentumConfig(Config):
    bars: Spans = (2, 4, 8, 16, 32, 64, 128, 250)
    """The spans of the moves."""


class TrendConfig(Config):
    bars: Spans = (6, 18, 54, 162)
    """The periods of the averages."""


class ChannelConfig(Config):
    bars: Spans = (1, 6, 24, 120)
    """The spans of the channels."""


class ActivityConfig(Config):
    bars: Spans = (1, 12)
    """The spans of the means."""


class MlpConfig(Config):
    hidden: Widths = (32,)
    """Widths of the layers. With no layers, the features pass through unchanged."""


class ConvConfig(Config):
    filters: int = Field(default=8, ge=1, le=256)
    hidden: Widths = (32,)
    """Widths of the layers after the convolutions."""
