from typing import Any, ClassVar

from pydantic import Field, model_validator

from barsmith import Config
from barsmith.policy import Widths
from barsmith.sim import SourceConfig
from barsmith_td3.settings import TD3_ARTICLE, TD3Config, says


class PenaltyConfig(Config):
    # A logged trader may use inputs that the critics' encoder drops.
    trainer_defaults: ClassVar[dict[str, Any]] = {"shared_encoder": False}

    weight: float | None = Field(default=None, ge=0)
    """The paper's lambda; 0 is no penalty. Default: 0.05, and up to 1 on a dataset that covers few bars."""
    warm_up: float = Field(default=0.1, ge=0, le=1)
    """The share of the steps over which the weight rises from 0, unless --init gives a trained actor."""
    cooling: float = Field(default=0.2, ge=0, le=1)
    """Without --dataset, the weight falls over the run, but not below this share of itself."""
    threshold: float = Field(default=0, ge=0, lt=1)
    """No penalty for actions that are as likely as the likeliest share of the logged ones."""
    hidden: Widths = (64, 64)
    """Widths of the layers in the density's encoder and decoder."""
    beta: float = Field(default=0.1, gt=0)
    """The weight of the KL term. A smaller one makes the density sharper."""
    learning_rate: float = Field(default=3e-3, gt=0)
    steps: int | None = Field(default=None, ge=1)
    """Updates of the density. Default: half of a cycle's, or all with --dataset; 5,000 at most."""
    refit: bool | None = None
    """Fit the density of --init again instead of keeping it. Default: only with --dataset."""


class SpotConfig(TD3Config):
    default_parts: ClassVar[dict[str, str | None]] = TD3Config.default_parts | {"regularizer": "spot"}
    presets: ClassVar = {
        "article": TD3_ARTICLE
        | {
            "parts": {"encoder": "conv"},
            "encoder.hidden": (1024, 1024),
            "hidden": (1024, 1024),
            "regularizer": {"hidden": (1024, 1024), "beta": 0.5, "learning_rate": 1e-3},
            "shared_encoder": True,
            "normalize_q": True,
            "split_reward": True,
            "neighbour_reward": 1,
            "neighbour_action": 0.3,
            "novelty": 0.05,
            "latent_entropy": 0.05,
        }
    }

    cycles: int | None = Field(default=None, ge=1, le=100)
    """Turns of collecting, fitting the density and training. Default: 3, or 1 with --dataset."""
    priority: bool = False
    """Draw more often from the dataset's episodes that earned more."""
    neighbour_reward: float = Field(default=0, ge=0, le=1)
    """The share of each reward that is replaced by the mean of its neighbours'."""
    neighbour_action: float = Field(default=0, ge=0)
    """How strongly the actor imitates actions that made a profit in neighbouring states."""
    neighbours: int = Field(default=16, ge=2, le=256)
    """How many count as near."""
    neighbour_pool: int = Field(default=16_384, ge=256, le=262_144)
    """Transitions drawn each round to train on and to search, when a setting needs neighbours."""
    novelty: float = Field(default=0, ge=0)
    """A reward for transitions unlike their neighbours, in deviations of one bar's reward."""
    latent_entropy: float = Field(default=0, ge=0)
    """A reward for transitions whose latent in the density is uncertain, in the same unit."""
    split_reward: bool = False
    """Value realised and floating profit apart, and reconcile their gradients with CAGrad."""
    cagrad: float = Field(default=0.5, ge=0, lt=1)
    """CAGrad's c: how far the update may leave the mean gradient for the sake of the worse part."""
    max_critic_error: float | None = Field(default=None, gt=0)
    """The actor ignores critics whose running loss is above this; 1 is a full position's variance."""

    @model_validator(mode="before")
    @classmethod
    def _split_real_rewards(cls, values: Any) -> Any:
        """An expected profit has no realised and floating parts."""
        if says(values.get("split_reward"), True):
            if says(values.get("forecast"), True):
                raise ValueError("split_reward needs forecast=false")
            return {"forecast": False} | values
        return values


class NoveltyConfig(SourceConfig):
    candidates: int = Field(default=8, ge=2, le=256)
    """Random actions that are compared at each decision."""
    model: str | None = None
    """A SPOT version. The search also favours actions that its density finds unlikely."""
    steering: float = Field(default=1, ge=0)
    """The weight of that density beside novelty."""
