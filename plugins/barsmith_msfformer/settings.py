import re
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

import barsmith
from barsmith import Config
from barsmith.learn import DEFAULT_FEATURES
from barsmith.policy import Listed
from barsmith_td3.settings import TD3_ARTICLE, TD3Config

Children = Annotated[tuple[Annotated[int, Field(ge=2, le=32)], ...], Listed, Field(max_length=8)]


class PyramidConfig(Config):
    children: Annotated[Children, Field(min_length=1)] = (5, 4, 6)
    """Children of a node, for each level above the bars."""


class NetworkConfig(Config):
    """The settings that decide the shapes of a forecaster's weights."""

    horizon: int = Field(default=24, ge=1, le=720)
    """Bars to forecast."""
    patch: int = Field(default=1, ge=1, le=256)
    """Bars in each node of the finest level."""
    children: Children = (5, 4, 6)
    """Children of a node, for each level above the finest. The default makes 120, 24, 6 and 1 nodes."""
    width: int = Field(default=32, ge=2, le=512)
    """Values in a node."""
    heads: int = Field(default=4, ge=1, le=32)
    layers: int = Field(default=2, ge=1, le=8)
    """Rounds of attention."""
    readout: int = Field(default=1, ge=1, le=1024)
    """The newest nodes of each level that make up the hidden state."""
    mix_features: bool = True
    """A node holds all features. Otherwise each feature goes through the same network alone."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"the encoder's width of {self.width} cannot be split among {self.heads} heads")
        return self


class ForecasterConfig(NetworkConfig):
    frequency_weight: float = Field(default=0.8, ge=0, le=1)
    """FreDF's share of the loss; the rest is the squared error."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    learning_rate: float = Field(default=2e-3, gt=0)
    weight_decay: float | None = Field(default=None, ge=0)
    """Default: 1, and up to 10 on a short range, where a network soon memorises the noise."""
    batch_size: int = Field(default=64, ge=1, le=8192)
    steps: int | None = Field(default=None, ge=1)
    """Updates of the forecaster. Default: three passes over the training bars, and at most 4,000."""


def _settings_of(model: Any) -> dict[str, Any]:
    recipe = barsmith.Registry().resolve(model).manifest.provenance.recipe if model else {}
    return dict(recipe.get("settings", {}))


class EncoderConfig(ForecasterConfig):
    # Smaller than for other series: there is one network for each fold, and little in prices to learn.
    width: int = Field(default=16, ge=2, le=512)
    layers: int = Field(default=1, ge=1, le=8)
    recent: int = Field(default=20, ge=0, le=1024)
    """The last bars whose features the policy also reads directly, beside the hidden state."""
    reuse: str | None = None
    """A version, such as eur@3, whose fitted encoder is taken instead of fitting one."""

    @property
    def trainer_defaults(self) -> dict[str, Any]:
        """A reused encoder brings its features."""
        features = ("candle", "volume", *DEFAULT_FEATURES[1:], "pyramid")
        return {"history": 120, "features": _settings_of(self.reuse).get("features", features)}

    @model_validator(mode="before")
    @classmethod
    def _follow_the_source(cls, values: Any) -> Any:
        theirs = _settings_of(values.get("reuse")).get("encoder", {})
        return {key: theirs[key] for key in ("width", "layers") if key in theirs} | values

    @field_validator("reuse")
    @classmethod
    def _pinned(cls, reference: str | None) -> str | None:
        """An alias may move before a run is resumed, so the recipe holds the number."""
        if not reference or re.search(r"@\d+$", reference):
            return reference or None
        return str(barsmith.Registry().resolve(reference))


class MSFformerConfig(TD3Config):
    default_parts: ClassVar[dict[str, str | None]] = TD3Config.default_parts | {"encoder": "msfformer"}
    presets: ClassVar = {
        "article": TD3_ARTICLE
        | {
            "encoder": {
                "children": (6, 5, 4),
                "width": 32,
                "layers": 3,
                "heads": 8,
                "frequency_weight": 0.7,
                "recent": 0,
            },
            "hidden": (1024, 1024),
            "tokens": 8,
            "gamma": 0,
            "cloning": 1,
        }
    }

    tokens: int = Field(default=4, ge=1, le=32)
    """Pieces of the market state that the actor and the critics attend to, with as many heads."""
    cloning: float = Field(default=0.02, ge=0)
    """The weight of imitating profitable episodes, beside the critic's gradient."""
