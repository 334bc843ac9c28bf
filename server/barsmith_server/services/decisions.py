"""`barsmith.v1.Decisions`."""

from collections.abc import Iterator
from threading import Lock
from typing import Any

import grpc
from grpc import StatusCode

from barsmith.client.statuses import ServerError, decision_of
from barsmith_proto import v1
from barsmith_server.engine import Engine
from barsmith_server.services.handlers import NO_TOKEN, Received
from barsmith_server.tokens import Authenticator

MAX_STREAMS = 512


class DecisionsService:
    def __init__(self, engine: Engine, auth: Authenticator) -> None:
        self._engine, self._auth, self._lock, self._draining = engine, auth, Lock(), False
        self._busy: dict[grpc.ServicerContext, bool] = {}  # every open stream

    def Decide(self, request: Any) -> Any:
        return decision_of(self._engine.decide(v1.Batch(requests=[request])).replies[0]).reply

    def DecideBatch(self, batch: Received) -> Any:
        return self._engine.decide(*batch)

    def DecideStream(self, batches: Iterator[Received], context: grpc.ServicerContext) -> Iterator[Any]:
        with self._lock:
            if len(self._busy) >= MAX_STREAMS:
                raise ServerError(
                    f"The server has its limit of {MAX_STREAMS} streams open.", StatusCode.RESOURCE_EXHAUSTED
                )
            self._busy[context] = False
        try:
            while not self._draining and (batch := next(batches, None)) is not None:
                self._busy[context] = True
                if not self._auth.admits(context.invocation_metadata()):  # revoked since the stream opened
                    raise ServerError(NO_TOKEN, StatusCode.UNAUTHENTICATED)
                yield self._engine.decide(*batch)
                self._busy[context] = False
        finally:
            del self._busy[context]
        if self._draining:
            raise ServerError("The server is stopping.", StatusCode.UNAVAILABLE)

    def ListModels(self, request: Any) -> Any:
        return v1.ListModelsReply(models=self._engine.listing(request.model))

    def drain(self) -> None:
        """End idle streams now, and the others once they have answered."""
        self._draining = True
        for context, busy in self._busy.copy().items():
            if not busy:
                context.cancel()
