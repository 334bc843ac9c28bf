"""The Open Inference Protocol, reflection, the Triton layout and the descriptors."""

from importlib.resources import files

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from grpc import StatusCode
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from hypothesis import given
from hypothesis import strategies as st

from barsmith import Registry
from barsmith.signature import Inputs, flat_account
from barsmith_proto import inference
from tests.runtime.test_checks import PROPERTY
from tests.serving import LIMITS


def call(channel, name, message=None, /, **fields):
    message = message or getattr(inference, f"{name}Request")(**fields)
    reply = channel.unary_unary(f"/inference.GRPCInferenceService/{name}")(message.SerializeToString())
    return getattr(inference, f"{name}Response").FromString(reply)


@pytest.fixture
def inputs(ask):
    bars, times = (
        np.stack([ask.arguments(at)[key] for at in (1500, 1488, 1502)]) for key in ("bars", "times")
    )
    accounts = flat_account(1e4) * np.arange(1.0, 5)[:, None]
    return Inputs(bars, times, np.array([2, 0, 1, 2]), accounts, np.tile(LIMITS, (4, 1)))


def infer_request(inputs, raw=True, history=True, **fields):
    request = inference.ModelInferRequest(**{"model_name": "rule", "model_version": "1", "id": "7"} | fields)
    request.parameters["history"].bool_param = history
    for name, array in inputs._asdict().items():
        datatype = "FP64" if array.dtype.kind == "f" else "INT64"
        tensor = request.inputs.add(name=name, datatype=datatype, shape=array.shape)
        if raw:
            request.raw_input_contents.append(array.tobytes())
        else:
            getattr(tensor.contents, f"{datatype.lower()}_contents").extend(array.ravel().tolist())
    return request


def test_inference_gives_the_files_outputs_in_the_form_that_was_asked(channel, rule, inputs):
    expected, raw = rule.run(inputs), call(channel, "ModelInfer", infer_request(inputs))
    assert (raw.model_name, raw.model_version, raw.id) == ("rule", "1", "7")
    assert [tensor.name for tensor in raw.outputs] == ["orders", "support", "extras", "hold"]
    assert list(raw.raw_output_contents) == [*(array.tobytes() for array in expected), bytes([0, 0, 1, 0])]
    typed = call(channel, "ModelInfer", infer_request(inputs, raw=False, outputs=[{"name": "orders"}]))
    assert [list(tensor.contents.fp64_contents) for tensor in typed.outputs] == [
        expected.orders.ravel().tolist()
    ]


def test_inference_obeys_checks_aliases_and_halts(cli, channel, rule, inputs):
    with pytest.raises(grpc.RpcError, match="trades EURUSD"):
        call(channel, "ModelInfer", infer_request(inputs, parameters={"symbol": {"string_param": "XAUUSD"}}))
    assert not call(channel, "ModelReady", name="rule").ready  # no version is live yet
    Registry().promote(rule.version)
    assert call(channel, "ModelReady", name="rule").ready
    cli("models", "halt", "rule", "--flatten")
    reply = call(channel, "ModelInfer", infer_request(inputs, model_version=""))
    assert reply.parameters["halt"].string_param == "flatten" and not any(reply.raw_output_contents[0])


def test_metadata_describes_the_signature(channel):
    assert call(channel, "ServerLive").live and call(channel, "ServerReady").ready
    assert call(channel, "ServerMetadata").name == "barsmith"
    model = call(channel, "ModelMetadata", name="rule", version="latest")
    assert [tensor.name for tensor in model.inputs] == list(Inputs._fields)
    assert (model.inputs[0].shape, model.versions, model.properties["timeframe"]) == (
        [-1, 256, 5],
        ["1"],
        "H1",
    )


@PROPERTY
@given(data=st.data())
def test_malformed_tensors_get_a_reason(channel, inputs, data):
    request, which = infer_request(inputs), data.draw(st.integers(0, 4))
    tensor, sizes = request.inputs[which], st.integers(-2, 6) | st.integers(-(2**63), 2**63 - 1)
    match data.draw(st.sampled_from(["shape", "type", "name", "contents", "window", "missing"])):
        case "shape":
            tensor.shape[:] = data.draw(st.lists(sizes, max_size=4))
        case "type":
            tensor.datatype = data.draw(st.sampled_from(["FP32", "INT64", "FP64", "BYTES", ""]))
        case "name":
            tensor.name = data.draw(st.sampled_from([*Inputs._fields, "other"]))
        case "contents":
            request.raw_input_contents[which] = data.draw(st.binary(max_size=40))
        case "window":
            request.raw_input_contents[2] = np.array([0, 1, 2, data.draw(sizes)]).tobytes()
        case "missing":
            del request.raw_input_contents[which]
    try:
        assert call(channel, "ModelInfer", request).outputs[0].shape == [4, 6]
    except grpc.RpcError as refusal:
        assert refusal.code() == StatusCode.INVALID_ARGUMENT, refusal.details()


def test_reflection_describes_every_service(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    pool = DescriptorPool(database)
    methods = {
        method.name for name in database.get_services() for method in pool.FindServiceByName(name).methods
    }
    assert methods >= {"Decide", "DecideStream", "ModelInfer", "Check", "ServerReflectionInfo"}


def test_the_descriptors_are_those_of_the_proto_files(tmp_path):
    protoc, folder = pytest.importorskip("grpc_tools.protoc"), files("barsmith_proto")
    assert (
        protoc.main(["", f"-I{folder}", f"-o{tmp_path / 'fresh'}", "barsmith.proto", "inference.proto"]) == 0
    )
    fresh, stored = (
        FileDescriptorSet.FromString(one.read_bytes())
        for one in (tmp_path / "fresh", folder / "descriptors.binpb")
    )
    assert fresh == stored


def test_the_triton_layout_holds_the_file_and_serves_only_the_version_last_added(
    cli, rule, publish, tmp_path
):
    publish()
    for model in ("rule@2", "rule@1"):
        assert cli("models", "triton", model, "--out", tmp_path / "triton", "--device", "cuda").exit_code == 0
    config = (tmp_path / "triton/rule/config.pbtxt").read_text()
    assert "versions: [1]" in config and "dims: [-1, 256, 5]" in config and "use_tf32" in config
    assert (tmp_path / "triton/rule/1/model.onnx").read_bytes() == rule.content
    (tmp_path / "triton/rule/2/model.onnx").write_text("someone else's")
    assert "is already there" in cli("models", "triton", "rule@2", "--out", tmp_path / "triton").stderr
