"""Settings that trainers share; a trainer's config subclasses one. Nothing here imports torch."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field, field_validator

from barsmith.account.settings import ARTICLE_SIZING, SizingConfig
from barsmith.core.config import Config
from barsmith.policy.settings import WARM_UP, Listed, Names
from barsmith.sim.settings import ARTICLE_EPISODE

DEFAULT_FEATURES = ("change", "momentum", "trend", "channel", "activity", "streak", "clock", "hour")
ARTICLE_FEATURES = ("candle", "volume", "rsi", "cci", "atr", "macd", "time")
ARTICLE = {
    "features": ARTICLE_FEATURES,
    "sizing": ARTICLE_SIZING,
    "validation": 0,
    "forecast": False,
    "members": 1,
    "sparsity": 0,
    "episode_steps": ARTICLE_EPISODE,
    "counterfactuals": False,
    "reward.idle_penalty": 1e-5,  # an ATR of EURUSD divided by a balance of 10,000, in units of 1% of that
}
"""What the presets of the MQL5 articles share."""
Strengths = Annotated[tuple[Annotated[float, Field(ge=0)], ...], Listed, Field(min_length=1)]


class TrainerConfig(Config):
    default_parts: ClassVar[dict[str, str | None]] = {}
    """The kinds of part that this trainer takes, and what it uses when the user names none."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """For `--preset NAME`: settings, and under `parts` the names of parts. What the user gives wins."""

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
    min_evidence: float = 1.5
    """The validation score that a policy needs: the t-statistic of what its timing earned after costs."""
    sizing: SizingConfig = Field(default_factory=SizingConfig)

    @field_validator("validation")
    @classmethod
    def _none_or_enough(cls, share: float) -> float:
        if 0 < share < 0.05:
            raise ValueError("it must be 0, or at least 0.05")
        return share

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

    forecast: bool = False
    """First fit a forecast of the next move. Agents see it, and learn from the profit that it expects."""
    forecast_steps: int | None = Field(default=None, ge=1)
    """Updates of the forecast's network. Default: one for every ten bars, up to 5,000."""
    members: int = Field(default=2, ge=1, le=256)
    """Agents in each fold. They differ in seed and in sparsity."""
    sparsity: Strengths = (1.5, 4.0)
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
    episode_steps: int = Field(default=24, ge=1)
    """Decisions in each collected episode, or as many as there are bars."""
    counterfactuals: bool = True
    """Also price a large random action in each collected state."""
