"""Where a server is and how to reach it: what both clients share."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import grpc
from grpc import StatusCode

from barsmith.client.statuses import ServerError, error_of
from barsmith.core.errors import BarsmithError, CorruptError, InputError
from barsmith.core.storage import read_versioned
from barsmith.runtime.card import Card
from barsmith.runtime.halt import Halt
from barsmith.signature import SIGNATURE_VERSION
from barsmith_proto import DECISIONS, v1

DEFAULT_ADDRESS = "127.0.0.1:50051"
TOKEN_VARIABLE = "BARSMITH_TOKEN"
RETRYABLE = (StatusCode.UNAVAILABLE, StatusCode.CANCELLED, StatusCode.DEADLINE_EXCEEDED)
"""Calls are stateless, so these are tried again until the caller's deadline."""
RETRY_PAUSE = 0.05  # seconds between tries
CHANNEL_OPTIONS = (
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),  # a connection of its own, so that clients spread over workers
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.keepalive_time_ms", 60_000),
)
File = str | PathLike[str] | None


class ModelInfo(NamedTuple):
    """`card` has what a request needs: `symbol`, `timeframe`, `clock`, and `window` bars."""

    name: str
    version: int
    aliases: tuple[str, ...]
    halt: Halt
    device: str
    card: Card

    @staticmethod
    def request(model: str) -> Any:
        if not isinstance(model, str):
            raise InputError(f"A server is asked for a model by name, such as 'eur@live', not for {model!r}.")
        return v1.ListModelsRequest(model=model)

    @classmethod
    def of(cls, info: Any) -> Self:
        if not info.card:
            raise CorruptError(f"{info.name} is halted, and none of its versions can be read.")
        card = Card.parse(read_versioned(info.card, SIGNATURE_VERSION, f"The card of {info.name}"))
        return cls(info.name, info.version, tuple(info.aliases), Halt(info.halt), info.device, card)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Connection:
    address: str = DEFAULT_ADDRESS
    timeout: float = 5.0
    """Seconds that a call may take, reconnecting included."""
    token: str | None = field(default=None, repr=False)
    """Default: the variable BARSMITH_TOKEN."""
    tls: bool | None = None
    """Default: on if a certificate is given, or if a token would leave this machine unencrypted."""
    ca: File = None
    """The PEM certificate to trust. Default: the public authorities."""
    certificate: File = None
    """With `key`, this client's PEM files for mutual TLS."""
    key: File = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.:\[\]-]+:\d{1,5}", self.address):
            raise InputError(
                f"A server's address is HOST:PORT, such as {DEFAULT_ADDRESS}, not {self.address!r}."
            )
        if bool(self.certificate) != bool(self.key):
            raise InputError("A client's certificate and its key must be given together.")

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        token = (self.token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError("This is not a token that `barsmith tokens create` printed.")
        return (("authorization", f"Bearer {token}"),) if token else ()

    def channel(self, api: Any) -> Any:
        """`api` is `grpc` or `grpc.aio`."""
        exposed = self.metadata and not is_loopback(self.address.rpartition(":")[0])
        if not (self.ca or self.certificate or exposed if self.tls is None else self.tls):
            return api.insecure_channel(self.address, CHANNEL_OPTIONS)
        files = (Path(file).read_bytes() if file else None for file in (self.ca, self.key, self.certificate))
        return api.secure_channel(self.address, grpc.ssl_channel_credentials(*files), CHANNEL_OPTIONS)

    def error(self, failure: Any) -> BarsmithError:
        """What to tell the caller about a `grpc.RpcError`, or about a timeout if there is none."""
        status = failure.code() if failure else StatusCode.DEADLINE_EXCEEDED
        if status not in RETRYABLE:
            return error_of(status, failure.details())
        details = failure.details() if status == StatusCode.UNAVAILABLE else ""
        last = details.rpartition(": ")[2]
        if "handshake failed" in details.lower():  # gRPC ends that message with "OK"
            last = "the TLS handshake failed"
        cause = f" ({' '.join(last.split())})" if last else ""  # Windows' errors hold line breaks
        return ServerError(
            f"No answer from {self.address} within {self.timeout:g} s{cause}: "
            "check that `barsmith serve` runs there, and whether it uses TLS.",
            status,
        )


def can_retry(failure: Any, seconds_left: float) -> bool:
    """After a `grpc.RpcError`, or after a timeout if there is none."""
    return (failure is None or failure.code() in RETRYABLE) and seconds_left >= 2 * RETRY_PAUSE


def method(kind: Any, name: str) -> Any:
    """A method of `barsmith.v1.Decisions`. `kind` is a channel's `unary_unary` or `stream_stream`."""
    described = DECISIONS.methods_by_name[name]
    request, reply = (getattr(v1, one.name) for one in (described.input_type, described.output_type))
    return kind(f"/{DECISIONS.full_name}/{name}", request.SerializeToString, reply.FromString)
