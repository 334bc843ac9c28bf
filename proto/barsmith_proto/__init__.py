"""The messages of `barsmith.v1` and of the Open Inference Protocol.

They are built from a descriptor set, which any protobuf release reads, in a pool of their own, so that they
can share a process with tritonclient's. After editing a .proto file, run in this folder:

    python -m grpc_tools.protoc -I. -o descriptors.binpb barsmith.proto inference.proto
"""

from importlib.resources import files
from types import SimpleNamespace

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

POOL = descriptor_pool.DescriptorPool()
_stored = (files(__name__) / "descriptors.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_stored).file:
    POOL.Add(_file)


def _messages(file: str) -> SimpleNamespace:
    described = POOL.FindFileByName(file).message_types_by_name
    return SimpleNamespace(**{name: message_factory.GetMessageClass(one) for name, one in described.items()})


v1, inference = _messages("barsmith.proto"), _messages("inference.proto")
DECISIONS = POOL.FindServiceByName("barsmith.v1.Decisions")
INFERENCE = POOL.FindServiceByName("inference.GRPCInferenceService")
