"""Training the models of a walk-forward or a search. Each is kept on disk until all have finished.

studies/HASH.zip    one finished model; the hash covers everything that decides it
"""

import json
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch

from barsmith.core.errors import BarsmithError, NotFoundError
from barsmith.core.storage import discard, home, replacing, sha256, write_atomically
from barsmith.core.stored import Stored, opened
from barsmith.learn.catalog import catalog
from barsmith.learn.progress import Progress
from barsmith.learn.recipe import Recipe, RecipeOptions
from barsmith.learn.run import identity
from barsmith.learn.torch_setup import pick_device
from barsmith.learn.training import fit, new_session
from barsmith.learn.training_data import trainable
from barsmith.market.market import Market
from barsmith.registry.model import Model
from barsmith.registry.publishing import register
from barsmith.registry.versions import MODEL_FILE, WEIGHTS_FILE
from barsmith.runtime.card import Period
from barsmith.workflows.folds import Fold
from barsmith.workflows.workers import Run, Workers, workers

ORIGIN_FILE = "origin.json"


class TrainingFacts(Stored):
    recipe: dict[str, Any]
    training: dict[str, Any]
    notes: tuple[str, ...]


class Trained(NamedTuple):
    content: bytes
    weights: bytes
    origin: TrainingFacts


@dataclass(frozen=True)
class PortableRecipe:
    """A recipe in a form that any process can follow."""

    recipe: dict[str, Any]
    plugins: dict[str, bytes]
    """The source of each one-file plugin, by its path."""

    @classmethod
    def of(cls, algorithm: str, options: RecipeOptions, **changes: Any) -> "PortableRecipe":
        resolved, asked = options.resolve(algorithm, **changes), [file.resolve() for file in options.plugins]
        choices = [resolved.trainer, *resolved.parts.values(), *resolved.features.values()]
        used = {Path(catalog().plugins[choice.part.plugin].version) for choice in choices}
        needed = [file for file in catalog().files if file in used or file in asked]
        return cls(resolved.dump(), {str(file): file.read_bytes() for file in needed})

    @property
    def plugin_hashes(self) -> dict[str, str]:
        return {path: sha256(source) for path, source in self.plugins.items()}

    def digest(self, *more: Any) -> str:
        facts = [self.recipe, sorted(self.plugin_hashes.values()), *more]
        return sha256(json.dumps(facts, sort_keys=True, default=str).encode())

    def resolve(self) -> Recipe:
        """A worker loads the plugins from their source, since it may be on another machine."""
        try:
            return Recipe.resolve(**self.recipe)
        except NotFoundError:
            for path, source in self.plugins.items():
                copy = Path(_scratch().name, sha256(source)[:16], Path(path).name)
                write_atomically(copy, source)
                catalog().add_file(
                    path if Path(path).is_file() and Path(path).read_bytes() == source else copy
                )
            return Recipe.resolve(**self.recipe)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="barsmith-", ignore_cleanup_errors=True)


@dataclass(frozen=True)
class Job:
    """One model. Its market ends with its training bars, so it cannot see its test."""

    method: PortableRecipe
    market: Market
    device: str
    also_seen: tuple[Period, ...] = ()

    @cached_property
    def path(self) -> Path:
        market, plugins = self.market, catalog().plugins.values()
        versions = sorted(plugin.version for plugin in plugins if not Path(plugin.version).is_absolute())
        facts = identity(self.method.resolve(), market), market.first, self.device, self.also_seen, versions
        return home() / "studies" / f"{self.method.digest(*facts)[:32]}.zip"

    def __call__(self) -> Trained:
        recipe, threads = self.method.resolve(), torch.get_num_threads()
        torch.set_num_threads(1)  # sums depend on how they are split, and results must not depend on workers
        try:
            result = fit(new_session(recipe, self.market, self.device, also_seen=self.also_seen))
        finally:
            torch.set_num_threads(threads)
        return Trained(result.model.content, result.weights, TrainingFacts(**result.provenance))

    def publish(self, trained: Trained, name: str, **training: Any) -> Model:
        origin = trained.origin.model_dump(exclude={"format"})
        origin["training"] |= training
        return register(Model(trained.content), name, self.market, trained.weights, **origin)


class JobRunner:
    """Trains jobs, skipping those that an interrupted study had finished."""

    def __init__(self, run: Run, device: str, progress: Progress) -> None:
        self.run, self.device, self.progress = run, device, progress
        self.kept: set[Path] = set()

    def job(
        self, method: PortableRecipe, market: Market, fold: Fold, also_seen: tuple[Period, ...] = ()
    ) -> Job:
        market = trainable(market.between(fold.train_first, fold.train_stop), method.resolve().trainer.config)
        return Job(method, market, self.device, also_seen)

    def train(self, jobs: Sequence[Job]) -> list[Trained]:
        """The first failure ends them all."""
        done = {}
        for index, result in self.attempt(jobs):
            if isinstance(result, BarsmithError):
                raise result
            done[index] = result
        return [done[index] for index in range(len(jobs))]

    def attempt(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Trained | BarsmithError]]:
        """Each job's index and its model or its failure, in the order that they end."""
        waiting: dict[Path, list[int]] = {}
        for index, job in enumerate(jobs):
            if job.path.exists():
                yield index, _load(job.path)
            else:
                waiting.setdefault(job.path, []).append(index)
        self.kept |= {job.path for job in jobs}
        if finished := len(jobs) - sum(map(len, waiting.values())):
            self.progress.say(f"{finished} of {len(jobs)} models were already trained.")
        paths = list(waiting)
        for count, (which, result) in enumerate(self.run([jobs[waiting[path][0]] for path in paths]), 1):
            if isinstance(result, Trained):
                _save(paths[which], result)
                self.progress.say(f"Trained {count} of {len(paths)} models.")
            yield from ((index, result) for index in waiting[paths[which]])


@contextmanager
def job_runner(where: Workers) -> Iterator[JobRunner]:
    """On Ray, `auto` means the CPU, since a job gets a GPU only by asking for one."""
    on_ray = {"auto": "cpu", "cuda": "cuda"} if where.ray else {}
    device = on_ray.get(where.device) or pick_device(where.device).type
    with workers(device, where.jobs, where.ray) as run:
        yield (runner := JobRunner(run, device, Progress(where.progress)))
    for path in runner.kept:
        discard(path)


def _save(path: Path, trained: Trained) -> None:
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(MODEL_FILE, trained.content)
        archive.writestr(WEIGHTS_FILE, trained.weights)
        archive.writestr(ORIGIN_FILE, trained.origin.model_dump_json())


def _load(path: Path) -> Trained:
    with opened(path) as archive:
        origin = TrainingFacts.read(archive.read(ORIGIN_FILE), str(path))
        return Trained(archive.read(MODEL_FILE), archive.read(WEIGHTS_FILE), origin)
