from typing import Any, ClassVar

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from barsmith.learn import ARTICLE, AgentConfig
from barsmith.policy import Widths

TD3_ARTICLE = ARTICLE | {
    "gamma": 0.99,
    "risk_aversion": 0,
    "actor_learning_rate": 3e-4,
    "critic_learning_rate": 3e-4,
}
"""The articles' discount, with the paper's objective and learning rates."""
WITHOUT_A_FORECAST = {"members": 2, "gamma": 0.5, "tau": 0.01, "risk_aversion": 0.3}
"""The defaults when rewards are mostly luck: each further bar in a value then adds more noise than skill."""


def says(value: Any, answer: bool) -> bool:
    """For a setting that has not been validated yet. One that is not valid says neither."""
    try:
        return TypeAdapter(bool).validate_python(value) == answer
    except ValidationError:
        return False


class TD3Config(AgentConfig):
    presets: ClassVar = {
        "article": TD3_ARTICLE
        | {
            "parts": {"encoder": "conv", "reward": "balance"},
            "features": ("candle", "volume", "calendar", "rsi", "cci", "atr", "macd"),
            "sizing.both_sides": True,
            "encoder.hidden": (256, 128),
            "hidden": (256, 256),
            "policy_delay": 3,
        }
    }

    forecast: bool = True
    members: int = Field(default=1, ge=1, le=256)
    hidden: Widths = (32, 32)
    """Widths of the actor's and the critics' layers."""
    shared_encoder: bool = True
    """The actor reads the critics' encoder instead of training one of its own."""
    gamma: float = Field(default=0.95, ge=0, lt=1)
    """The discount per bar. A cost is paid once, and is weighed against the gains of about 20 bars."""
    actor_learning_rate: float = Field(default=1e-3, gt=0)
    critic_learning_rate: float = Field(default=3e-3, gt=0)
    tau: float = Field(default=0.03, gt=0, le=1)
    """How far target networks move at each actor update."""
    policy_delay: int = Field(default=2, ge=1)
    """Critic updates for each actor update."""
    target_noise: float = Field(default=0.2, ge=0)
    """The deviation of the noise that smooths target actions."""
    target_noise_clip: float = Field(default=0.5, ge=0)
    normalize_q: bool = False
    """Divide the actor's objective by the mean absolute Q, so that a regularizer's weight has no unit."""
    risk_aversion: float = Field(default=0.15, ge=0)
    """The actor's penalty on squared exposure. It makes the size grow with the expected gain."""

    @model_validator(mode="before")
    @classmethod
    def _without_a_forecast(cls, values: Any) -> Any:
        return WITHOUT_A_FORECAST | values if says(values.get("forecast"), False) else values
