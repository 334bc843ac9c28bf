"""The CPU's counterpart of a CUDA graph: a function's kernels, recorded once and replayed without Python.

In a small network, Python, vmap and autograd take as long as the arithmetic.
"""

import logging
import operator
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_aggregate

CALLS_BEFORE_RECORDING = 100  # recording takes about as long as these, so a short stage is not recorded
LONGEST_REASON = 500  # characters
SCRIPT_TYPES = {Tensor: "Tensor", float: "float", torch.device: "Device", torch.Generator: "Generator"}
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
            self.replay, self._layout = _compiled(graph), _layout(tensors)
        except Exception as error:  # for example, the loss reads a tensor's value
            self._give_up(f"{type(error).__name__}: {str(error).strip()}"[:LONGEST_REASON])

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


def _compiled(module: torch.fx.GraphModule) -> Callable[..., list[Tensor]]:
    """The graph as a TorchScript function, from source text, since torch 2.16 has no `torch.jit.trace`.

    Calling the graph's operations from Python would make a step of TD3 about 30% slower.
    """
    inputs: list[str] = []
    lines: list[str] = []
    constants: list[Any] = []

    def text(value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(text, value))}]" if value else "torch.jit.annotate(List[int], [])"
        if value is None or isinstance(value, int | str):
            return repr(value)
        if isinstance(value, torch.fx.Node):
            return f"v_{value.name}"
        constants.append(value)
        return f"c{len(constants) - 1}"

    for node in module.graph.nodes:
        target: Any = node.target
        arguments = [*map(text, node.args), *(f"{key}={text(value)}" for key, value in node.kwargs.items())]
        if node.op == "placeholder":
            inputs.append(text(node))
        elif node.op == "output":
            lines.append(f"return {arguments[0]}")
        elif node.op == "get_attr":
            lines.append(f"{text(node)} = {text(getattr(module, target))}")
        elif target is operator.getitem:
            lines.append(f"{text(node)} = {arguments[0]}[{arguments[1]}]")
        elif target is aten.detach.default or (target is aten.mul.Scalar and node.args[1] == 1):
            lines.append(f"{text(node)} = {arguments[0]}")  # autograd and vmap leave many of these
        elif not node.all_input_nodes and torch.Tag.nondeterministic_seeded not in target.tags:
            # A constant. vmap passes a number here in place of a tensor, which TorchScript would refuse.
            lines.append(f"{text(node)} = {text(target(*node.args, **node.kwargs))}.clone()")
        else:
            lines.append(f"{text(node)} = torch.ops.{target.overloadpacket}({', '.join(arguments)})")
    # TorchScript takes a dtype, a layout or a memory format as an int.
    types = (next((t for kind, t in SCRIPT_TYPES.items() if isinstance(c, kind)), "int") for c in constants)
    parameters = ", ".join([*(f"c{k}: {name}" for k, name in enumerate(types)), *inputs])
    source = "\n    ".join([f"def replay({parameters}):", *lines])
    return partial(torch.jit.CompilationUnit(source + "\n").replay, *constants)
