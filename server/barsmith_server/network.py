"""Where a server may listen, and with what certificates."""

import errno
import os
import socket
import ssl
import sys

import grpc

from barsmith.client.connection import is_loopback
from barsmith.core.errors import InputError
from barsmith.core.storage import home
from barsmith_server.settings import Settings
from barsmith_server.tokens import Tokens


def checked_address(settings: Settings) -> Settings:
    """With a numeric host and a free port. Given a name, gRPC may bind only one of its addresses."""
    try:
        found = socket.getaddrinfo(settings.host.strip("[]"), settings.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError(f"{settings.host!r} is not an address or the name of one.") from None
    family, *_, address = min(found, key=lambda one: one[0] != socket.AF_INET)  # EAs speak IPv4
    settings = settings.model_copy(update={"host": address[0]})
    if needs_tokens(settings) and not Tokens(home()).read():
        raise InputError(
            f"Listening on {settings.host} would let anyone on the network call: "
            "run `barsmith tokens create NAME` first, or pass --client-ca."
        )
    try:
        with socket.socket(family) as probe:
            if os.name != "nt":  # on Windows this option would share a port that is in use
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
            return settings.model_copy(update={"port": probe.getsockname()[1]})
    except OSError as error:
        raise port_error(f"listen on {address_of(settings)}", error, "--port") from None


def port_error(purpose: str, error: OSError, option: str) -> InputError:
    advice = ""
    if error.errno == errno.EADDRINUSE:
        advice = f" One `barsmith serve` answers for every model; if none runs, pass another {option}."
    elif error.errno == errno.EACCES:
        advice = (
            f" The port is reserved: pass another {option}, from 1024 to 49151. On Windows, Hyper-V, WSL and "
            "Docker reserve ranges of ports, which `netsh interface ipv4 show excludedportrange "
            "protocol=tcp` lists."
        )
    return InputError(f"Cannot {purpose}: {str(error.strerror).rstrip('.')}.{advice}")


def address_of(settings: Settings) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"{host}:{settings.port}"


def needs_tokens(settings: Settings) -> bool:
    return not (is_loopback(settings.host) or settings.client_ca)


def credentials(settings: Settings) -> grpc.ServerCredentials | None:
    if not (settings.certificate and settings.key):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # gRPC would say only that it cannot bind
    try:
        context.load_cert_chain(settings.certificate, settings.key, password="")
    except ssl.SSLError:
        raise InputError(
            f"{settings.certificate} and {settings.key} are not a PEM certificate and its unencrypted key."
        ) from None
    authority = None
    if settings.client_ca:
        try:
            context.load_verify_locations(settings.client_ca)
        except ssl.SSLError:
            raise InputError(f"{settings.client_ca} is not a PEM certificate.") from None
        authority = settings.client_ca.read_bytes()
    pair = settings.key.read_bytes(), settings.certificate.read_bytes()
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=bool(authority))


def allow_connections(count: int) -> None:
    """Each connection is an open file, and a shell's usual limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = count if hard == resource.RLIM_INFINITY else min(count, hard)
        if soft != resource.RLIM_INFINITY and soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
