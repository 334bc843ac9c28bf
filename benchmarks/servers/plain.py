"""Plain unary calls of ready-made messages, the same for any gRPC server."""

import selectors
import socket
import struct
import threading
import time
from collections.abc import Sequence
from itertools import count

import grpc

DECIDE, INFER = "/barsmith.v1.Decisions/Decide", "/inference.GRPCInferenceService/ModelInfer"
DATA, HEADERS, RST_STREAM, SETTINGS, END_STREAM, END_HEADERS = 0, 1, 3, 4, 1, 4
LARGEST_FRAME = 16_384


def calls_a_second(
    port: int, path: str, messages: Sequence[bytes], seconds: float, callers: int = 64
) -> float:
    """On one connection, each caller calling again as soon as it is answered."""
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        method, numbers = channel.unary_unary(path), count()
        method(messages[0], timeout=30)
        finished, failures = threading.Semaphore(0), []

        def call(last: grpc.Future | None = None) -> None:
            if last and last.exception():
                failures.append(last.exception())
            if failures or time.perf_counter() > began + seconds:
                finished.release()
            else:
                method.future(messages[next(numbers) % len(messages)], timeout=30).add_done_callback(call)

        began = time.perf_counter()
        for _ in range(callers):
            call()
        for _ in range(callers):
            finished.acquire()
        if failures:
            raise RuntimeError(failures[0])
        return next(numbers) / (time.perf_counter() - began)


def whole_call(path: str, message: bytes) -> bytes:
    """A connection's every byte in one write, as the EA sends it."""
    fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "127.0.0.1"}
    fields |= {"content-type": "application/grpc", "te": "trailers"}
    headers = b"".join(
        b"\0" + bytes([len(k)]) + k.encode() + bytes([len(v)]) + v.encode() for k, v in fields.items()
    )
    body = struct.pack(">BI", 0, len(message)) + message
    frames = [_frame(SETTINGS, 0, 0, b""), _frame(HEADERS, END_HEADERS, 1, headers)]
    for start in range(0, len(body), LARGEST_FRAME):
        last = start + LARGEST_FRAME >= len(body)
        frames.append(_frame(DATA, END_STREAM * last, 1, body[start : start + LARGEST_FRAME]))
    return b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"".join(frames)


def burst(port: int, calls: Sequence[bytes]) -> tuple[float, int]:
    """Each call on a fresh connection, all at once: the seconds until the last ended, and how many failed."""
    began, answered = time.perf_counter(), 0
    with selectors.DefaultSelector() as selector:
        for call in calls:
            connection = socket.create_connection(("127.0.0.1", port), timeout=30)
            connection.sendall(call)
            connection.setblocking(False)
            selector.register(connection, selectors.EVENT_READ, bytearray())
        while selector.get_map() and (events := selector.select(30)):
            for key, _ in events:
                try:
                    received = key.fileobj.recv(65_536)
                except ConnectionError:
                    received = b""
                key.data.extend(received)
                if (outcome := _outcome(key.data)) is not None or not received:
                    answered += bool(outcome)
                    selector.unregister(key.fileobj)
                    key.fileobj.close()
        for key in selector.get_map().values():
            key.fileobj.close()
    return time.perf_counter() - began, len(calls) - answered


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def _outcome(received: bytearray) -> bool | None:
    """Whether a message came before the call ended; None while it has not. A refusal has no message."""
    at, message = 0, False
    while at + 9 <= len(received):
        kind, flags = received[at + 3 : at + 5]
        message |= kind == DATA
        if kind == RST_STREAM or (kind == HEADERS and flags & END_STREAM):
            return message
        at += 9 + int.from_bytes(received[at : at + 3])
    return None
