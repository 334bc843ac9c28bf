"""The MQL5 gRPC client, against grpcio and against servers that send awkward bytes."""

import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import numpy as np
import pytest

from barsmith_proto import v1
from tests.metatrader.standin import program
from tests.metatrader.standin.compiler import check_dialect

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, CONTINUATION = 0, 1, 3, 4, 6, 7, 9
OK, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE = 0, 4, 13, 14
REASON = "Zoë's 100% of 円: " + "long " * 60


def call(probe, request=b""):
    probe.given.append(request)
    status = probe.event("OnCall")
    assert probe.open_sockets == 0
    return status, probe.gave.pop(), probe.log.pop()


@pytest.fixture(scope="module")
def port():
    methods = {
        "Call": lambda request, context: request[::-1],
        "Token": lambda request, context: dict(context.invocation_metadata())["authorization"].encode(),
        "Refuse": lambda request, context: context.abort(grpc.StatusCode.INVALID_ARGUMENT, REASON),
        "Late": lambda request, context: time.sleep(0.6) or b"late",
    }
    handlers = {name: grpc.unary_unary_rpc_method_handler(method) for name, method in methods.items()}
    server = grpc.server(
        ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("test.Service", handlers)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield port
    server.stop(0)


@pytest.fixture
def answering(probe):
    """Calls a server that sends the given bytes and then closes."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = probe(Port=listener.getsockname()[1])

        def serve(content):
            with listener.accept()[0] as connection, suppress(OSError):
                connection.sendall(content)
                connection.shutdown(socket.SHUT_WR)
                while connection.recv(65536):
                    pass

        def exchange(content):
            thread = threading.Thread(target=serve, args=(content,))
            thread.start()
            try:
                return call(client)
            finally:
                thread.join()

        yield exchange


def frame(kind, flags=0, payload=b"", stream=1):
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def header(name, value, first=b"\x00"):
    return first + bytes([len(name)]) + name + bytes([len(value)]) + value


OPENING = frame(SETTINGS, 0, struct.pack(">HI", 0xFE03, 1), 0) + frame(HEADERS, 4, b"\x20\x88")
MESSAGE = b"\x00\x00\x00\x00\x02hi"
TRAILERS = header(b"grpc-status", b"0", b"\x40") + b"\x0f\x10\x82\xff\xff" + header(b"grpc-message", b"")
AWKWARD = (
    OPENING
    + frame(PING, 0, bytes(8), 0)
    + frame(RST_STREAM, 0, bytes(4), 3)
    + frame(99, 0, b"unknown")
    + frame(DATA, 8, b"\x03" + MESSAGE[:3] + bytes(3))
    + frame(GOAWAY, 0, struct.pack(">II", 1, 0), 0)
    + frame(DATA, 0, MESSAGE[3:])
    + frame(HEADERS, 1 | 8 | 32, b"\x01" + bytes(5) + TRAILERS[:6] + b"\x00")
    + frame(CONTINUATION, 4, TRAILERS[6:])
)


@pytest.mark.parametrize(
    "quirks",
    [
        0,
        program.SHORT_WRITES | program.SHORT_READS,
        program.WHOLE_READS | program.FALSE_ONE | program.SHORT_WRITES,
    ],
)
@pytest.mark.parametrize("size", [0, 1, 16_380, 65_531, 200_000])
def test_messages_of_any_size_over_awkward_sockets(quirks, size, port, probe):
    request = np.random.default_rng(size).bytes(size)
    assert call(probe(Port=port, quirks=quirks), request) == (OK, request[::-1], "")


@pytest.mark.parametrize("length", [119, 120, 121, 500])
def test_tokens_of_any_length(length, port, probe):
    client = probe(Port=port, Method="/test.Service/Token", Token="t" * length)
    assert call(client)[1] == b"Bearer " + b"t" * length


def test_a_refusal_keeps_its_status_and_reason(port, probe):
    assert call(probe(Port=port, Method="/test.Service/Refuse")) == (3, b"", REASON)
    assert call(probe(Port=port, Method="/test.Service/Missing"))[0] == 12


def test_a_late_reply_is_never_taken_for_the_next(port, probe):
    assert call(probe(Port=port, Method="/test.Service/Late", TimeoutMs=100))[:2] == (DEADLINE_EXCEEDED, b"")
    assert call(probe(Port=port), b"ab")[1] == b"ba"


def test_a_silent_server_and_a_missing_one(probe):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = probe(Port=listener.getsockname()[1], TimeoutMs=100)
        assert call(client)[0] == DEADLINE_EXCEEDED
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        status, _, error = call(probe(Port=unused.getsockname()[1]))
    assert (status, "Is the server running?" in error) == (UNAVAILABLE, True)


def test_error_4014_names_its_causes(new_broker, port, probe):
    status, _, error = call(probe(new_broker(tester=True), Port=port))
    assert status == UNAVAILABLE
    assert all(cause in error for cause in ("4014", "Tools > Options", "Strategy Tester"))


def test_padding_continuation_and_frames_for_others(answering):
    assert answering(AWKWARD) == (OK, b"hi", "")


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", INTERNAL),
        (OPENING + frame(DATA, 0, MESSAGE) + frame(HEADERS, 5, b"\x88"), INTERNAL),
        (OPENING + frame(DATA, 0, MESSAGE[:-1]) + frame(HEADERS, 5, TRAILERS), INTERNAL),
        (OPENING + frame(HEADERS, 5, TRAILERS), INTERNAL),
        (OPENING + frame(DATA, 0, bytes(16384)) * 260, INTERNAL),
        (OPENING + frame(RST_STREAM, 0, bytes(4)), UNAVAILABLE),
        (OPENING + frame(GOAWAY, 0, bytes(8), 0), UNAVAILABLE),
    ],
    ids=["http 1", "no status", "short message", "no message", "endless", "reset", "going away"],
)
def test_a_broken_reply_is_a_failure(content, status, answering):
    assert answering(content)[:2] == (status, b"")


def test_a_reply_cut_anywhere_is_a_failure(answering):
    assert {answering(AWKWARD[:length])[:2] for length in range(len(AWKWARD))} == {(UNAVAILABLE, b"")}


def damaged(content, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        copy = np.frombuffer(content, np.uint8).copy()
        copy[rng.integers(len(copy), size=2)] = rng.choice(
            [0, 1, 0x25, 0x7F, 0x80, 0xFF, rng.integers(256)], 2
        )
        yield copy.tobytes()


def test_damaged_frames_never_stop_the_program(answering):
    assert {answering(content)[0] for content in damaged(AWKWARD, 1000)} >= {OK, INTERNAL, UNAVAILABLE}


def test_damaged_decisions_never_stop_the_program(probe):
    client = probe()

    def parses(content):
        client.given.append(content)
        return client.event("OnParse")

    def reply(*orders):
        numbers = {"orders": np.array(orders, float).tobytes(), "support": np.ones(1).tobytes()}
        return v1.DecideReply(name="é", version=300, hold=True, id="x", extra_names=["a"], **numbers)

    good = reply(1, 2, 3, 0, 0, 0).SerializeToString()
    assert parses(good + b"\xa1\x06" + bytes(8) + b"\xa5\x06" + bytes(4))  # fields of a later release
    for bad in (reply(np.nan, 0, 0, 0, 0, 0), reply(-1, 0, 0, 0, 0, 0), reply(1, 2, 3)):
        assert not parses(bad.SerializeToString())
    assert {parses(content) for content in damaged(good, 3000)} == {0, 1}


@pytest.mark.parametrize(
    "code",
    ["auto x = 1;", "int group = 1;", "a->b;", "x = strlen(y);", "void F(int a[]) {}", "ulong s[] = {1, n};"],
)
def test_what_only_cpp_allows_is_refused(code):
    with pytest.raises(AssertionError):
        check_dialect(code, "example")
