"""What a trainer is given: the training data, the chosen parts and the shared loop."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from safetensors.torch import load as load_tensors
from torch import Tensor, nn

from barsmith.core.errors import InputError, PluginError
from barsmith.export.build import build_model
from barsmith.learn.buffers import RolloutBuffer, Transitions, notes_on, offline_buffer, training_transitions
from barsmith.learn.ensemble import Ensemble
from barsmith.learn.learner import Agent, Regularizer
from barsmith.learn.loop import Data, Fitted, Loop, Scores, Stage
from barsmith.learn.population import Member, Population
from barsmith.learn.progress import Progress
from barsmith.learn.recipe import Recipe
from barsmith.learn.run import Run
from barsmith.learn.torch_setup import seeded
from barsmith.learn.training_data import Parent, TrainingData, trainable
from barsmith.learn.validation import evidence, select_members
from barsmith.market.market import Market
from barsmith.policy.encoders import MlpEncoder
from barsmith.policy.observer import Layout, Observer
from barsmith.policy.policy import Observing, Policy
from barsmith.policy.settings import MlpConfig
from barsmith.registry.model import Model
from barsmith.registry.versions import WEIGHTS_FILE, Registry, Version
from barsmith.runtime.card import Period
from barsmith.sim.dataset import Dataset
from barsmith.sim.environment import VectorEnvironment
from barsmith.sim.tables import ROWS_AT_ONCE

STEPS_PER_BAR, FEWEST_STEPS, MOST_STEPS = 0.6, 2000, 30_000


@dataclass
class Results:
    seen: list[Period] = field(default_factory=list)
    """All bars that went into the policy."""
    weights: dict[str, Mapping[str, Tensor]] = field(default_factory=dict)
    """By stage or part, for `--init`."""
    report: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Figures for the manifest, by stage or part."""
    notes: list[str] = field(default_factory=list)
    untrained: set[str] = field(default_factory=set)
    """The stages that ended before all their networks were updated. Their weights are never exported."""
    steps: int = 0
    """Of all stages together."""
    exported: bool = False

    def add_seen(self, periods: Iterable[Period]) -> None:
        self.seen = list(dict.fromkeys([*self.seen, *periods]))


class Session:
    """One training run. The versions that it builds on are known from the start, so `data` never changes."""

    def __init__(
        self,
        recipe: Recipe,
        market: Market,
        device: torch.device,
        run: Run | None = None,
        progress: Progress | None = None,
        also_seen: Sequence[Period] = (),
    ) -> None:
        self.recipe, self.config, self.device = recipe, recipe.trainer.config, device
        self._run, self._progress = run or Run(), progress or Progress(visible=False)
        market = trainable(market, self.config)
        self.parent = _load(Registry().resolve(recipe.init) if recipe.init else None)
        """The version of `--init`. A stage starts from the weights that it stored under the stage's name."""
        self._reused = _load(_version_to_reuse(recipe))
        self.data = TrainingData(recipe, market, device, self._reused or self.parent, self._run.old_calendar)
        self._results = Results([Period.of(market.period)])
        for version, _ in filter(None, [self.parent, self._reused]):
            card = version.manifest.card
            card.check_timeframe(market.bars)
            self._results.add_seen(card.seen or ())
            if card.has_seen(Period.of(self.data.part(validation=True).period)):
                self.note(f"{version} has already seen these validation bars, so the scores are too high.")
        self._results.add_seen(also_seen)

    @property
    def steps(self) -> int:
        """`--steps`, or a number that follows the amount of data."""
        by_data = min(max(self.training_rows * STEPS_PER_BAR, FEWEST_STEPS), MOST_STEPS)
        return self.recipe.steps or int(by_data // 250 * 250)

    def reusing(self) -> "Session":
        """For the stages of a reused version: a session in which they load its weights and take no steps.

        If the run reuses no version, it is this session.
        """
        if not self._reused:
            return self
        other = copy(self)  # it adds to the same results
        other.recipe = replace(self.recipe, init=str(self._reused.version))
        other.parent, other._run = self._reused, Run(read_only=True)
        return other

    # The data that most trainers need

    @property
    def observer(self) -> Observer:
        return self.data.observer

    @property
    def observations(self) -> Tensor:
        return self.data.observations

    @property
    def training_rows(self) -> int:
        return self.data.training_rows

    def returns(self) -> Tensor:
        return self.data.returns()

    # The parts

    @cached_property
    def pretrained(self) -> nn.Module | None:
        """The chosen encoder, fitted and frozen, if it has a method `pretrain(session)`."""
        choice = self.recipe.parts.get("encoder")
        if choice is None or not hasattr(choice.part.load(), "pretrain"):
            return None
        with seeded(self.recipe.seed, "pretrained"):
            fitted: nn.Module = choice.build(self.observer.layout).pretrain(self.reusing())
        return fitted.to(self.device).eval().requires_grad_(False)

    @cached_property
    def states(self) -> Tensor:
        """What members see of each row: the observation, or a pretrained encoder's output."""
        if self.pretrained is None:
            return self.observations
        with torch.no_grad():
            return torch.cat([self.pretrained(rows) for rows in self.observations.split(ROWS_AT_ONCE)])

    def encoder(self) -> tuple[nn.Module, int]:
        """A new encoder for one member, and the width of its output."""
        if self.pretrained is None:
            encoder = self.recipe.parts["encoder"].build(self.observer.layout)
        else:
            flat = Layout(0, (), ("state",) * self.states.shape[1])
            encoder = MlpEncoder(MlpConfig(), getattr(self.pretrained, "layout", flat))
        with torch.no_grad():
            encoded = encoder.eval()(self.states[:2].cpu())
        if not isinstance(encoded, Tensor) or encoded.dim() != 2:
            name = self.recipe.parts["encoder"].part.name
            raise PluginError(f"The encoder '{name}' must return one tensor of shape [batch, width].")
        return encoder.train(), encoded.shape[1]

    @cached_property
    def regularizer(self) -> Regularizer | None:
        choice = self.recipe.parts.get("regularizer")
        with seeded(self.recipe.seed, "regularizer"):
            return choice.build(self) if choice else None

    @cached_property
    def experience(self) -> Transitions:
        """Transitions from the simulator, or only those of `--dataset`."""
        reward = self.recipe.parts["reward"].build()
        if not self.recipe.dataset:
            return RolloutBuffer(self.states, self.data.environment(), reward, self.config)
        dataset = Dataset.read(self.recipe.dataset)
        self._check_dataset(dataset)  # before `states`, which may first fit an encoder
        return offline_buffer(self.states, dataset, self.data, reward)

    def _check_dataset(self, dataset: Dataset) -> None:
        used = len(training_transitions(dataset, self.data)[1])
        if (before := self._run.load("dataset")) and before[1]["sha256"] != dataset.digest:
            raise InputError(
                f"{dataset.name} has changed since this run began; train again without --resume."
            )
        self._run.save("dataset", {}, {"step": 0, "sha256": dataset.digest})
        origins = dataset.header.model_dump(mode="json", include={"origins"})
        self.record("dataset", sha256=dataset.digest, transitions=len(dataset), trained_on=used, **origins)
        self._results.add_seen(dataset.header.seen)
        for message in notes_on(dataset, self.data, used):
            self.note(message)

    # Training

    def fit(self, stage: Stage[Member]) -> Fitted[Member]:
        """Train a population in the shared loop, with progress, checkpoints and resume."""
        self._check_encoder()
        results, key = self._results, stage.continues or stage.name
        population = Population(self._members(stage.name, stage.member, stage.members), self.device)
        if stored := results.weights.get(key) or (self.parent and self.parent.weights(key)):
            population.load(stored, str(self.recipe.init))
        trained = bool(stored) and key not in results.untrained
        loop = Loop(stage, population, self._run, self.recipe.seed, results.steps, trained)
        fitted = loop.fit(self._progress)
        results.steps += loop.step
        results.untrained.discard(key)
        if np.isneginf(fitted.scores).all():
            results.untrained.add(key)
        if stage.stored:
            self.store(key, population.state())
        scores = [score if np.isfinite(score) else None for score in fitted.scores.tolist()]
        self.record(stage.name, curve=fitted.curve, scores=scores)
        return fitted

    def reinforce(
        self,
        agent: Callable[[int], Agent],
        data: Data | None = None,
        name: str = "policy",
        steps: int | None = None,
    ) -> Ensemble:
        """Train a population of agents, and combine those that do well on the validation bars."""
        config = self.config
        self.export(self.ensemble(self._members(name, agent, 1)))  # so that a failure comes before training
        stage = self.stage_of_agents(name, agent, data or self.experience, steps or self.steps)
        fitted, untrained = self.fit(stage), self._results.untrained
        chosen = [] if untrained else select_members(fitted.scores, config.min_evidence)
        self.record(name, chosen=chosen)
        best = (
            f"The best has validation score {fitted.scores.max():.1f} "
            f"(a t-statistic; {config.min_evidence:g} is needed)."
        )
        if chosen:
            self.note(f"Kept {len(chosen)} of {config.members} members. {best}")
        elif not untrained:
            self.note(f"No member did well on the validation bars, so this version stays flat. {best}")
        return self.ensemble([fitted.population.members[index] for index in chosen])

    def stage_of_agents(
        self, name: str, agent: Callable[[int], Agent], data: Data, steps: int
    ) -> Stage[Agent]:
        return Stage(name, agent, data, steps, self.evidence, self.config.members, self.config.round_steps)

    def evidence(self, population: Population[Any]) -> Scores:
        """Each agent's validation score."""
        return evidence(population, self.states, self._validation_env)

    @cached_property
    def _validation_env(self) -> VectorEnvironment:
        return self.data.environment(validation=True)

    def ensemble(self, members: Sequence[Agent]) -> Ensemble:
        support = self.regularizer.support() if self.regularizer else None
        return Ensemble(self.observer, members, self.data.sizing, self.pretrained, support)

    def export(self, policy: Policy) -> Model:
        """The checked ONNX file. Try it on an untrained policy, to learn early that it cannot be made."""
        self._results.exported = True
        return build_model(
            policy,
            self.data.market,
            algorithm=self.recipe.algorithm,
            window=self.data.window,
            sizing=self.config.sizing,
            seen=self._results.seen,
        )

    def _check_encoder(self) -> None:
        """An encoder that cannot be exported is refused before the first stage, not after the last."""
        choice = self.recipe.parts.get("encoder")
        if choice and not self._results.exported and not hasattr(choice.part.load(), "pretrain"):
            with seeded(self.recipe.seed, "check"):
                self.export(Observing(self.observer, self.encoder()[0]))

    def _members(self, stage: str, build: Callable[[int], Member], count: int) -> list[Member]:
        members = []
        for index in range(count):
            with seeded(self.recipe.seed, stage, index):
                members.append(build(index))
        return members

    # What the version keeps

    def note(self, message: str) -> None:
        """Tell the user, and keep the message in the manifest."""
        self._results.notes.append(message)
        self._progress.say(message)

    def record(self, name: str, /, **figures: Any) -> None:
        """Add figures to the manifest, under the name of a stage or part."""
        self._results.report.setdefault(name, {}).update(figures)

    def store(self, name: str, weights: Mapping[str, Tensor]) -> None:
        """Keep weights with the version. A later run reads them as `session.parent.weights(name)`."""
        self._results.weights[name] = weights

    def results(self) -> Results:
        """A copy of what the run has produced so far."""
        results = deepcopy(self._results)
        results.weights |= self.data.observer_weights()
        return results


def _version_to_reuse(recipe: Recipe) -> Version | None:
    """A trainer or an encoder may name one, with a static method `reuses(recipe)`."""
    choices = filter(None, [recipe.trainer, recipe.parts.get("encoder")])
    classes = (choice.part.load() for choice in choices)
    return next(filter(None, (each.reuses(recipe) for each in classes if hasattr(each, "reuses"))), None)


def _load(version: Version | None) -> Parent | None:
    return Parent(version, load_tensors(version.read(WEIGHTS_FILE))) if version else None
