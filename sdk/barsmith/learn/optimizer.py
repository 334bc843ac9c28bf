"""One `Update` carried out on a whole population."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.swa_utils import get_ema_multi_avg_fn

from barsmith.learn.learner import Update
from barsmith.learn.population import Population

PIECES = 24  # on a GPU; see `_split`


class Optimizer:
    def __init__(self, update: Update, population: Population[Any], stacked: bool = False) -> None:
        self.stacked = stacked
        self.update, self.population, self.name = update, population, update.loss.__name__
        self.on_gpu = population.device.type == "cuda"
        self.leaves = [leaf for leaf in population.leaves(update.trains) if leaf.requires_grad]
        self._piece = max(4096, sum(leaf.numel() for leaf in self.leaves) // PIECES // 1024 * 1024)
        self.moments = [[torch.zeros_like(leaf) for leaf in self.leaves] for _ in range(2)]
        self._weights, self._first, self._second = map(self._split, (self.leaves, *self.moments))
        self._counts = torch.zeros(len(self._weights), device=population.device)
        self._count_list = list(self._counts.unbind())
        self._targets, self._live = (
            self._split(population.leaves(pair[side] for pair in update.targets)) for side in range(2)
        )
        self._move_targets = get_ema_multi_avg_fn(1 - update.tau)
        self._rate = torch.zeros((), device=population.device)
        self.loss = torch.zeros(len(population), device=population.device)
        self._ones = torch.ones_like(self.loss)

    def schedule(self, step: int) -> None:
        if callable(self.update.learning_rate):
            self._rate.fill_(self.update.learning_rate(step))

    def losses_on(self, batch: Any) -> Tensor:
        if self.stacked:
            return self.population.map(self.name, each=[batch])
        return self.population.map(self.name, batch)

    def differentiate(self, batch: Any) -> tuple[Tensor, ...]:
        """Each member's loss, then the gradients."""
        loss = self.losses_on(batch)
        # Asking for these gradients alone skips the work for every other network in the loss.
        gradients = torch.autograd.grad(loss, self.leaves, self._ones, materialize_grads=True)
        return loss, *(gradient.contiguous() for gradient in gradients)

    def step(self, loss: Tensor, *gradients: Tensor) -> None:
        rate = self.update.learning_rate
        with torch.no_grad():
            self.loss.copy_(loss)
            adam(
                self._weights,
                self._split(gradients),
                self._first,
                self._second,
                [],
                self._count_list,
                fused=True,
                capturable=self.on_gpu,
                decoupled_weight_decay=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self._rate if callable(rate) else rate,
                weight_decay=self.update.weight_decay,
                eps=1e-8,
                maximize=False,
            )
            if self._targets:
                self._move_targets(self._targets, self._live, None)

    def flush_tiny(self) -> None:
        """Set tiny values to zero before they become denormal, which makes a CPU many times slower."""
        for tensors, least in ((self._weights + self._targets + self._first, 1e-12), (self._second, 1e-30)):
            for tensor in tensors:
                tensor.masked_fill_(tensor.abs() < least, 0)

    def state(self) -> dict[str, Tensor]:
        moments = {
            f"{order}.{k}": moment for order, each in enumerate(self.moments) for k, moment in enumerate(each)
        }
        return moments | {"count": self._counts[0]}

    def load(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])
        self._counts.copy_(state["count"])

    def _split(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """torch's fused kernels use one GPU block for a small tensor. Split into pieces, it gets more."""
        if not self.on_gpu:
            return [tensor.detach() for tensor in tensors]
        return [piece for tensor in tensors for piece in tensor.detach().view(-1).split(self._piece)]
