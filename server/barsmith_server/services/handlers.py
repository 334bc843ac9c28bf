"""Builds gRPC's handlers from a class with a method for each RPC, and checks each call's token."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, NoReturn

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

from barsmith.client.statuses import ServerError, status_of
from barsmith.core.errors import BarsmithError, InputError
from barsmith_proto import v1
from barsmith_server import metrics
from barsmith_server.engine import MAX_REASON_LENGTH
from barsmith_server.logs import Throttled, log
from barsmith_server.tokens import Authenticator

NO_TOKEN = "This server needs a valid token; `barsmith tokens create NAME` on its machine makes one."


def handlers(
    service: object, described: ServiceDescriptor, calls: ThreadPoolExecutor, streams: ThreadPoolExecutor
) -> grpc.GenericRpcHandler:
    """Each open stream holds a thread, so streams have a pool of their own.

    grpcio calls this option experimental. With one shared pool, a burst of 2,000 calls starts nine times
    the threads, takes more CPU time, and blocks health checks.
    """
    found: dict[str, Any] = {}
    for method in described.methods:
        answer, parse = getattr(service, method.name), _parser(GetMessageClass(method.input_type))
        if method.client_streaming:
            behaviour, pool = _streaming(answer, parse), streams
            found[method.name] = grpc.stream_stream_rpc_method_handler(behaviour)
        else:
            behaviour, pool = _unary(answer, parse), calls
            found[method.name] = grpc.unary_unary_rpc_method_handler(behaviour)
        behaviour.experimental_thread_pool = pool
    return grpc.method_handlers_generic_handler(described.full_name, found)


class Received(NamedTuple):
    message: Any
    wire: bytes


def _parser(message: Any) -> Callable[[bytes], Any]:
    """A `Batch` comes with its bytes, which the journal keeps as they are."""

    def parse(content: bytes) -> Any:
        try:
            parsed = message.FromString(content)
        except DecodeError:
            raise InputError(f"The message is not a {message.DESCRIPTOR.full_name}.") from None
        return Received(parsed, content) if message is v1.Batch else parsed

    return parse


def _unary(answer: Callable[[Any], Any], parse: Callable[[bytes], Any]) -> Any:
    def call(content: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            return bytes(answer(parse(content)).SerializeToString())
        except Exception as error:
            _abort(context, error)

    return call


def _streaming(answer: Callable[..., Iterator[Any]], parse: Callable[[bytes], Any]) -> Any:
    def call(contents: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        try:
            for reply in answer(map(parse, contents), context):
                yield reply.SerializeToString()
        except grpc.RpcError:  # the client has gone
            return
        except Exception as error:
            _abort(context, error)

    return call


def _abort(context: grpc.ServicerContext, error: Exception) -> NoReturn:
    if not isinstance(error, BarsmithError):
        log("fault", logging.ERROR, trace=True)
        error = ServerError("The server failed; its log has the cause.")
    context.abort(status_of(error), str(error)[:MAX_REASON_LENGTH])


class AuthInterceptor(grpc.ServerInterceptor):
    """Refuses a call before its message is read. Health checks need no token."""

    def __init__(self, auth: Authenticator, warn: Throttled) -> None:
        def refuse(_: Iterator[bytes], context: grpc.ServicerContext) -> NoReturn:
            metrics.REFUSALS.labels(StatusCode.UNAUTHENTICATED.name).inc()
            warn("unauthenticated", peer=context.peer())
            context.abort(StatusCode.UNAUTHENTICATED, NO_TOKEN)

        self._auth = auth
        self._refusal: Any = grpc.stream_unary_rpc_method_handler(refuse)

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        call = handler_call_details
        if call.method.startswith("/grpc.health.") or self._auth.admits(call.invocation_metadata):
            return continuation(call)
        return self._refusal
