"""The CPU's counterpart of a CUDA graph: a function's kernels, recorded once and replayed without Python.

In a small network, Python, vmap and autograd take as long as the arithmetic.
"""

import logging
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_aggregate

CALLS_BEFORE_RECORDING = 100  # recording takes about as long as these, so a short stage is not recorded
aten = torch.ops.aten
log = logging.getLogger(__name__)


class Recorded:
    """A recording is used only while it gives the function's own results, bit for bit."""

    def __init__(
        self,
        name: str,
        function: Callable[[Any], tuple[Tensor, ...]],
        rolled_back: Callable[[], AbstractContextManager[list[Tensor]]],
    ) -> None:
        """`rolled_back` undoes the side effects of its block, and lists the tensors as they were left."""
        self.name, self.function, self.rolled_back = name, function, rolled_back
        self.replay: Any = None
        self.needs_check, self._calls, self._layout = True, 0, None

    def __call__(self, batch: Any) -> tuple[Tensor, ...]:
        self._calls += 1
        if self._calls == CALLS_BEFORE_RECORDING:
            self._record(batch)
        elif self.replay and _layout(tensors := _leaves(batch)) == self._layout:
            if self.needs_check and not self._agrees(batch):
                self._give_up("the recording gives other results than the code")
            else:
                self.needs_check = False
                return self._replayed(tensors)
        return self.function(batch)

    def _record(self, batch: Any) -> None:
        from torch.fx.experimental.proxy_tensor import make_fx  # slow to import, and short runs never need it

        def flat(*tensors: Tensor) -> tuple[Tensor, ...]:
            given = iter(tensors)
            return self.function(map_aggregate(batch, lambda _: next(given)))

        tensors = _leaves(batch)
        try:
            with self.rolled_back(), warnings.catch_warnings(action="ignore"):
                graph = make_fx(flat)(*tensors)
                if any(map(_shaped_by_values, graph.graph.nodes)):
                    self._give_up("the shape of a tensor depends on the values in the batch")
                    return
                with torch.no_grad():
                    self.replay = torch.jit.trace(_pruned(graph), tuple(tensors), check_trace=False)
            self._layout = _layout(tensors)
        except Exception as error:  # the loss reads a value, or its gradient cannot be traced (LayerNorm's)
            self._give_up(f"{type(error).__name__}: {error}".splitlines()[0])

    def _give_up(self, reason: str) -> None:
        self.replay = None
        log.info("The loss '%s' runs without a recording, which is slower: %s", self.name, reason)

    def _replayed(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        with torch.no_grad(), torch.jit.optimized_execution(False):  # or it would rearrange the arithmetic
            return tuple(self.replay(*tensors))

    def _agrees(self, batch: Any) -> bool:
        with self.rolled_back() as effects:
            expected = self.function(batch)
        try:
            with self.rolled_back() as replayed_effects:
                found = self._replayed(_leaves(batch))
        except RuntimeError:
            return False
        return all(map(torch.equal, (*expected, *effects), (*found, *replayed_effects)))


def _leaves(batch: Any) -> list[Any]:
    leaves: list[Any] = []
    map_aggregate(batch, leaves.append)
    return leaves


def _layout(tensors: Sequence[Tensor]) -> Any:
    return [(each.shape, each.stride()) for each in tensors]


def _shaped_by_values(node: torch.fx.Node) -> bool:
    """Such as `errors[mask]`, whose length a recording would fix."""
    if node.target is aten.index.Tensor:
        return any(index.meta["val"].dtype == torch.bool for index in node.all_input_nodes[1:])
    return torch.Tag.dynamic_output_shape in getattr(node.target, "tags", ())


def _pruned(module: torch.fx.GraphModule) -> torch.fx.GraphModule:
    """Without the operations that change nothing, which autograd and vmap leave behind."""
    for node in list(module.graph.nodes):
        if node.target is aten.detach.default or (node.target is aten.mul.Scalar and node.args[1] == 1):
            node.replace_all_uses_with(node.args[0])
            module.graph.erase_node(node)
    module.recompile()
    return module
