"""Finds the values that a trace would freeze into the file.

A trace records tensor operations only. Whatever Python reads from a tensor, for an `if` or as a number, keeps
the value that it had for the example. The tracer warns of each such read, but of a size or a weight too, and
those do no harm. So each tensor that was read becomes an output, and the graph shows what it depends on.
"""

import inspect
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from barsmith.core.errors import TrainingError
from barsmith.export import foreign

UNWARNED = {"__index__", "equal", "allclose", "is_nonzero", "data"}  # reads that the tracer does not warn of
PRINTING = {"__repr__", "__format__"}
TRUSTED = ("torch.nn.modules.", "torch.distributions.", foreign.__name__)
"""Modules that read values only to check their arguments, or that export themselves in another way."""
SIZED_BY_VALUES = {"NonZero", "Unique", "Compress"}


class Reads(TorchFunctionMode):
    """Collects the tensors that Python reads during a trace, and the author's line for each."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: list[Tensor] = []
        self.places: list[str] = []

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = "data" if function == Tensor.data.__get__ else function.__name__  # type: ignore[attr-defined]
        kwargs = kwargs or {}
        if not torch.jit.is_tracing() or name in PRINTING:
            return function(*args, **kwargs)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", torch.jit.TracerWarning)
            result = function(*args, **kwargs)
            warned = any(each.category is torch.jit.TracerWarning for each in caught)
            if (warned or name in UNWARNED) and (place := _authors_line()):
                for tensor in _read_by(name, [*args, *kwargs.values()], result):
                    self.tensors.append(tensor.clone())
                    self.places.append(place)
        return result

    def check(self, graph: onnx.GraphProto) -> None:
        """`graph` has the tensors as its last outputs."""
        varying = _varying(graph)
        for output, place in zip(graph.output[-len(self.places) :], self.places, strict=True):
            if output.name in varying:
                raise TrainingError(
                    f"The policy cannot be exported: {place} reads a tensor's value in Python, as `if`, "
                    "`max()`, `float()` and `.item()` do. The file would keep one answer for all bars. "
                    "Use tensor operations, such as torch.where and torch.maximum."
                )


def _read_by(name: str, arguments: list[Any], result: Any) -> list[Tensor]:
    if name == "__len__":
        return [torch.as_tensor(arguments[0].size(0))]
    if name in UNWARNED or not (list(_tensors(result)) or name == "__setitem__"):
        return list(_tensors(arguments))
    # An operation on a tensor, which took some other argument as a number: torch.tensor([x.max()]).
    others = arguments[1:] if isinstance(arguments[0], Tensor) else arguments
    return [tensor for tensor in _tensors(others) if tensor.numel() == 1]


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _tensors(each)


def _authors_line() -> str | None:
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(TRUSTED):
            break
        if module != __name__ and module.partition(".")[0] not in ("torch", "numpy"):
            return f"{frame.f_code.co_filename}, line {line},"
    return None


def _varying(graph: onnx.GraphProto) -> set[str]:
    """The names whose values depend on the values of the inputs, and not only on their shapes."""
    varying, varying_shape = {each.name for each in graph.input}, set[str]()
    for node in graph.node:
        sources = varying_shape if node.op_type in ("Shape", "Size") else varying
        if sources.intersection(node.input) or node.op_type in ("If", "Loop"):
            varying.update(node.output)
            bounds = node.input[1:] if node.op_type == "Slice" else ()
            if (
                node.op_type in SIZED_BY_VALUES
                or varying_shape.intersection(node.input)
                or varying.intersection(bounds)
            ):
                varying_shape.update(node.output)
    return varying
