"""The Open Inference Protocol: the artifact's own tensors, through the same checks, halt and journal."""

import math
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from barsmith.client.statuses import decision_of
from barsmith.core.errors import BarsmithError, InputError
from barsmith.registry.versions import LIVE
from barsmith.runtime.card import Card
from barsmith.runtime.question import MAX_QUESTIONS, Question
from barsmith.signature import ACCOUNT_COLUMNS, BAR_COLUMNS, LIMIT_COLUMNS, ORDER_COLUMNS, Inputs
from barsmith_proto import inference, v1
from barsmith_server.engine import Engine

DTYPES = {"FP64": "<f8", "INT64": "<i8", "BOOL": "?"}
Tensors = dict[str, tuple[str, tuple[int, ...]]]


def input_tensors(bars: int) -> Tensors:
    return {
        "bars": ("FP64", (-1, bars, len(BAR_COLUMNS))),
        "times": ("INT64", (-1, bars)),
        "window": ("INT64", (-1,)),
        "accounts": ("FP64", (-1, len(ACCOUNT_COLUMNS))),
        "limits": ("FP64", (-1, len(LIMIT_COLUMNS))),
    }


def output_tensors(extras: int) -> Tensors:
    return {
        "orders": ("FP64", (-1, len(ORDER_COLUMNS))),
        "support": ("FP64", (-1,)),
        "extras": ("FP64", (-1, extras)),
        "hold": ("BOOL", (-1,)),
    }


class InferenceService:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def ServerLive(self, _: Any) -> Any:
        return inference.ServerLiveResponse(live=True)

    def ServerReady(self, _: Any) -> Any:
        return inference.ServerReadyResponse(ready=True)

    def ServerMetadata(self, _: Any) -> Any:
        return inference.ServerMetadataResponse(name="barsmith", version=version("barsmith"))

    def ModelReady(self, request: Any) -> Any:
        try:
            self._engine.cache.get(_reference(request.name, request.version))
        except BarsmithError:
            return inference.ModelReadyResponse(ready=False)
        return inference.ModelReadyResponse(ready=True)

    def ModelMetadata(self, request: Any) -> Any:
        loaded = self._engine.cache.get(_reference(request.name, request.version))
        inputs, outputs = (
            [{"name": name, "datatype": kind, "shape": shape} for name, (kind, shape) in tensors.items()]
            for tensors in (input_tensors(loaded.card.window), output_tensors(len(loaded.card.extras)))
        )
        return inference.ModelMetadataResponse(
            name=loaded.version.name,
            versions=[str(loaded.version.number)],
            platform="onnx_onnxv1",
            inputs=inputs,
            outputs=outputs,
            properties=_market(loaded.card) | {"card": loaded.card.model_dump_json()},
        )

    def ModelInfer(self, request: Any) -> Any:
        model = _reference(request.model_name, request.model_version)
        market, inputs = self._market_of(model), _inputs(request)
        offered = output_tensors(extras=-1)
        wanted = [output.name for output in request.outputs] or list(offered)
        if not set(wanted) <= offered.keys() or len(wanted) > len(offered):
            raise InputError(f"The outputs are {', '.join(offered)}.")
        fields: dict[str, Any] = market | {"label": ""}
        fields |= {key: request.parameters[key].string_param for key in fields if key in request.parameters}
        fields["history"] = "history" in request.parameters and request.parameters["history"].bool_param

        batch, rows = v1.Batch(), []
        for window in np.unique(inputs.window):
            rows.append(own := np.flatnonzero(inputs.window == window))
            arrays = inputs.bars[window], inputs.times[window], inputs.accounts[own], inputs.limits[own]
            batch.requests.add(**Question.of(model, *arrays, extras=True, **fields)._asdict())
        decisions = [decision_of(reply) for reply in self._engine.decide(batch).replies]
        parts = [(*one.outputs, np.full(len(one.support), one.hold)) for one in decisions]
        order = np.concatenate(rows).argsort()
        columns = (np.concatenate(each)[order] for each in zip(*parts, strict=True))
        found = dict(zip(offered, columns, strict=True))

        first = decisions[0]
        response = inference.ModelInferResponse(
            model_name=first.name, model_version=str(first.version), id=request.id
        )
        response.parameters["halt"].string_param = first.halt.name.lower()
        blocked = next((one.blocked for one in decisions if one.blocked), "")
        response.parameters["blocked"].string_param = blocked
        for name in wanted:
            datatype, values = offered[name][0], found[name]
            tensor = response.outputs.add(name=name, datatype=datatype, shape=values.shape)
            if request.raw_input_contents:
                response.raw_output_contents.append(values.tobytes())
            else:
                _contents(tensor).extend(values.ravel().tolist())
        return response

    def _market_of(self, model: str) -> dict[str, str]:
        try:
            return _market(self._engine.cache.get(model).card)
        except BarsmithError:  # the decision is then the same refusal, or a halt
            return dict.fromkeys(("symbol", "timeframe", "clock"), "")


def _reference(name: str, tag: str) -> str:
    return name if "@" in name and not tag else f"{name}@{tag or LIVE}"


def _market(card: Card) -> dict[str, str]:
    return {"symbol": card.symbol.name, "timeframe": card.timeframe, "clock": card.clock}


def _contents(tensor: Any) -> Any:
    return getattr(tensor.contents, f"{tensor.datatype.lower()}_contents")


def _inputs(request: Any) -> Inputs:
    raw = list(request.raw_input_contents) or [None] * len(request.inputs)
    names = sorted(tensor.name for tensor in request.inputs)
    if names != sorted(Inputs._fields) or len(raw) != len(names):
        raise InputError(f"The inputs are {', '.join(Inputs._fields)}, each given once.")
    arrays = {one.name: _array(one, content) for one, content in zip(request.inputs, raw, strict=True)}
    inputs = Inputs(**arrays)
    if not 0 < len(inputs.bars) <= MAX_QUESTIONS or inputs.bars.shape[:2] != inputs.times.shape:
        raise InputError(f"Bars and times must hold the same windows, from 1 to {MAX_QUESTIONS:,} of them.")
    if not len(inputs.window) == len(inputs.accounts) == len(inputs.limits) > 0:
        raise InputError("The inputs window, accounts and limits need a row for each account.")
    if inputs.window.min() < 0 or inputs.window.max() >= len(inputs.bars):
        raise InputError(f"The input window must hold numbers from 0 to {len(inputs.bars) - 1}.")
    return inputs


def _array(tensor: Any, raw: bytes | None) -> NDArray[Any]:
    datatype, shape = input_tensors(bars=-1)[tensor.name]
    fits = len(tensor.shape) == len(shape) and all(
        size > 0 and wanted in (-1, size) for size, wanted in zip(tensor.shape, shape, strict=True)
    )
    if tensor.datatype != datatype or not fits:
        raise InputError(
            f"The input {tensor.name} must be {datatype}, of the shape {list(shape)}, and not empty."
        )
    content = np.array(_contents(tensor), DTYPES[datatype]).tobytes() if raw is None else raw
    if len(content) != math.prod(tensor.shape) * np.dtype(DTYPES[datatype]).itemsize:
        raise InputError(f"The contents of the input {tensor.name} do not fill its shape.")
    return np.frombuffer(content, DTYPES[datatype]).reshape(tensor.shape)
