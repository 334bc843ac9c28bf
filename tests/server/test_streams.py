"""Overload, streams and shutdown."""

import time
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import grpc
from grpc import StatusCode

from barsmith.client.connection import method
from barsmith.runtime.question import pack
from barsmith_server import running
from tests.serving import Waiting, eventually, request, unary


def test_overload_is_refused_at_once(rule, slow, ask):
    with running(max_calls=4) as server, grpc.insecure_channel(server.address) as channel:
        calls = [unary(channel).future(request(ask())) for _ in range(10)]
        eventually(lambda: sum(call.done() for call in calls) == 6)  # while the model is still held
        slow.go.set()
        codes = [call.code() for call in calls]
    assert (codes.count(StatusCode.OK), codes.count(StatusCode.RESOURCE_EXHAUSTED)) == (4, 6)


def test_a_stream_answers_in_order_and_streams_are_limited(channel, server, client, ask, monkeypatch):
    monkeypatch.setattr("barsmith_server.services.decisions.MAX_STREAMS", 1)
    questions, batches = [ask(at) for at in range(1500, 1505)], SimpleQueue()
    for question in questions:
        batches.put(pack(iter([question])))
    stream = method(channel.stream_stream, "DecideStream")
    first = stream(iter(batches.get, None))
    assert [next(first).replies[0].orders for _ in questions] == [
        one.reply.orders for one in client.decide_many(questions)
    ]
    assert stream(iter([])).code() == StatusCode.RESOURCE_EXHAUSTED
    with Waiting(server.address) as ours:  # it makes do with plain calls
        assert ours.decide_many(questions)
    batches.put(None)
    assert first.code() == StatusCode.OK


def test_shutdown_answers_calls_under_way_and_waits_for_no_idle_stream(rule, slow, ask):
    with running(grace=60) as server, Waiting(server.address) as idle, ThreadPoolExecutor() as pool:
        slow.go.set()
        idle.decide_many([ask()])
        slow.go.clear(), slow.entered.clear()
        with grpc.insecure_channel(server.address) as channel:
            call = unary(channel).future(request(ask()))
            assert slow.entered.wait(30)
            stopping = pool.submit(server.stop)
            time.sleep(0.2)
            assert not stopping.done()
            slow.go.set()
            assert call.result().orders
            stopping.result(timeout=20)
