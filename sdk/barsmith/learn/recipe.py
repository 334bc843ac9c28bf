"""Everything that decides a training run, checked before any of it starts. Nothing here imports torch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from barsmith.core.config import Config, suggest
from barsmith.core.errors import InputError, PluginError
from barsmith.learn.catalog import Part, catalog
from barsmith.learn.settings import TrainerConfig

PART_KINDS = ("encoder", "regularizer", "reward")


@dataclass(frozen=True)
class Choice:
    """A registered part with its settings."""

    part: Part
    config: Any

    def build(self, *arguments: Any) -> Any:
        return self.part.load()(self.config, *arguments)


class Budget(Config):
    seed: int = Field(default=0, ge=0, lt=2**32)
    """The same seed gives the same model."""
    steps: int | None = Field(default=None, ge=1)
    """Updates in all. Default: by the amount of data."""


class RecipeOptions(Budget):
    """The keywords that `train`, `walkforward` and `tune` share."""

    preset: str | None = None
    """A named set of settings and parts. `article` is the algorithm as its MQL5 article sets it up."""
    encoder: str | None = None
    """See `barsmith plugins list`."""
    regularizer: str | None = None
    """An addition to the actor's loss."""
    reward: str | None = None
    """Default: the change of equity after costs."""
    settings: Mapping[str, Any] = {}
    """The trainer's, with sections for each kind of part and for `feature.NAME`."""
    plugins: tuple[Path, ...] = ()
    """One-file plugins to load."""

    def resolve(self, algorithm: str, **changes: Any) -> "Recipe":
        for file in self.plugins:
            catalog().add_file(file)
        return Recipe.resolve(algorithm, **{key: value for key, value in self if key != "plugins"} | changes)


@dataclass(frozen=True)
class Recipe:
    trainer: Choice
    parts: dict[str, Choice]
    """By kind: the encoder, regularizer and reward in use."""
    features: dict[str, Choice]
    seed: int
    steps: int | None
    init: str | None
    dataset: str | None

    @classmethod
    def resolve(
        cls,
        algorithm: str | Part,
        settings: Mapping[str, Any] | None = None,
        *,
        seed: int = 0,
        steps: int | None = None,
        init: str | None = None,
        dataset: str | None = None,
        preset: str | None = None,
        **named: str | None,
    ) -> Self:
        """`settings` are the trainer's, with sections for each kind of part and for `feature.NAME`."""
        trainer = catalog().get("trainer", algorithm) if isinstance(algorithm, str) else algorithm
        algorithm = trainer.name
        config_type = trainer.config or TrainerConfig
        if not issubclass(config_type, TrainerConfig):
            raise PluginError(
                f"The config of the trainer '{algorithm}' must subclass barsmith.learn.TrainerConfig."
            )
        if dataset and "reward" not in config_type.default_parts:
            raise InputError(
                f"The trainer '{algorithm}' does not learn from experience, so it takes no dataset."
            )
        given, parts = nested(settings or {}), {}
        base = preset_of(config_type, preset, f"The trainer '{algorithm}'")
        usual_parts = config_type.default_parts | base.pop("parts", {})
        for kind in PART_KINDS:  # a preset's settings are for its own parts
            if named.get(kind) not in (None, usual_parts.get(kind)):
                base.pop(kind, None)
        own = nested(base, given)
        suggested: dict[str, Any] = {}
        for kind in PART_KINDS:
            name, section = named.get(kind) or usual_parts.get(kind), _section(own, kind)
            if (name or section) and kind not in config_type.default_parts:
                raise InputError(f"The trainer '{algorithm}' takes no {kind}.")
            if name:
                part = catalog().get(kind, name)
                parts[kind] = Choice(part, part.configure(section, f"{kind}."))
                suggested |= getattr(parts[kind].config, "trainer_defaults", {})
            elif section:
                raise InputError(f"There are settings for a {kind}, but none is chosen: pass --{kind}.")
        sections = _section(own, "feature")
        config = config_type.parse(
            {k: v for k, v in suggested.items() if k in config_type.model_fields} | own
        )
        if "features" not in own:  # settings for a feature ask for that feature
            config = config.model_copy(
                update={"features": tuple(dict.fromkeys([*config.features, *sections]))}
            )
        if config.bars_needed <= max(config.history, config.sizing.atr_period):
            raise InputError("The setting 'window' must be longer than 'history' and 'sizing.atr_period'.")
        features = {}
        for name in config.features:
            part = catalog().get("feature", name)
            features[name] = Choice(part, part.configure(_section(sections, name), f"feature.{name}."))
        if sections:
            raise InputError(
                f"There are settings for the feature '{next(iter(sections))}', which is not in 'features'."
            )
        budget = Budget.parse({"seed": seed, "steps": steps})
        return cls(Choice(trainer, config), parts, features, budget.seed, budget.steps, init, dataset)

    @classmethod
    def without_trainer(
        cls,
        name: str,
        settings: Mapping[str, Any] | None,
        config: type[TrainerConfig] = TrainerConfig,
        **others: Any,
    ) -> Self:
        """Features and sizing for a policy that is trained elsewhere."""
        return cls.resolve(Part("trainer", name, "barsmith", None, config, ""), settings, **others)

    @property
    def algorithm(self) -> str:
        return self.trainer.part.name

    def dump(self) -> dict[str, Any]:
        """The keywords that give this recipe again, to `resolve` or to `train`."""
        settings = self.trainer.config.model_dump(mode="json")
        settings |= {kind: choice.config.model_dump(mode="json") for kind, choice in self.parts.items()}
        settings["feature"] = {
            name: choice.config.model_dump(mode="json") for name, choice in self.features.items()
        }
        names = {kind: choice.part.name for kind, choice in self.parts.items()}
        run = {"seed": self.seed, "steps": self.steps, "init": self.init, "dataset": self.dataset}
        return {"algorithm": self.algorithm, **names, **run, "settings": settings}


def preset_of(config: type[Config], name: str | None, owner: str) -> dict[str, Any]:
    presets = getattr(config, "presets", {})
    if name and name not in presets:
        raise InputError(f"{owner} has no preset '{name}'{suggest(name, presets)}")
    return nested(presets[name]) if name else {}


def upgraded(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """A stored recipe, as `resolve` takes it. Release 0.1.0 had one fold and no forecast."""
    settings = {"validation_folds": 1} | recipe.get("settings", {})
    if "sparsity_ramp" in settings:  # an `AgentConfig`
        settings.setdefault("forecast", False)
    return {key: value for key, value in recipe.items() if key != "device"} | {"settings": settings}


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nested(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """One tree from trees and dotted keys. Later layers win."""
    tree: dict[str, Any] = {}
    for key, value in (pair for layer in layers for pair in flattened(layer)):
        *sections, last = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
            if not isinstance(branch, dict):
                raise InputError(f"The setting '{section}' is given both as a value and as a section.")
        branch[last] = value
    return tree


def _section(settings: dict[str, Any], name: str) -> dict[str, Any]:
    section = settings.pop(name, {})
    if not isinstance(section, dict):
        hint = f"; choose one with --{name}" if name in PART_KINDS else ""
        raise InputError(f"'{name}' is a section of settings, written as {name}.KEY=VALUE{hint}.")
    return section
