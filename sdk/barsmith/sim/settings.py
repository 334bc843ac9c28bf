"""Settings of the SDK's reward and of its sources of experience. Nothing here imports torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from barsmith.account.settings import ARTICLE_SIZING, SizingConfig
from barsmith.core.config import Config

ARTICLE_EPISODE = 6500  # bars: a pass over the whole range, up to this


def _several(files: Any) -> Any:
    return files if isinstance(files, list | tuple) else [files]


class EquityRewardConfig(Config):
    idle_penalty: float = Field(default=0, ge=0)
    """Charged for each bar spent flat, in units of the money at risk. It pushes a policy to trade."""


class SourceConfig(Config):
    """Settings that sources share. A source's own config subclasses this one."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "article": {"sizing": ARTICLE_SIZING, "length": ARTICLE_EPISODE, "episodes": 200}
    }

    sizing: SizingConfig = Field(default_factory=SizingConfig)
    episodes: int | None = Field(default=None, ge=1, le=100_000)
    """Default: enough to trade every bar ten times."""
    length: int = Field(default=512, ge=2)
    """Bars in an episode, or the whole range if that is shorter."""


class RandomConfig(SourceConfig):
    holding: float = Field(default=4, ge=1)
    """The slowest policy keeps its action for this many bars, on average."""


class NoisyModelConfig(SourceConfig):
    model: str
    """The version or ONNX file that trades."""
    noise: float = Field(default=0.3, ge=0)
    """The deviation of the noise on its actions, which run from -1 to 1."""


class HistoryConfig(Config):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"article": {"sizing": ARTICLE_SIZING}}

    histories: Annotated[tuple[Path, ...], BeforeValidator(_several), Field(min_length=1)]
    """MQL5 Signals CSV files, Strategy Tester reports or their tables of deals."""
    timezone: str | None = None
    """The histories' clock. Default: that of the bars."""
    first_tick: int = Field(default=5, ge=0, le=59)
    """A deal within this many seconds of a bar's open was decided at the open."""
    sizing: SizingConfig = Field(default_factory=SizingConfig)
