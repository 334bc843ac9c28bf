"""An ONNX network from elsewhere, as a torch module: onnxruntime runs it, and export inlines its graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import compose, helper, version_converter
from onnx.inliner import inline_local_functions
from torch import Tensor, nn

from barsmith.core.errors import InputError
from barsmith.core.storage import sha256
from barsmith.runtime.sessions import open_session
from barsmith.signature import OPSETS

PLACEHOLDER = "barsmith::Network"


class OnnxNetwork(nn.Module):
    """Call it with one tensor per input, batch first. It gives a tensor, or a tuple of several."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        try:
            model = inline_local_functions(onnx.load(path))
            onnx.checker.check_model(model)
        except (DecodeError, onnx.checker.ValidationError) as error:
            raise InputError(f"{path} is not a valid ONNX model: {str(error).splitlines()[0]}") from None
        _relax(model.graph)
        content = model.SerializeToString()
        self.key, self.session = sha256(content), open_session(content)
        self.graph = _converted(model, path).graph

    def __deepcopy__(self, memo: dict[int, Any]) -> "OnnxNetwork":
        return self  # it never changes, and a session cannot be copied

    def forward(self, *inputs: Tensor) -> Any:
        if len(inputs) != len(self.graph.input):
            raise InputError(
                f"The network takes {len(self.graph.input)} inputs, but the adapter gives {len(inputs)}."
            )
        outputs = _Call.apply(self, *map(_as_input, inputs, self.graph.input))
        return outputs[0] if len(outputs) == 1 else outputs


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, network: Any, *inputs: Tensor) -> tuple[Tensor, ...]:
        feed = {spec.name: x.detach().numpy() for spec, x in zip(network.graph.input, inputs, strict=True)}
        try:
            outputs = tuple(map(torch.from_numpy, network.session.run(None, feed)))
        except Exception as error:  # onnxruntime's errors share no narrower base
            shapes = [list(x.shape) for x in feed.values()]
            raise InputError(
                f"The network fails on inputs of shape {shapes}: {str(error).splitlines()[0]}"
            ) from None
        network.example = outputs
        return outputs

    @staticmethod
    def symbolic(graph: Any, network: Any, *inputs: Any) -> Any:
        made = graph.op(PLACEHOLDER, *inputs, key_s=network.key, outputs=len(network.example))
        for value, like in zip(made if isinstance(made, tuple) else [made], network.example, strict=True):
            value.setType(inputs[0].type().with_dtype(like.dtype).with_sizes([None, *like.shape[1:]]))
        return made


def inline(graph: onnx.GraphProto, networks: Sequence[OnnxNetwork]) -> None:
    """Replace each placeholder with its network's nodes."""
    by_key, nodes = {network.key.encode(): network for network in networks}, []
    for node in graph.node:
        if f"{node.domain}::{node.op_type}" != PLACEHOLDER:
            nodes.append(node)
            continue
        inner = compose.add_prefix_graph(by_key[node.attribute[0].s].graph, f"{node.name}/")
        nodes += _copies(node.input, [value.name for value in inner.input])
        nodes += [*inner.node, *_copies([value.name for value in inner.output], node.output)]
        graph.initializer.extend(inner.initializer)
    graph.ClearField("node")
    graph.node.extend(nodes)


def _copies(sources: Sequence[str], targets: Sequence[str]) -> list[onnx.NodeProto]:
    return [helper.make_node("Identity", [a], [b]) for a, b in zip(sources, targets, strict=True)]


def _relax(graph: onnx.GraphProto) -> None:
    """Allow any batch size, and give a classifier's probabilities as a tensor instead of a list of maps."""
    weights = {tensor.name for tensor in graph.initializer}
    for listed in [value for value in graph.input if value.name in weights]:
        graph.input.remove(listed)
    for node in graph.node:
        if node.op_type == "ZipMap":
            node.CopyFrom(helper.make_node("Identity", node.input, node.output))
            for output in graph.output:
                if output.name == node.output[0]:
                    output.CopyFrom(
                        helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, [None, None])
                    )
    graph.ClearField("value_info")
    for value in (*graph.input, *graph.output):
        for first in value.type.tensor_type.shape.dim[:1]:
            first.dim_param = "batch"


def _converted(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    for opset in model.opset_import:
        used = any(node.domain == opset.domain for node in model.graph.node)
        if used and opset.domain and opset.version > OPSETS.get(opset.domain, 0):
            raise InputError(
                f"{path} uses {opset.domain} {opset.version}, which MetaTrader's onnxruntime lacks."
            )
    try:
        return version_converter.convert_version(model, OPSETS[""])
    except (RuntimeError, version_converter.ConvertError) as error:
        cause = str(error).rpartition("failed: ")[2].strip()
        raise InputError(
            f"{path} cannot be converted to opset {OPSETS['']} ({cause}); export it with that opset."
        ) from None


def _as_input(tensor: Tensor, spec: onnx.ValueInfoProto) -> Tensor:
    wanted = [dim.dim_value or None for dim in spec.type.tensor_type.shape.dim]
    sizes = () if torch.jit.is_tracing() else zip(wanted, tensor.shape, strict=False)
    if wanted and (len(wanted) != tensor.dim() or any(size not in (None, given) for size, given in sizes)):
        raise InputError(
            f"The network's input '{spec.name}' has the shape {wanted}, "
            f"but the adapter gives {[None, *tensor.shape[1:]]}."
        )
    return tensor.to(getattr(torch, helper.tensor_dtype_to_np_dtype(spec.type.tensor_type.elem_type).name))
