from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from barsmith import Config
from barsmith.learn import upgraded
from barsmith.policy import Listed, Widths
from barsmith_cic.reuse import with_skills
from barsmith_td3.settings import TD3_ARTICLE, TD3Config

Skill = Annotated[tuple[Annotated[float, Field(ge=-1, le=1)], ...], Listed]


class SkillsConfig(Config):
    """Stage 1."""

    size: int = Field(default=4, ge=1, le=64)
    """Numbers in a skill, each from -1 to 1."""
    steps: int | None = Field(default=None, ge=1)
    """Updates of stage 1. Default: as many as stage 2, up to 3,000."""
    hidden: Widths = (64, 64)
    """Widths of the skill actor's and its critics' layers."""
    least_exposure: float = Field(default=0.1, ge=0, lt=1)
    """A skill that wants less than this share of the largest position stays flat."""
    redraw: int = Field(default=16, ge=1)
    """Bars for which a skill is kept in training, on average."""
    exploration: float = Field(default=0.3, ge=0)
    """The deviation of the noise on the skills' actions."""
    temperature: float = Field(default=0.2, gt=0)
    """The temperature of the contrastive loss."""
    nearest: int = Field(default=12, ge=1)
    """Neighbours in the estimate of entropy."""
    embedding: Literal["learned", "random"] = "learned"
    """Where entropy is measured: in the transition network, or in the article's frozen random one."""
    entropy_weight: float = Field(default=1, ge=0)
    """The reward for a transition unlike the others."""
    contrast_weight: float = Field(default=1, ge=0)
    """The reward for a transition that matches its skill. 0 leaves the paper's reward."""
    idle_penalty: float = Field(default=0, ge=0)
    """Charged for each bar spent flat."""
    resting: float = Field(default=0.125, ge=0, lt=1)
    """The share of skills, those whose first number is lowest, that are rewarded for staying flat."""
    restraint: float = Field(default=0.1, ge=0)
    """The penalty on the actor's squared outputs, before their tanh."""
    balance: float = Field(default=2, ge=0)
    """The penalty on the square of all skills' mean exposure, so that they do not all take one side."""
    gamma: float = Field(default=0.3, ge=0, lt=1)
    """The discount per bar."""
    learning_rate: float = Field(default=2e-3, gt=0)
    """The learning rate of the critics and the contrastive networks."""
    actor_learning_rate: float = Field(default=1e-3, gt=0)


class CICConfig(TD3Config):
    """TD3's settings are those of stage 2, in which the scheduler is the actor."""

    presets: ClassVar = {
        "article": TD3_ARTICLE
        | {
            "parts": {"encoder": "conv"},
            "encoder.hidden": (256, 128, 64),
            "hidden": (256, 256),
            "skills": {"size": 64, "hidden": (256, 256), "embedding": "random", "nearest": 7},
            "skills.least_exposure": 0,
            "skills.learning_rate": 3e-4,
            "skills.actor_learning_rate": 3e-4,
            "neighbour_reward": 1,
            "exploration": 0.06,
        }
    }

    skills: SkillsConfig = Field(default_factory=SkillsConfig)
    skills_from: str | None = None
    """A version of cic whose skills are used as they are, in place of stage 1."""
    fixed_skill: Skill = ()
    """Export this one skill, with no scheduler. `barsmith skills` lists some."""

    neighbour_reward: float = Field(default=0, ge=0, le=1)
    """The share of each reward in stage 2 that is replaced by the mean of its neighbours'."""
    neighbours: int = Field(default=7, ge=2, le=256)
    """How many neighbours `neighbour_reward` averages."""

    @model_validator(mode="before")
    @classmethod
    def _follow_the_source(cls, values: Any) -> Any:
        """Reused skills bring their settings. Their version is pinned, since an alias may move."""
        source, own = values.get("skills_from"), values.get("skills", {})
        if not isinstance(source, str) or not source or not isinstance(own, dict):
            return values
        version = with_skills(source)
        theirs = upgraded(version.manifest.provenance.recipe)["settings"]
        inputs = {key: theirs[key] for key in ("features", "forecast")}
        return inputs | values | {"skills_from": str(version), "skills": theirs["skills"] | own}

    @model_validator(mode="after")
    def _whole_skill(self) -> Self:
        if len(self.fixed_skill) not in (0, self.skills.size):
            raise ValueError(f"fixed_skill needs {self.skills.size} numbers, not {len(self.fixed_skill)}")
        return self
