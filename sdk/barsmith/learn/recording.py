"""The CPU's counterpart of a CUDA graph: a function's kernels, recorded once and replayed without Python.

In a small network, Python, vmap and autograd take as long as the arithmetic.
"""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

PATIENCE = 100  # calls; recording takes about as long, so a short stage goes without
aten = torch.ops.aten


class Recorded:
    """A recording is trusted only while it gives the function's own results, bit for bit."""

    def __init__(
        self,
        function: Callable[[Any], tuple[Tensor, ...]],
        undone: Callable[[], AbstractContextManager[list[Tensor]]],
    ) -> None:
        """`undone` takes back the side effects of its block, and then lists what they had been."""
        self.function, self.undone = function, undone
        self.replay: Any = None
        self.doubted, self._calls, self._layout = True, 0, None

    def __call__(self, batch: Any) -> tuple[Tensor, ...]:
        self._calls += 1
        if self._calls == PATIENCE:
            self._record(batch)
        elif self.replay and _layout(batch) == self._layout:
            if self.doubted and not self._agrees(batch):
                self.replay = None
            else:
                self.doubted = False
                return self._replayed(batch)
        return self.function(batch)

    def _record(self, batch: Any) -> None:
        from torch.fx.experimental.proxy_tensor import make_fx

        tensors, structure = tree_flatten(batch)
        try:
            with self.undone(), warnings.catch_warnings(action="ignore"):
                graph = make_fx(lambda *flat: self.function(tree_unflatten(flat, structure)))(*tensors)
                if any(map(_shaped_by_values, graph.graph.nodes)):
                    return
                with torch.no_grad():
                    self.replay = torch.jit.trace(_pruned(graph), tuple(tensors), check_trace=False)
        except Exception:
            return  # it reads a value, or has a gradient that cannot be traced (LayerNorm's, a convolution's)
        self._layout = _layout(batch)

    def _replayed(self, batch: Any) -> tuple[Tensor, ...]:
        with torch.no_grad(), torch.jit.optimized_execution(False):  # or it would rearrange the arithmetic
            return tuple(self.replay(*tree_flatten(batch)[0]))

    def _agrees(self, batch: Any) -> bool:
        with self.undone() as effects:
            expected = self.function(batch)
        try:
            with self.undone() as replayed_effects:
                found = self._replayed(batch)
        except RuntimeError:
            return False
        return all(map(torch.equal, (*expected, *effects), (*found, *replayed_effects)))


def _layout(batch: Any) -> Any:
    return [(each.shape, each.stride()) for each in tree_flatten(batch)[0]]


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
