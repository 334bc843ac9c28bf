"""Coalescing, deadlines and reconnection."""

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc import StatusCode

from barsmith import AsyncClient
from barsmith.client import ServerError
from barsmith.core.errors import InputError, NotFoundError
from barsmith.signature import flat_account
from barsmith_server import running
from tests.serving import both_clients, eventually, request, unary


def test_concurrent_coroutines_share_a_run_and_get_their_own_answers(server, client, slow, ask):
    slow.go.set()
    asked = [ask.arguments(1500 + k % 4, accounts=flat_account(1e4 * (k + 1))) for k in range(60)]

    async def calls():
        async with AsyncClient(server.address) as many:
            bad = many.decide(**ask.arguments(symbol="USDJPY"))
            return await asyncio.gather(bad, *(many.decide(**one) for one in asked), return_exceptions=True)

    refusal, *decisions = asyncio.run(calls())
    assert isinstance(refusal, InputError) and slow.sizes == [(4, 60)]
    assert [one.reply.orders for one in decisions] == [client.decide(**one).reply.orders for one in asked]


@pytest.mark.parametrize("shared", ["client", "server"])
def test_threads_that_come_during_a_run_share_the_next(server, client, channel, slow, ask, shared):
    def call(at):
        return (
            client.decide_many([ask(at)])[0].reply if shared == "client" else unary(channel)(request(ask(at)))
        ).orders

    batcher = client._batcher if shared == "client" else server.engine.cache.get("rule@1").answer
    with ThreadPoolExecutor(9) as pool:
        first = pool.submit(call, 1500)
        assert slow.entered.wait(30)  # a lone caller went straight in
        others = pool.map(call, range(1501, 1509))
        eventually(lambda: len(batcher._waiting) == 8)
        slow.go.set()
        answers = [first.result(), *others]
    assert slow.sizes == [(1, 1), (8, 8)]
    assert answers == list(map(call, range(1500, 1509)))


@both_clients
def test_many_windows_take_several_messages(server, client, ask, kind):
    questions = [ask(at) for at in range(1000, 1150)]
    with kind(server.address) as ours:
        assert ours.decide_many([]) == []
        answers = [one.reply.orders for one in ours.decide_many(questions)]
    assert answers == [client.decide_many([one])[0].reply.orders for one in questions]


@both_clients
def test_the_listing_says_what_a_model_needs(server, rule, bars, kind):
    with kind(server.address) as ours:
        [info] = ours.models()
        assert (info.name, info.version, info.aliases, info.card) == ("rule", 1, ("latest",), rule.card)
        assert ours.models("rule@1")[0].device == "cpu"
        assert ours.predict("rule@1", bars).buy == rule.predict(bars).buy
        with pytest.raises(NotFoundError):
            ours.models("rule@2")


@both_clients
def test_a_late_reply_reaches_no_later_call(server, client, slow, ask, kind):
    slow.go.set()
    expected = client.decide_many([ask(1501)])[0].reply.orders
    with kind(server.address, timeout=1) as ours:
        for _ in range(3):  # so that a stream is open
            assert ours.decide_many([ask(1500)])[0].reply.orders != expected
        slow.go.clear()
        began = time.monotonic()
        with pytest.raises(ServerError, match="within 1 s") as late:
            ours.decide_many([ask(1500)])
        assert late.value.code == StatusCode.DEADLINE_EXCEEDED and 0.8 < time.monotonic() - began < 5
        slow.go.set()
        assert [ours.decide_many([ask(1501)])[0].reply.orders for _ in range(3)] == [expected] * 3


@both_clients
def test_a_call_outlasts_a_restart(rule, ask, kind):
    with running() as server:
        ours = kind(server.address, timeout=20)
        before = [ours.decide_many([ask()])[0].reply.orders for _ in range(3)]
    again = running(port=server.port)
    with ours, ThreadPoolExecutor() as pool:
        started = pool.submit(lambda: (time.sleep(0.3), again.__enter__()))
        try:
            assert ours.decide_many([ask()])[0].reply.orders == before[0]
        finally:
            started.result()
            again.__exit__(None, None, None)


def test_a_field_of_the_wrong_type_fails_only_its_own_call(server, client, ask):
    with pytest.raises(InputError, match="must be text"):
        client.decide(**ask.arguments(label=7))

    async def calls():
        async with AsyncClient(server.address) as many:
            questions = [ask(), ask()._replace(opening_time=2**70), ask()]
            return await asyncio.gather(
                *(many.decide_many([one]) for one in questions), return_exceptions=True
            )

    assert [type(outcome) for outcome in asyncio.run(calls())] == [list, ValueError, list]


@both_clients
def test_no_server_is_one_sentence(ask, kind):
    with socket.socket() as ours_but_deaf:
        ours_but_deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours_but_deaf.getsockname()[1]}"
        with (
            kind(address, timeout=0.3) as ours,
            pytest.raises(ServerError, match=f"No answer from {address}"),
        ):
            ours.decide_many([ask()])
    with pytest.raises(InputError, match="HOST:PORT"):
        kind("http://127.0.0.1")
