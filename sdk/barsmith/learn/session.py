"""What a trainer is given: the bars, their features, the chosen parts and the shared loop."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from safetensors.torch import load as load_tensors
from torch import Tensor, nn

from barsmith.core.errors import PluginError
from barsmith.export.build import build_model
from barsmith.learn import tables
from barsmith.learn.ensemble import Ensemble
from barsmith.learn.experience import Experience
from barsmith.learn.learner import Agent, Regularizer
from barsmith.learn.loop import Data, Fitted, Loop, Scores, Stage
from barsmith.learn.population import Member, Population
from barsmith.learn.prepared import Prepared
from barsmith.learn.progress import Progress
from barsmith.learn.recipe import Recipe
from barsmith.learn.run import Run, section
from barsmith.learn.seeds import seeded
from barsmith.learn.validation import earned, evidence
from barsmith.market.market import Market
from barsmith.policy.encoders import MlpEncoder
from barsmith.policy.observer import Layout
from barsmith.policy.policy import Observing, Policy
from barsmith.policy.settings import MlpConfig
from barsmith.registry.model import Model
from barsmith.registry.versions import WEIGHTS_FILE, Version
from barsmith.runtime.card import Period
from barsmith.sim.arena import Arena

STEPS_PER_BAR, FEWEST_STEPS, MOST_STEPS = 0.6, 2000, 30_000


class Session(Prepared):
    def __init__(
        self,
        recipe: Recipe,
        market: Market,
        device: torch.device,
        run: Run | None = None,
        progress: Progress | None = None,
    ) -> None:
        super().__init__(recipe, market, device, run)
        self.progress = progress or Progress(visible=False)
        self.inherited: Mapping[str, Tensor] = {}
        self.seen = [Period.of(self.market.period)]
        """Add to it any other bars that went into the policy."""
        self.notes: list[str] = []
        self.report: dict[str, Any] = {}
        """Figures for the manifest, by stage."""
        self.untrained: set[str] = set()
        """The stages that ended before all their networks were updated. Their weights are never exported."""
        self._exported, self._steps_taken = False, 0

    @property
    def steps(self) -> int:
        """`--steps`, or a number that follows the amount of data."""
        by_data = min(max(self.training_rows * STEPS_PER_BAR, FEWEST_STEPS), MOST_STEPS)
        return self.recipe.steps or int(by_data // 250 * 250)

    def note(self, message: str) -> None:
        """Tell the user, and keep it in the manifest."""
        self.notes.append(message)
        self.progress.say(message)

    def build_on(self, version: Version) -> dict[str, Tensor]:
        """A version's weights, as `group/name`. Its bars count as seen, and features take its scale."""
        card, market = version.manifest.card, self.market
        card.check_timeframe(market.bars)
        weights = load_tensors(version.read(WEIGHTS_FILE))
        self.adopt_scale(section(weights, "observer"), str(version))
        self.seen += [period for period in card.seen or () if period not in self.seen]
        validation = market.between(market.first + self.training_rows, len(market.bars))
        if card.has_seen(Period.of(validation.period)):
            self.note(f"{version} has already seen these validation bars, so they flatter this version.")
        return weights

    @contextmanager
    def reusing(self, version: Version) -> Iterator[None]:
        """As `build_on`, and stages fitted in this block load the version's weights and take no steps."""
        own = self.recipe, self.run, self.inherited
        self.recipe = replace(self.recipe, init=str(version))
        self.run, self.inherited = Run(read_only=True), self.build_on(version)
        try:
            yield
        finally:
            self.recipe, self.run, self.inherited = own

    # The parts

    @cached_property
    def pretrained(self) -> nn.Module | None:
        """The chosen encoder, fitted and frozen, if it has a `pretrain(session)` that returns it so."""
        choice = self.recipe.parts.get("encoder")
        if choice is None or not hasattr(choice.part.load(), "pretrain"):
            return None
        with seeded(self.recipe.seed, "pretrained"):
            fitted: nn.Module = choice.build(self.observer.layout).pretrain(self)
        return fitted.to(self.device).eval().requires_grad_(False)

    @cached_property
    def states(self) -> Tensor:
        """What members see of each row: the observation, or a pretrained encoder's output."""
        if self.pretrained is None:
            return self.observations
        with torch.no_grad():
            return torch.cat([self.pretrained(rows) for rows in self.observations.split(tables.ROWS_AT_ONCE)])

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
    def experience(self) -> Data:
        """From the simulator, or from `--dataset` and nothing else."""
        if self.recipe.dataset:
            from barsmith.learn.offline import offline_experience

            return offline_experience(self)
        config, reward = self.config, self.recipe.parts["reward"].build()
        return Experience(
            self.states,
            self.arena(),
            reward,
            members=config.members,
            batch_size=config.batch_size,
            exploration=config.exploration,
        )

    # Learning

    def fit(self, stage: Stage[Member]) -> Fitted[Member]:
        """Train a population in the shared loop, with progress, checkpoints and resume."""
        self._check_encoder()
        population = Population(self._members(stage.name, stage.member, stage.members), self.device)
        key = stage.continues or stage.name
        if stored := self.weights.get(key) or section(self.inherited, key):
            population.load(stored, str(self.recipe.init))
        trained = bool(stored) and key not in self.untrained
        loop = Loop(stage, population, self.run, self.recipe.seed, self._steps_taken, trained)
        fitted = loop.fit(self.progress)
        self._steps_taken += loop.step
        self.weights[key] = population.state()
        self.untrained.discard(key)
        if np.isneginf(fitted.scores).all():
            self.untrained.add(key)
        scores = [score if np.isfinite(score) else None for score in fitted.scores.tolist()]
        self.report.setdefault(stage.name, {}).update(curve=fitted.curve, scores=scores)
        return fitted

    def reinforce(
        self,
        agent: Callable[[int], Agent],
        data: Data | None = None,
        name: str = "policy",
        steps: int | None = None,
    ) -> Ensemble:
        """Train agents on experience, and combine those that earn it on the validation bars."""
        config = self.config
        self.export(self.ensemble(self._members(name, agent, 1)))  # fails now, if it will, not after training
        stage = Stage(
            name,
            agent,
            data or self.experience,
            steps or self.steps,
            self.evidence,
            config.members,
            config.round_steps,
        )
        fitted = self.fit(stage)
        chosen = [] if self.untrained else earned(fitted.scores, config.min_evidence)
        self.report[name]["chosen"] = chosen
        best = (
            f"The best has validation score {fitted.scores.max():.1f} "
            f"(a t-statistic; {config.min_evidence:g} is needed)."
        )
        if chosen:
            self.note(f"Kept {len(chosen)} of {config.members} members. {best}")
        elif not self.untrained:
            self.note(f"No member did well on the validation bars, so this version stays flat. {best}")
        return self.ensemble([fitted.population.members[index] for index in chosen])

    def evidence(self, population: Population[Any]) -> Scores:
        return evidence(population, self.states, self._validation_arena)

    @cached_property
    def _validation_arena(self) -> Arena:
        return self.arena(validation=True)

    def ensemble(self, members: Sequence[Agent]) -> Ensemble:
        support = self.regularizer.support() if self.regularizer else None
        return Ensemble(self.observer, members, self.sizing, self.pretrained, support)

    def export(self, policy: Policy) -> Model:
        """The checked ONNX file. Try it on an untrained policy, to learn early that it cannot be made."""
        self._exported = True
        return build_model(
            policy,
            self.market,
            algorithm=self.recipe.algorithm,
            window=self.window,
            sizing=self.config.sizing,
            seen=self.seen,
        )

    def _check_encoder(self) -> None:
        """An encoder that cannot be exported is refused before the first stage, not after the last."""
        choice = self.recipe.parts.get("encoder")
        if choice and not self._exported and not hasattr(choice.part.load(), "pretrain"):
            with seeded(self.recipe.seed, "check"):
                self.export(Observing(self.observer, self.encoder()[0]))

    def _members(self, stage: str, build: Callable[[int], Member], count: int) -> list[Member]:
        members = []
        for index in range(count):
            with seeded(self.recipe.seed, stage, index):
                members.append(build(index))
        return members
