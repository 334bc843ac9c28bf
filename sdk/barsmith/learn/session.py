"""What a trainer is given: the training data, the chosen parts and the shared loop."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from safetensors.torch import load as load_tensors
from torch import Tensor, nn

from barsmith.core.errors import InputError, PluginError
from barsmith.export.build import build_model
from barsmith.learn.buffers import RolloutBuffer, Transitions, notes_on, offline_buffer, training_transitions
from barsmith.learn.data import Data, Rows, Samples
from barsmith.learn.diagnosis import why_flat
from barsmith.learn.ensemble import Ensemble
from barsmith.learn.folds import Folds
from barsmith.learn.inputs import Inputs
from barsmith.learn.lasso import fit_linear
from barsmith.learn.learner import Agent, Regularizer
from barsmith.learn.loop import Fitted, Loop, Scores, Stage
from barsmith.learn.population import Member, Population
from barsmith.learn.pretrained import Pretrained
from barsmith.learn.progress import Progress
from barsmith.learn.recipe import Recipe
from barsmith.learn.results import Results
from barsmith.learn.run import Run
from barsmith.learn.states import States
from barsmith.learn.targets import Targets
from barsmith.learn.torch_setup import seeded
from barsmith.learn.training_data import Parent, TrainingData, trainable
from barsmith.learn.validation import evidence, select_members
from barsmith.market.market import Market
from barsmith.policy.observer import Observer
from barsmith.policy.policy import Observing, Policy
from barsmith.registry.model import Model
from barsmith.registry.versions import WEIGHTS_FILE, Registry, Version
from barsmith.runtime.card import Period
from barsmith.sim.dataset import Dataset
from barsmith.sim.environment import VectorEnvironment

STEPS_PER_BAR, FEWEST_STEPS, MOST_STEPS = 0.6, 2000, 30_000
STEPS_WITH_A_FORECAST = 1500  # its rewards have little noise, whatever the amount of data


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
            if card.has_seen(Period.of(self.data.held_out_period)):
                self.note(f"{version} has already seen these validation bars, so the scores may be too high.")
        self._results.add_seen(also_seen)

    @property
    def steps(self) -> int:
        """`--steps`, or a number that follows the amount of data."""
        if getattr(self.config, "forecast", False):
            return self.recipe.steps or STEPS_WITH_A_FORECAST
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

    @property
    def folds(self) -> Folds:
        return self.data.folds

    @cached_property
    def targets(self) -> Targets:
        """What a forecast learns from. With `--dataset`, it fits only the bars that were logged."""
        if not self.config.validation:
            raise InputError("A forecast is chosen on held-out bars, so it needs a 'validation' above 0.")
        holds, usable = self.data.holds, torch.full((self.folds.rows,), not self._dataset)
        if self._dataset:
            rows, used = training_transitions(self._dataset, self.data)
            usable[rows[used]] = True
        return Targets.of(holds.move, holds.decides, usable, self.folds)

    # What members see

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs(self, restoring=self._run.read_only and not self._run.folder)

    @property
    def pretrained(self) -> list[Pretrained]:
        """For each fold, the frozen module from an observation to a state. Empty if they are the same."""
        return self._inputs.pretrained

    @property
    def fold_states(self) -> States:
        """What the members of each fold see of each row."""
        return self._inputs.states

    @cached_property
    def states(self) -> Tensor:
        """What the members of the last fold see of each row."""
        tables = [table[-1] for table in self.fold_states.tables]
        return tables[0] if len(tables) == 1 else torch.cat(tables, dim=1)

    @property
    def reward_unit(self) -> float:
        """Divide rewards by it, and the same settings fit every market."""
        return (self._inputs.forecasts or self.data).reward_unit

    def encoder(self) -> tuple[nn.Module, int]:
        """A new encoder for one member, and the width of its output."""
        return self._inputs.encoder_of_state()

    # The parts

    @cached_property
    def regularizer(self) -> Regularizer | None:
        choice = self.recipe.parts.get("regularizer")
        with seeded(self.recipe.seed, "regularizer"):
            return choice.build(self) if choice else None

    @cached_property
    def experience(self) -> Transitions:
        """Transitions from the simulator, or only those of `--dataset`."""
        reward, dataset = self.recipe.parts["reward"].build(), self._dataset
        forecasts = self._inputs.forecasts
        luck = States(forecasts.luck.to(self.device)) if forecasts else None
        if dataset:
            return offline_buffer(self.fold_states, dataset, self.data, reward, luck)
        return RolloutBuffer(self.fold_states, self.data, reward, self.config, luck)

    @cached_property
    def _dataset(self) -> Dataset | None:
        if not self.recipe.dataset:
            return None
        dataset = Dataset.read(self.recipe.dataset)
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
        return dataset

    # Training

    def fit(self, stage: Stage[Member]) -> Fitted[Member]:
        """Train a population in the shared loop, with progress, checkpoints and resume."""
        self._check_encoder()
        results, key = self._results, stage.continues or stage.name
        population = Population(self._members(stage.name, stage.member, stage.size), self.device)
        inherited = self.parent.weights(key) if self.parent and stage.inherits else {}
        if stored := results.weights.get(key) or inherited:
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
        """Train agents in every fold, and combine those that do well on the held-out bars."""
        self.export(self.ensemble(self._members(name, agent, 1)))  # so that a failure comes before training
        stage = self.stage_of_agents(name, agent, data or self.experience, steps or self.steps)
        fitted = self.fit(stage)
        return self.ensemble(self.select(name, fitted.population.members, fitted.scores), stage.folds)

    def stage_of_agents(
        self, name: str, agent: Callable[[int], Agent], data: Data, steps: int
    ) -> Stage[Agent]:
        config, folds = self.config, self.folds
        if not isinstance(data, Samples) and len(folds) > 1 and "experience" in vars(self):
            raise PluginError(
                f"{type(data).__name__} must subclass barsmith.learn.Samples, so that no member trains on "
                "its held-out bars. Or pass --set validation_folds=1."
            )
        if not isinstance(data, Samples) or (isinstance(data, Rows) and self.pretrained):
            folds = folds.only_last()  # such data is made from `states` and `training_rows`
        score = partial(self.evidence, folds=folds) if config.validation else None
        stage = Stage(name, agent, data, steps, score, config.members, config.round_steps)
        return replace(stage, folds=folds) if isinstance(data, Samples) else stage

    def evidence(self, population: Population[Any], folds: Folds | None = None) -> Scores:
        """The validation score of each place in a fold."""
        folds = folds or self.folds
        return evidence(population, self.fold_states.last(len(folds)), self._validation_env, folds)

    @cached_property
    def _validation_env(self) -> VectorEnvironment:
        return self.data.environment(validation=True, folds=self.folds)

    def select(
        self, name: str, members: Sequence[Agent], scores: Scores, most: int | None = None
    ) -> list[Agent]:
        """The members of all folds whose places scored best, and a note on what was found."""
        least = self.config.min_evidence if self.config.validation else -np.inf
        chosen = [] if self._results.untrained else select_members(scores, least)[:most]
        kept = [member for place in chosen for member in members[place :: len(scores)]]
        self.record(name, chosen=chosen)
        best = f"The best validation score is {scores.max():.1f} (a t-statistic; {least:g} is needed)."
        if chosen and not self.config.validation:
            self.note(
                "Nothing was validated: this version holds the last weights, and trades whatever they say."
            )
        elif chosen:
            self.note(f"Kept {len(kept)} of {len(members)} members. {best}")
        elif not self._results.untrained:
            self.note(f"No member did well on the validation bars, so this version stays flat. {best}")
            self.note(why_flat(self._signal(), self.data))
        return kept

    def _signal(self) -> float:
        """The evidence of a forecast before costs. A trainer that has none is given the lasso's."""
        if "evidence" not in self._results.report.get("forecast", {}):
            found = fit_linear(self.observations[None], self.targets, self.observer.layout.ages)[1]
            self.record("forecast", evidence=found)
        return float(self._results.report["forecast"]["evidence"])

    def ensemble(self, members: Sequence[Agent], folds: Folds | None = None) -> Ensemble:
        """The members belong to each of `folds` in turn; by default, all belong to the last fold."""
        support = self.regularizer.support() if self.regularizer else None
        pretrained = self.pretrained[-len(folds) if folds and members else -1 :]
        return Ensemble(self.observer, members, self.data.sizing, pretrained, support)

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
                self.export(Observing(self.observer, self._inputs.chosen_encoder()[0]))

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
