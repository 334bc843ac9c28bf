"""From a policy to one self-contained ONNX file that MetaTrader's older onnxruntime also loads."""

import io
import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import TensorProto, compose, helper
from torch import Tensor, nn

from barsmith import signature
from barsmith.core.errors import BarsmithError, TrainingError
from barsmith.export.foreign import OnnxNetwork, inline
from barsmith.export.frozen_values import Reads
from barsmith.policy.policy import AccountHalf, MarketHalf
from barsmith.runtime.card import CARD_KEY, Card
from barsmith.signature import IR_VERSION, MARKET_STATE, OPSETS, Inputs, Outputs

STDOUT = 1  # its file descriptor


def to_onnx(market_half: MarketHalf, account_half: AccountHalf, card: Card, example: Inputs) -> bytes:
    """The halves are traced separately and joined, so that the file can be split again at `MARKET_STATE`."""
    accounts = {name: torch.from_numpy(values) for name, values in example._asdict().items()}
    windows = {name: accounts.pop(name) for name in Inputs._fields[:2]}
    with torch.no_grad():
        state = market_half(*windows.values())
    declared = _signature(card, state.shape[1])
    rows = {name: value.type.tensor_type.shape.dim[0].dim_param for name, value in declared.items()}
    halves = [
        _graph(traced(market_half, windows, [MARKET_STATE], rows), "market/"),
        _graph(traced(account_half, {MARKET_STATE: state} | accounts, Outputs._fields, rows), "account/"),
    ]
    networks = [module for module in market_half.modules() if isinstance(module, OnnxNetwork)]
    for half in halves:
        inline(half, networks)
    graph = helper.make_graph(
        [node for half in halves for node in half.node],
        "barsmith",
        [declared[name] for name in Inputs._fields],
        [declared[name] for name in Outputs._fields],
        [weights for half in halves for weights in half.initializer],
        value_info=[declared[MARKET_STATE]],
    )
    domains = sorted({node.domain for node in graph.node} | {""})
    if foreign := sorted({f"{n.domain}::{n.op_type}" for n in graph.node if n.domain not in OPSETS}):
        raise TrainingError(f"The policy cannot be exported: {', '.join(foreign)} is not standard ONNX.")
    model = helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
        producer_name="barsmith",
    )
    helper.set_model_props(model, {CARD_KEY: card.model_dump_json()})
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString(deterministic=True))


def _signature(card: Card, state_width: int) -> dict[str, onnx.ValueInfoProto]:
    shapes: dict[str, list[str | int]] = {
        "bars": ["windows", card.window, len(card.columns)],
        "times": ["windows", card.window],
        MARKET_STATE: ["windows", state_width],
        "window": ["accounts"],
        "accounts": ["accounts", len(signature.ACCOUNT_COLUMNS)],
        "limits": ["accounts", len(signature.LIMIT_COLUMNS)],
        "orders": ["accounts", len(signature.ORDER_COLUMNS)],
        "support": ["accounts"],
        "extras": ["accounts", len(card.extras)],
    }
    types = {"times": TensorProto.INT64, "window": TensorProto.INT64}
    return {
        name: helper.make_tensor_value_info(name, types.get(name, TensorProto.DOUBLE), shape)
        for name, shape in shapes.items()
    }


def traced(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], rows: Mapping[str, str]
) -> bytes:
    """The module as ONNX. `rows` names the first dimension of each input and output, which may vary."""
    reads = Reads()

    def with_reads(module: nn.Module, arguments: Any, result: Any) -> tuple[Tensor, ...]:
        return *(result if isinstance(result, tuple) else [result]), *reads.tensors

    with reads, module.register_forward_hook(with_reads):
        content = _exported(module, inputs, outputs, rows)
    if not reads.tensors:
        return content
    reads.check(onnx.load_from_string(content).graph)
    return _exported(module, inputs, outputs, rows)


def _exported(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], rows: Mapping[str, str]
) -> bytes:
    """The only use of the TorchScript exporter. `torch.export` takes about twenty times as long."""
    file = io.BytesIO()
    try:
        with warnings.catch_warnings(), torch.no_grad(), _without_stdout():
            warnings.simplefilter("ignore")  # `Reads` and the parity check find what tracing gets wrong
            torch.onnx.export(
                module,
                tuple(inputs.values()),
                file,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_axes={name: {0: rows[name]} for name in (*inputs, *outputs)},
                opset_version=OPSETS[""],
                dynamo=False,  # the other exporter writes opset 18 and IR 10 whatever it is asked
            )
    except BarsmithError:
        raise
    except Exception as error:
        cause = str(error).strip().splitlines()[0].split(". Please")[0].rstrip(".")
        raise TrainingError(f"The policy cannot be exported to ONNX: {cause}.") from error
    return file.getvalue()


@contextmanager
def _without_stdout() -> Iterator[None]:
    """When the exporter fails, its C++ code prints the whole graph on stdout, and no option stops it."""
    if sys.__stdout__ is None:  # a Windows program without a console
        yield
        return
    sys.__stdout__.flush()
    original = os.dup(STDOUT)
    try:
        with Path(os.devnull).open("wb") as nowhere, redirect_stdout(sys.stderr):  # a plugin's prints show
            os.dup2(nowhere.fileno(), STDOUT)
            yield
    finally:
        os.dup2(original, STDOUT)
        os.close(original)


def _graph(half: bytes, prefix: str) -> onnx.GraphProto:
    graph = onnx.load_from_string(half).graph
    for number, node in enumerate(graph.node):
        node.name, node.doc_string = str(number), ""  # both would hold the author's paths and module names
    return compose.add_prefix_graph(graph, prefix, rename_inputs=False, rename_outputs=False)
