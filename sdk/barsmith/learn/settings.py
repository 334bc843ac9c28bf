"""Settings that trainers share; a trainer's config subclasses one. Nothing here imports torch."""

from typing import Annotated, ClassVar

from pydantic import Field

from barsmith.account.settings import SizingConfig
from barsmith.core.config import Config
from barsmith.policy.settings import WARM_UP, Listed, Names

DEFAULT_FEATURES = ("change", "momentum", "trend", "channel", "activity", "streak", "clock", "hour")
ARTICLE_FEATURES = ("candle", "volume", "rsi", "cci", "atr", "macd", "time")
Strengths = Annotated[tuple[Annotated[float, Field(ge=0)], ...], Listed, Field(min_length=1)]


class TrainerConfig(Config):
    default_parts: ClassVar[dict[str, str | None]] = {}
    """The kinds of part that this trainer takes, and what it uses when the user names none."""

    features: Names = Field(default=DEFAULT_FEATURES, min_length=1)
    """The inputs, by registered name."""
    history: int = Field(default=20, ge=2, le=1024)
    """Bars of each feature in an observation."""
    window: int | None = Field(default=None, ge=3, le=4096)
    """Closed bars that each decision needs. Default: the history and 236 more."""
    validation: float = Field(default=0.2, ge=0, le=0.5)
    """The share of the range, at its end, that the last fold leaves out. With 0, nothing is validated."""
    validation_folds: int = Field(default=5, ge=1, le=20)
    """Blocks of the range, each left out by the members of one fold. With 1, only the end is left out."""
    min_evidence: float = 1.25
    """The validation score that a policy needs: the t-statistic of what its timing earned after costs."""
    sizing: SizingConfig = Field(default_factory=SizingConfig)

    @property
    def bars_needed(self) -> int:
        return self.window or self.history + WARM_UP


class AgentConfig(TrainerConfig):
    """For trainers that learn from the simulator, as a population."""

    default_parts: ClassVar[dict[str, str | None]] = {
        "encoder": "mlp",
        "regularizer": None,
        "reward": "equity",
    }

    members: int = Field(default=2, ge=1, le=256)
    """Agents in each fold. They differ in seed and in sparsity."""
    sparsity: Strengths = (4.0, 9.0)
    """Strengths of the encoder's penalty, given to the members in turn."""
    sparsity_ramp: int = Field(default=1000, ge=1)
    """Steps over which the penalty grows to its full strength."""
    sparsity_decay: float = Field(default=0.2, ge=0)
    """The penalty on the squared weights after the encoder, added to the encoder's own."""
    batch_size: int = Field(default=256, ge=2, le=65_536)
    round_steps: int = Field(default=250, ge=1)
    """Updates in a round. Each round collects new experience and ends with validation."""
    exploration: float = Field(default=0.3, ge=0)
    """The deviation of the noise on collected actions."""
    forecast: bool = False
    """First fit a forecast of the next move. Agents see it, and learn from the profit that it expects."""
    forecast_steps: int | None = Field(default=None, ge=1)
    """Updates of the forecast's network. Default: one for every ten bars, up to 5,000."""
