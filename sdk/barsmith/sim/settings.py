"""Settings of the SDK's reward."""

from pydantic import Field

from barsmith.config import Config


class EquityRewardConfig(Config):
    idle_penalty: float = Field(default=0, ge=0)
    """Charged for each bar spent flat, in units of the money at risk. It pushes a policy to trade."""
