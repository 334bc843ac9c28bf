"""One process's gRPC server."""

import gc
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import grpc
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from barsmith.client import Client
from barsmith.core.errors import InputError
from barsmith.core.storage import home
from barsmith.runtime.question import MESSAGE_BYTES
from barsmith_proto import DECISIONS, INFERENCE
from barsmith_server.engine import Engine
from barsmith_server.network import address_of, allow_connections, checked_address, credentials, needs_tokens
from barsmith_server.services.decisions import MAX_STREAMS, DecisionsService
from barsmith_server.services.handlers import AuthInterceptor, handlers
from barsmith_server.services.inference import InferenceService
from barsmith_server.settings import Settings
from barsmith_server.tokens import Authenticator, Tokens

CALL_THREADS = 64  # each waits for its batch, so this is also the largest batch of unary calls
SERVICES = (
    DECISIONS,
    INFERENCE,
    health_pb2.DESCRIPTOR.services_by_name["Health"],
    reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"],
)


class Server:
    """Listens from its creation until `stop`. `settings` have passed `checked_address`."""

    def __init__(self, settings: Settings, *, own_process: bool = True) -> None:
        self.settings, self.address, self.port = settings, address_of(settings), settings.port
        tls = credentials(settings)
        allow_connections(2 * settings.max_calls + 1024)
        # Once it has freed a block this large, glibc reuses smaller ones instead of mapping each anew.
        bytes(4 << 20)
        self._auth = Authenticator(Tokens(home().resolve()), always=needs_tokens(settings))
        self.engine = Engine(settings)
        try:
            if own_process:
                self.engine.preload()
                gc.freeze()  # otherwise garbage collection would scan every imported object in a burst
            self._grpc = self._build()
            try:
                if tls:
                    self._grpc.add_secure_port(self.address, tls)
                else:
                    self._grpc.add_insecure_port(self.address)
            except RuntimeError:
                raise InputError(f"Cannot listen on {self.address}: another program has taken it.") from None
            self._grpc.start()
        except BaseException:
            self.engine.close()
            raise

    def client(self, **options: Any) -> Client:
        """A client that this server accepts, whatever tokens are set."""
        return Client(self.address, token=self._auth.own_token, **options)

    def stop(self) -> None:
        """Take no new calls, and answer those under way."""
        self._health.enter_graceful_shutdown()
        stopped = self._grpc.stop(self.settings.grace)
        self._decisions.drain()
        stopped.wait()
        for pool in self._pools:
            pool.shutdown()
        self.engine.close()

    def _build(self) -> grpc.Server:
        self._decisions, self._health = DecisionsService(self.engine, self._auth), health.HealthServicer()
        # Health checks have threads of their own, so they are answered during a burst.
        others, calls, streams = self._pools = [
            ThreadPoolExecutor(threads, "barsmith") for threads in (8, CALL_THREADS, MAX_STREAMS + 8)
        ]
        server = grpc.server(
            others,
            [
                handlers(self._decisions, DECISIONS, calls, streams),
                handlers(InferenceService(self.engine), INFERENCE, calls, streams),
            ],
            [AuthInterceptor(self._auth, self.engine.warn)],
            _options(self.settings),
            maximum_concurrent_rpcs=self.settings.max_calls,
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        for service in (DECISIONS, INFERENCE):
            self._health.set(service.full_name, health_pb2.HealthCheckResponse.SERVING)
        reflection.enable_server_reflection([service.full_name for service in SERVICES], server, _described())
        return server


@contextmanager
def running(**settings: Any) -> Iterator[Server]:
    """A server in this process. By default: a free loopback port, the CPU, no journal."""
    chosen = Settings.parse({"port": 0, "device": "cpu", "journal_mb": 0} | settings)
    server = Server(checked_address(chosen), own_process=False)
    try:
        yield server
    finally:
        server.stop()


def _options(settings: Settings) -> list[tuple[str, int]]:
    backlog = 16 * max(settings.max_calls, 4096)  # past its own limit, gRPC cancels calls with no reason
    return [
        ("grpc.so_reuseport", int(settings.workers > 1)),
        ("grpc.max_receive_message_length", MESSAGE_BYTES),
        ("grpc.server.max_pending_requests", backlog),
        ("grpc.server.max_pending_requests_hard_limit", backlog),
        ("grpc.keepalive_time_ms", 60_000),  # a client that has vanished must not keep a thread
        ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ]


@cache
def _described() -> DescriptorPool:
    pool = DescriptorPool()
    for service in SERVICES:
        pool.AddSerializedFile(service.file.serialized_pb)
    return pool
