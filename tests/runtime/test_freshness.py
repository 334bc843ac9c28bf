"""Nothing opens on bars that are stale, unclosed or frozen, for a client that does not look."""

import time

import numpy as np
import pytest

import barsmith
from barsmith.market.clocks import clock
from barsmith.market.timeframes import DAY, HOUR, MINUTE, WEEK
from barsmith.runtime.checks import age_fault
from barsmith.signature import Inputs
from barsmith_server import running
from tests.markets import with_frozen
from tests.server.test_protocols import call, infer_request
from tests.serving import LIMITS, request, unary


@pytest.fixture
def live(ask):
    """A question as a program that trades asks it. The last bar and the next opened so many seconds ago."""

    def question(last, opening=None, zone="NY+7", **changes):
        now = clock(zone).from_utc(np.array([int(time.time())]))[0]
        times = now - last + HOUR * np.arange(-255, 1)
        opening_time = 0 if opening is None else now - opening
        return ask(times=times, clock=zone, opening_time=opening_time, history=False, **changes)

    return question


@pytest.mark.parametrize("zone", ["NY+7", "UTC-5"])
def test_only_the_present_bars_open_positions(zone, channel, live):
    cases = [
        (400 * DAY, None, "stale"),
        (WEEK, None, "stale"),
        (400 * DAY, 400 * DAY - HOUR, "stale"),
        (3 * HOUR, 2 * HOUR, "stale"),
        (400 * DAY, 0, "missing"),
        (1, None, "not closed"),
        (1, 0, "not closed"),
        (50 * MINUTE, -10 * MINUTE, "not closed"),
        (-DAY, None, "not closed"),
        (HOUR, None, ""),
        (HOUR - 3 * MINUTE, -3 * MINUTE, ""),  # the server's clock is slow
        (HOUR + 20 * MINUTE, 20 * MINUTE, ""),
        (2 * HOUR, 0, ""),  # a daily pause
        (49 * HOUR, None, ""),  # a weekend
        (49 * HOUR, 0, ""),
        (5 * DAY, None, ""),  # Easter
        (10 * DAY, 0, ""),  # Golden Week
    ]
    for last, opening, reason in cases:
        reply = unary(channel)(request(live(last, opening, zone)))
        assert np.frombuffer(reply.orders).any() == (not reason), (last, opening)
        assert reason in reply.blocked and bool(reason) == bool(reply.blocked)


def test_old_bars_close_and_keep_but_do_not_add(client, ask, caplog):
    free = client.decide_many([ask()])[0]
    side = 1 if free.buy.lots else 6
    accounts = np.zeros((2, 11))
    accounts[:, 0], accounts[0, side], accounts[1, 7 - side] = 1e5, 0.01, 0.01
    old = client.decide_many([ask(accounts=accounts, history=False)])[0]
    assert old.orders[:, ::3].sum(axis=1).tolist() == [0.01, 0]
    assert "Nothing opens" in old.notes[0] and "history" in old.notes[0]
    assert "blocked" in caplog.text


@pytest.mark.parametrize(
    ("timeframe", "length"), [(MINUTE, MINUTE), (DAY, 23 * HOUR), (30 * DAY, 28 * DAY), (30 * DAY, 31 * DAY)]
)
def test_bars_of_any_length_count_as_closed_only_at_their_end(timeframe, length, ask):
    question, last = ask(history=False), 1_700_000_000
    assert age_fault(question, last, timeframe, last + length) == ""
    assert "not closed" in age_fault(question, last, timeframe, last + length // 3)


def test_the_inference_protocol_opens_nothing_on_old_bars(channel, ask):
    one = ask.arguments()
    inputs = Inputs(one["bars"][None], one["times"][None], np.array([0]), one["accounts"][None], LIMITS[None])
    reply = call(channel, "ModelInfer", infer_request(inputs, history=False))
    assert not any(reply.raw_output_contents[0]) and "stale" in reply.parameters["blocked"].string_param


def test_the_journal_repeats_each_decision_as_of_its_time(rule, live, ask, cli, monkeypatch):
    with running(journal_mb=16) as server, server.client() as client:
        made = client.decide_many([live(HOUR), live(1), live(400 * DAY), ask()])
    assert [one.orders.any() for one in made] == [True, False, False, True]
    for later in (2 * HOUR, 30 * DAY):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda then=time.time() + later: then)  # noqa: B008
            assert [cli("journal", "replay", one.id).exit_code for one in made] == [0] * 4


@pytest.mark.parametrize(("count", "points"), [(50, 2), (30, 0), (250, 5), (400, 1)])
def test_predict_opens_nothing_on_frozen_bars(count, points, client, bars):
    from tests.metatrader.policies import Steady

    model = barsmith.publish(Steady(), bars[:1000], name="long")
    frozen = with_frozen(bars, 1500, count, points)[:1500]
    assert model.predict(bars[:1500]).buy.lots > 0
    for decision in (model.predict(frozen), client.predict("long@1", frozen)):
        assert not decision.orders.any() and decision.notes == ["Nothing opens: the bars are frozen."]
