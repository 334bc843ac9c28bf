"""One training step: draw a batch and run the updates that are due. On a GPU it is one CUDA graph."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from barsmith.learn.learner import Noise
from barsmith.learn.optimizer import Optimizer
from barsmith.learn.population import Population
from barsmith.learn.recording import Recorded
from barsmith.learn.torch_setup import derive

WARM_UP_STEPS = 2  # before a graph is captured, so that libraries have allocated their workspaces
Due = tuple[Optimizer, ...]


class TrainStep:
    """A step's randomness depends only on the seed and its number, so a resumed run repeats it exactly."""

    def __init__(
        self,
        population: Population[Any],
        sample: Callable[[torch.Generator], Any],
        seed: int,
        stacked: bool = False,
    ) -> None:
        """A `stacked` batch has a row for each member. Otherwise all members share it."""
        self.population, self.sample, device = population, sample, population.device
        self.optimizers = [Optimizer(update, population, stacked) for update in population.first.updates()]
        self._sampling = torch.Generator(device)
        self._generators = {derive(seed, "batches"): self._sampling}
        for path, noise in population.first.named_modules():
            if isinstance(noise, Noise):
                noise.generator = self._generators[derive(seed, path)] = torch.Generator(device)
        self._own = list(self._generators.values())
        on_gpu = device.type == "cuda"
        dropout = torch.default_generator
        if on_gpu:
            dropout = torch.cuda.default_generators[torch.cuda.current_device()]
        self._generators[derive(seed, "dropout")] = dropout
        self._graphs: dict[Due, torch.cuda.CUDAGraph] = {}
        self._warm_ups: Counter[Due] = Counter()
        self._stream = torch.cuda.Stream() if on_gpu else None
        self.can_capture = on_gpu
        recorded = [] if on_gpu else self.optimizers
        self.recordings = {
            each: Recorded(each.name, each.differentiate, self._rolled_back) for each in recorded
        }
        with self._rolled_back():
            for optimizer in self.optimizers:  # finds out, before the first step, if members can run stacked
                optimizer.losses_on(sample(self._sampling))

    def begin_round(self) -> None:
        """A member may now have changed something that a recording holds as a constant."""
        for recording in self.recordings.values():
            recording.needs_check = True

    def __call__(self, step: int) -> None:
        for seed, generator in self._generators.items():
            generator.manual_seed(seed + step)
        due = tuple(each for each in self.optimizers if (step + 1) % each.update.every == 0)
        for optimizer in due:
            optimizer.schedule(step)
        if self._stream is None and step % 50 == 0:
            for optimizer in self.optimizers:
                optimizer.flush_tiny()
        if not self.can_capture or not due:
            self._run(due)
        elif self._warm_ups[due] < WARM_UP_STEPS:
            self._warm_up(due)
        else:
            (self._graphs.get(due) or self._capture(due)).replay()

    def losses(self) -> dict[str, Tensor]:
        """The latest of each loss, per member."""
        return {optimizer.name: optimizer.loss for optimizer in self.optimizers}

    def _run(self, due: Due) -> None:
        batch = self.sample(self._sampling)
        for optimizer in due:
            optimizer.step(*self.recordings.get(optimizer, optimizer.differentiate)(batch))

    @contextmanager
    def _rolled_back(self) -> Iterator[list[Tensor]]:
        """Restores members and generators after the block. The list holds the tensors as it left them."""
        before = self.population.state()
        draws = {generator: generator.get_state() for generator in self._generators.values()}
        left: list[Tensor] = []
        try:
            yield left
        finally:
            left += self.population.state().values()
            self.population.load(before)
            for generator, state in draws.items():
                generator.set_state(state)

    def _warm_up(self, due: Due) -> None:
        """A real step that also checks for synchronisation with the GPU, which a graph cannot capture."""
        assert self._stream is not None
        self._warm_ups[due] += 1
        self._stream.wait_stream(torch.cuda.current_stream())
        with warnings.catch_warnings(record=True) as caught, torch.cuda.stream(self._stream):
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                self._run(due)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        torch.cuda.current_stream().wait_stream(self._stream)
        self.can_capture = not any("called a synchronizing" in str(warning.message) for warning in caught)

    def _capture(self, due: Due) -> torch.cuda.CUDAGraph:
        graph = self._graphs[due] = torch.cuda.CUDAGraph()
        for generator in self._own:
            graph.register_generator_state(generator)
        with torch.cuda.graph(graph, stream=self._stream):
            self._run(due)
        return graph
