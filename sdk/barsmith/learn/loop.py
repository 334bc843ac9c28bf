"""The shared loop: rounds of fresh data, updates and validation, with checkpoints that resume exactly."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from barsmith.core.errors import InputError, TrainingError
from barsmith.learn.data import Data, Sampler, Samples
from barsmith.learn.folds import Folds
from barsmith.learn.population import Member, Population
from barsmith.learn.progress import Progress
from barsmith.learn.run import Run, section
from barsmith.learn.torch_setup import derive
from barsmith.learn.train_step import TrainStep

CHECKPOINT_SECONDS = 15
Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Stage(Generic[Member]):
    name: str
    member: Callable[[int], Member]
    """Builds the member with this index, counted fold by fold. torch is seeded for it."""
    data: Data
    steps: int
    score: Callable[[Population[Member]], Any] | None = None
    """A figure for each of `members`, on the held-out rows of all folds; higher is better. Without it, the
    last weights stay."""
    members: int = 1
    """In each fold."""
    round_steps: int = 250
    continues: str | None = None
    """For a trainer that works in cycles: the stage whose weights this one starts from and replaces."""
    stored: bool = True
    """Whether the version keeps this stage's weights, for `--init`."""
    inherits: bool = True
    """Whether it starts from the weights that the version of `--init` stored under its name."""
    folds: Folds | None = None
    """Each fold has `members` of its own, which draw only from its training rows. It needs `Samples`."""

    @property
    def size(self) -> int:
        return self.members * (len(self.folds) if self.folds else 1)


@dataclass(frozen=True)
class Fitted(Generic[Member]):
    population: Population[Member]
    """Each member at its best checkpoint, which is the same for one place in every fold."""
    scores: Scores
    """One for each place in a fold. Minus infinity if it has no trained checkpoint."""
    curve: list[dict[str, Any]]


class Loop(Generic[Member]):
    def __init__(
        self,
        stage: Stage[Member],
        population: Population[Member],
        run: Run,
        seed: int,
        after: int = 0,
        trained: bool = False,
    ) -> None:
        """`after` counts the steps of the earlier stages, on whose results this one builds. `trained` says
        that the population holds the weights of such a stage, or of a version."""
        self.after = after
        self.stage, self.population, self.run, self.seed = stage, population, run, derive(seed, stage.name)
        self.sampler = None
        if stage.folds:
            assert isinstance(stage.data, Samples)
            self.sampler = Sampler(stage.data, stage.folds, stage.members, population.device)
        stacked = bool(self.sampler and self.sampler.stacked)
        self.train_step = TrainStep(population, self.sampler or stage.data.sample, self.seed, stacked)
        self.step, self.best, self.scores = 0, population.state(), np.full(stage.members, -np.inf)
        self.curve: list[dict[str, Any]] = []
        periods = [each.update.every for each in self.train_step.optimizers]
        self.trained_from = 0 if trained else max(periods, default=0)
        """The first step whose weights may be kept: by then, every update has run and moved its targets."""

    def fit(self, progress: Progress) -> Fitted[Member]:
        stage = self.stage
        self._resume()
        steps = self.step if self.run.read_only else stage.steps
        if self.step > steps:
            raise InputError(
                f"This run has already taken {self.step} steps; --steps counts them all, so give more."
            )
        saved_at, saved_step = time.monotonic(), self.step
        with progress.bar(stage.name, self.step, steps) as advance:
            while self.step < steps and not progress.stopping:
                if self.step % stage.round_steps == 0:
                    self._begin_round()
                self.train_step(self.step)
                self.step += 1
                if self.step % stage.round_steps == 0:
                    self._validate()
                    if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                        saved_at, saved_step = time.monotonic(), self._save()
                advance(self.step, self.scores.max())
        if self.step != saved_step:
            self._save()
        if progress.stopping:
            raise KeyboardInterrupt(f"Stopped at step {self.step:,} of {steps:,} ({stage.name}).")
        if self.step % stage.round_steps or not self.curve:
            self._validate()  # not saved, since a longer run would not validate at this step
        self.population.load(self.best)
        self.population.train(False)
        return Fitted(self.population, self.scores, self.curve)

    def _begin_round(self) -> None:
        if self.step == 0 and not self.curve:
            self._validate()  # weights that are already trained may be the best
        with torch.no_grad():
            for member in self.population.members:
                member.begin_round(self.step)
            self.population.train(False)
            self.stage.data.refresh(self.population, self.step, np.random.default_rng([self.seed, self.step]))
            self.population.train(True)
        if self.sampler:
            self.sampler.refresh()
        self.train_step.begin_round()

    def _check_finite(self) -> None:
        sums = [tensor.sum() for tensor in self.population.tensors.values() if tensor.is_floating_point()]
        watched = self.train_step.losses() | {"weights": torch.stack(sums)}
        for name, values in watched.items():
            if not values.isfinite().all():
                raise TrainingError(
                    f"Training diverged before step {self.step:,} ({self.stage.name}: {name} not finite), "
                    "so nothing was published; try a lower learning rate."
                )

    def _validate(self) -> None:
        self._check_finite()
        scores = self._keep_best(self.step >= self.trained_from)
        losses = {name: float(loss.mean()) for name, loss in self.train_step.losses().items()}
        self.curve.append({"step": self.step, "scores": scores.round(5).tolist(), "losses": losses})

    @torch.no_grad()
    def _keep_best(self, trained: ArrayLike) -> Scores:
        """Score the present weights, and keep those that are trained and their member's best so far."""
        self.population.train(False)
        score = self.stage.score
        found = score(self.population) if score else [0.0] * self.stage.members
        scores = np.array(torch.as_tensor(found).tolist())
        self.population.train(True)
        better = np.logical_and(trained, scores >= self.scores)
        rows = torch.as_tensor(
            np.flatnonzero(np.resize(better, self.stage.size)), device=self.population.device
        )
        for name, tensor in self.population.tensors.items():
            self.best[name][rows] = tensor[rows]
        self.scores = np.where(better, scores, self.scores)
        return scores

    def _save(self) -> int:
        self._check_finite()
        groups: dict[str, Mapping[str, Tensor]] = {"now": self.population.tensors, "best": self.best}
        groups |= {"data": self.stage.data.state(), "loop": {"scores": torch.from_numpy(self.scores)}}
        groups |= {optimizer.name: optimizer.state() for optimizer in self.train_step.optimizers}
        self.run.save(self.stage.name, groups, {"step": self.step, "curve": self.curve, "after": self.after})
        return self.step

    def _resume(self) -> None:
        if (checkpoint := self.run.load(self.stage.name)) is None:
            return
        tensors, facts = checkpoint
        if facts["after"] != self.after:
            return  # an earlier stage has been trained further, so these weights and scores are out of date
        self.step, self.curve, self.scores = facts["step"], facts["curve"], tensors["loop/scores"].numpy()
        for name, tensor in self.stage.data.state().items():
            tensor.copy_(tensors[f"data/{name}"])
        if facts["format"] == 1:
            self._score_again(tensors)
        else:
            for name, tensor in self.best.items():
                tensor.copy_(tensors[f"best/{name}"])
        self.population.load(section(tensors, "now"))
        for optimizer in self.train_step.optimizers:
            optimizer.load(section(tensors, optimizer.name))
        if self.step % self.stage.round_steps:  # the sampler and a shared part are not in the checkpoint
            if self.sampler:
                self.sampler.refresh()
            with torch.no_grad():
                for member in self.population.members:
                    member.begin_round(self.step - self.step % self.stage.round_steps)

    def _score_again(self, checkpoint: Mapping[str, Tensor]) -> None:
        """Scores in format 1 included the market's drift, and untrained weights could be the best."""
        later = [point["scores"] for point in self.curve if point["step"] >= max(self.trained_from, 1)]
        best_is_trained = (np.reshape(later, (-1, len(self.scores))) == self.scores.round(5)).any(axis=0)
        self.scores = np.full(len(self.scores), -np.inf)
        self.curve = [point | {"scores": [None] * len(self.scores)} for point in self.curve]
        self._keep_best(self.trained_from == 0)
        for group, trained in (("best", best_is_trained), ("now", self.step >= self.trained_from)):
            self.population.load(section(checkpoint, group))
            self._keep_best(trained)
