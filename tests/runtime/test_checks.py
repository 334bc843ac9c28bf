"""Requests that mean nothing are refused with a reason, and harm no other."""

import ctypes
import sys

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import barsmith
from barsmith.client import Decision, ServerError
from barsmith.core.errors import InputError
from barsmith.runtime.question import MAX_QUESTIONS, MESSAGE_BYTES, pack
from barsmith.signature import Inputs, flat_account
from barsmith_proto import v1
from tests.serving import LIMITS, request, unary

PROPERTY = settings(
    max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


def changed(array, at, value):
    array = array.copy()
    array[at] = value
    return array


def faults(ask):
    good = ask.arguments()
    bars, times, account = good["bars"], good["times"], good["accounts"]
    return [
        ("trades EURUSD", ask(symbol="GBPUSD")),
        ("trades H1 bars", ask(timeframe="M15")),
        ("Unknown timeframe", ask(timeframe="hourly")),
        ("Unknown time zone", ask(clock="../Mars")),
        ("must name its symbol", ask(clock="")),
        ("needs 256 closed bars, not 255", ask(1500, 255)),
        ("newest first", ask(bars=bars[::-1], times=times[::-1])),
        ("is repeated", ask(times=changed(times, 9, times[8]))),
        ("out of order", ask(times=changed(times, 9, times[2]))),
        ("spaced like M5", ask(times=times[0] + 300 * np.arange(256))),
        ("spaced like H4", ask(times=times[0] + 14_400 * np.arange(256))),
        ("seconds since 1970", ask(times=times * 1000)),
        ("closed bars only", ask(opening_time=times[-1])),
        ("not finite", ask(bars=changed(bars, (5, 3), np.nan))),
        ("not finite", ask(bars=changed(bars, (5, 1), np.inf))),
        ("not finite", ask(bars=changed(bars, (5, 4), np.nan))),
        ("impossible: open", ask(bars=changed(bars, (5, 2), 0))),
        ("impossible: open", ask(bars=changed(bars, (5, 4), -1))),
        ("impossible: open", ask(bars=bars[:, [0, 2, 1, 3, 4]])),
        ("cannot be those of this model's symbol", ask(bars=bars * 1800)),
        ("equity is 0", ask(accounts=flat_account(0))),
        ("equity is nan", ask(accounts=flat_account(np.nan))),
        ("(row 2): buy_lots is -1", ask(accounts=[account, changed(account, 1, -1)])),
        ("no lots has a profit", ask(accounts=changed(account, 7, 12.5))),
        ("lot_step is 0", ask(limits=changed(LIMITS, 4, 0))),
        ("min_lot is above max_lot", ask(limits=changed(LIMITS, 3, 0.001))),
        ("Each bar takes", ask()._replace(bars=b"123")),
        ("An account takes", ask()._replace(accounts=b"")),
        ("Limits take", ask()._replace(limits=LIMITS.tobytes() * 2)),
        ("at most 10,000 accounts", ask()._replace(accounts=account.tobytes() * 10_001)),
        ("128 characters", ask()._replace(label="x" * 129)),
        ("ask for rule@live", ask(model="rule")),
        ("cannot name a model", ask(model="../rule@1")),
    ]


def test_each_fault_is_refused_with_its_reason(channel, ask):
    for reason, question in faults(ask):
        with pytest.raises(grpc.RpcError) as refusal:
            unary(channel)(request(question))
        assert refusal.value.code() == StatusCode.INVALID_ARGUMENT
        assert reason in refusal.value.details()


def test_a_bad_request_fails_none_of_its_batch(channel, client, ask):
    bad = faults(ask)
    good = [ask(1500 + k) for k in range(len(bad))]
    mixed = [request(one) for pair in zip(good, (one for _, one in bad), strict=True) for one in pair]
    replies = unary(channel, "DecideBatch")(v1.Batch(requests=mixed)).replies
    for (reason, _), refusal in zip(bad, replies[1::2], strict=True):
        assert reason in refusal.error and not refusal.orders
    assert [reply.orders for reply in replies[::2]] == [one.reply.orders for one in client.decide_many(good)]


def test_suffixes_gaps_and_missing_volume_are_fine(client, ask):
    good = ask.arguments()
    holiday = good["times"] + 5 * 86_400 * (np.arange(256) > 100)
    variants = [{"symbol": name} for name in ("EURUSD.m", "EURUSDm", "#EURUSD", "eur/usd")]
    variants += [{"times": holiday}, {"bars": changed(good["bars"], (..., 4), 0)}, {"timeframe": "M60"}]
    for decision in client.decide_many(ask(**changes) for changes in variants):
        assert np.array_equal(decision.orders, client.decide_many([ask()])[0].orders)


def test_an_hour_that_only_conversion_repeats_is_fine(client, ask):
    across_the_change = np.datetime64("2023-11-01T00", "s").astype(int) + 3600 * np.arange(256)
    assert client.decide_many([ask(times=across_the_change, clock="UTC")])[0].orders.any()


def test_windows_that_end_alike_are_not_taken_for_each_other(client, ask):
    other = ask(bars=changed(ask.arguments()["bars"], -3, ask.arguments(1400)["bars"][0]))
    together, alone = client.decide_many([ask(), other]), client.decide_many([other])[0]
    assert together[1].reply.orders == alone.reply.orders != together[0].reply.orders


def test_large_batches_are_answered_as_the_file_answers(channel, rule, ask):
    rng = np.random.default_rng(0)
    counts = [*rng.integers(1, 4, 200), 2500]
    asked = [
        ask.arguments(1000 + k % 170, accounts=flat_account(1e4) * rng.uniform(1, 9, (count, 1)))
        for k, count in enumerate(counts)
    ]
    replies = unary(channel, "DecideBatch")(v1.Batch(requests=[request(ask(**one)) for one in asked])).replies
    bars, times = (np.stack([one[key] for one in asked]) for key in ("bars", "times"))
    accounts = np.concatenate([one["accounts"] for one in asked])
    whole = Inputs(
        bars, times, np.arange(len(asked)).repeat(counts), accounts, np.tile(LIMITS, (len(accounts), 1))
    )
    np.testing.assert_allclose(
        np.concatenate([Decision(one).orders for one in replies]), rule.run(whole).orders
    )


def test_orders_keep_within_the_limits_sent(client, ask):
    limits = [1e-5, 1, 0.01, 0.07, 0.01, 900]
    for decision in client.decide_many(
        ask(at, accounts=flat_account(1e7), limits=limits) for at in range(900, 930)
    ):
        target = max(decision.buy, decision.sell)
        assert 0 < target.lots <= 0.07 and min(target[1:]) > 900e-5


def test_an_answer_that_is_not_finite_is_withheld(client, bars, ask):
    from tests.server.policies import NeedsVolume

    barsmith.publish(NeedsVolume(), bars[:400], name="frail")
    spike = changed(ask.arguments()["bars"], (-1, 4), 1e9)
    assert client.decide_many([ask(model="frail@1")])[0].orders.any()
    with pytest.raises(ServerError, match="withheld"):
        client.decide_many([ask(model="frail@1", bars=spike)])


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
def test_a_message_past_the_size_limit_is_refused(channel, compression):
    if not compression and sys.platform == "win32" and hasattr(ctypes.cdll.ntdll, "wine_get_version"):
        pytest.skip("Wine completes a large send only in part, on which gRPC aborts")
    with pytest.raises(grpc.RpcError) as refusal:
        unary(channel)(v1.DecideRequest(bars=bytes(MESSAGE_BYTES)), compression=compression)
    assert refusal.value.code() == StatusCode.RESOURCE_EXHAUSTED


def test_messages_past_the_limits_are_refused(channel, ask):
    with pytest.raises(grpc.RpcError, match="at most 1,024 requests"):
        unary(channel, "DecideBatch")(v1.Batch(requests=[{}] * (MAX_QUESTIONS + 1)))
    with pytest.raises(InputError, match="need the columns open, high"):
        ask(bars=np.ones((256, 4)))


@PROPERTY
@given(data=st.data())
def test_any_values_get_a_safe_answer_or_a_reason(channel, ask, data):
    asked = ask.arguments(accounts=np.array([1e4, 0.1, 5, 4, 1.2, 1.0, 0, 0, 0, 0, 0]))
    for key in data.draw(st.lists(st.sampled_from(["bars", "accounts", "limits"]), max_size=2)):
        asked[key].flat[-data.draw(st.integers(1, 6))] = data.draw(st.floats())
    asked["times"][data.draw(st.integers(0, 255))] += data.draw(st.just(0) | st.integers(-(2**62), 2**62))
    fields = {key: st.text(max_size=20) for key in ("model", "symbol", "timeframe", "clock", "label")}
    fields |= {"opening_time": st.integers(-(2**63), 2**63 - 1), "bars_from": st.integers(0, 5)}
    message = request(ask(**asked))
    for key in data.draw(st.lists(st.sampled_from(sorted(fields)), max_size=1)):
        setattr(message, key, data.draw(fields[key]))
    odd, mate = unary(channel, "DecideBatch")(v1.Batch(requests=[message, request(ask())])).replies
    assert mate.orders and "its log has the cause" not in odd.error
    if not odd.error:
        orders = Decision(odd).orders
        assert np.isfinite(orders).all() and orders.min() >= 0 and orders[0, ::3].max() <= asked["limits"][3]


@PROPERTY
@given(at=st.integers(0, 60) | st.integers(-250, -1), cut=st.integers(0, 9), noise=st.binary(max_size=12))
def test_any_bytes_get_an_answer_or_a_reason(channel, ask, at, cut, noise):
    for name, message in (("Decide", request(ask())), ("DecideBatch", pack(iter([ask(), ask()])))):
        whole = message.SerializeToString()
        try:
            reply = channel.unary_unary(f"/barsmith.v1.Decisions/{name}")(
                whole[:at] + noise + whole[at:][cut:]
            )
        except grpc.RpcError as refusal:
            assert refusal.code() in (StatusCode.INVALID_ARGUMENT, StatusCode.NOT_FOUND), refusal.details()
        else:
            assert b"its log has the cause" not in reply
