"""What goes wrong in live trading, and that it causes no duplicate or unprotected position."""

import json
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import psutil
import pytest

import barsmith
from barsmith.core.errors import BarsmithError
from barsmith.market.clocks import UTC
from barsmith.registry.halts import set_halt
from barsmith.runtime.halt import Halt
from barsmith_server import running
from barsmith_server.journal import entries
from barsmith_server.tokens import Tokens
from tests.metatrader.policies import Steady
from tests.metatrader.robots import MAGIC
from tests.metatrader.standin.broker import BUY, SELL, result
from tests.metatrader.steady import LOTS, _steady, held, next_bar, rule, sent  # noqa: F401
from tests.policies import Reversion


class PowerCut(BaseException):
    pass


def filled_after(seconds, answer):
    def fault(broker, request):
        broker.later.append((broker.now + seconds, lambda: broker.execute(request)))
        return result(answer, request["volume"] * (answer == "DONE"))

    return fault


def until(server, noticed, model="rule@1"):
    with server.client() as client:
        for _ in range(400):
            if noticed(client.models(model)[0]):
                return
            time.sleep(0.05)
    pytest.fail("the server did not notice the change")


def test_it_opens_once_with_its_levels_in_the_order(broker, start):
    robot = start(broker)
    broker.open_bar(robot)
    broker.wait(robot, 70)
    assert (held(broker), len(broker.requests)) == (LOTS, 1)


@pytest.mark.parametrize("answer", ["TIMEOUT", "CONNECTION", "ERROR", "LOCKED", "PLACED", "DONE"])
@pytest.mark.parametrize("seconds", [20, 200])
def test_an_order_that_is_filled_late_is_not_sent_again(answer, seconds, broker, start):
    robot = start(broker)
    broker.faults = [filled_after(seconds, answer)]
    broker.open_bar(robot)
    broker.wait(robot, 10)
    robot.restart()
    broker.wait(robot, 220)
    assert (held(broker), sent(broker)) == (LOTS, [LOTS])


def test_an_order_that_was_lost_waits_for_the_next_bar(broker, start):
    robot = start(broker)
    broker.faults = ["TIMEOUT"]
    broker.open_bar(robot)
    broker.wait(robot, 200)
    assert sent(broker) == [LOTS]
    assert "10012" in robot.said
    next_bar(broker, robot)
    assert held(broker) == LOTS


def test_a_partial_close_that_timed_out_is_not_sent_again(broker, start):
    broker.open(BUY, 0.8, MAGIC, sl=round(broker.bid - 0.01, 5))
    robot = start(broker)
    broker.faults = [filled_after(30, "TIMEOUT")]
    broker.open_bar(robot)
    broker.wait(robot, 130)
    assert (held(broker), sent(broker)) == (LOTS, [0.3])


def test_a_power_cut_while_the_order_is_on_its_way(broker, start):
    def cut(broker, request):
        filled_after(20, "DONE")(broker, request)
        raise PowerCut

    robot = start(broker)
    broker.faults = [cut]
    with pytest.raises(PowerCut):
        broker.open_bar(robot)
    robot.restart()
    broker.wait(robot, 130)
    assert (held(broker), sent(broker)) == (LOTS, [LOTS])


def test_a_restart_does_not_reopen_what_was_stopped_out_in_this_bar(broker, start):
    robot = start(broker, installed={"daily_loss": 100})
    broker.open_bar(robot)
    broker.quote(broker.positions[0].sl, 12)
    robot.restart()
    broker.wait(robot, 70)
    assert (held(broker), sent(broker)) == (0, [LOTS])


def test_a_restart_finishes_what_was_left(broker, start):
    robot = start(broker)
    broker.faults = ["MARKET_CLOSED"]
    broker.open_bar(robot)
    robot.restart()
    broker.wait(robot, 5)
    assert (held(broker), len(broker.deals)) == (LOTS, 1)


def test_nothing_is_sent_while_an_order_of_its_own_is_open(broker, start):
    robot = start(broker)
    broker.orders.append(SimpleNamespace(magic=MAGIC, symbol="EURUSD"))
    broker.open_bar(robot)
    broker.wait(robot, 70)
    assert not broker.requests


def test_requotes_are_tried_again_at_once(broker, start):
    broker.faults = ["REQUOTE", "PRICE_OFF"]
    broker.open_bar(start(broker))
    assert (held(broker), len(broker.deals)) == (LOTS, 1)


def test_only_the_rest_of_a_partial_fill_is_sent(broker, start):
    def in_part(broker, request):
        broker.execute(request | {"volume": 0.2})
        return result("DONE_PARTIAL", 0.2)

    broker.faults = [in_part]
    broker.open_bar(start(broker))
    assert (held(broker), sent(broker)) == (LOTS, [LOTS, 0.3])


@pytest.mark.parametrize("answer", ["NO_MONEY", "INVALID_STOPS", "TRADE_DISABLED", "HEDGE_PROHIBITED"])
def test_a_refused_order_is_reported_and_dropped(answer, broker, start):
    robot = start(broker)
    broker.faults = [answer]
    broker.open_bar(robot)
    broker.wait(robot, 70)
    assert (held(broker), len(broker.requests)) == (0, 1)
    assert answer.lower() in robot.said


@pytest.mark.parametrize(("closed_for", "lots"), [(8, LOTS), (99, 0)])
def test_a_closed_market_is_retried_until_the_deadline(closed_for, lots, broker, start):
    robot = start(broker)
    broker.faults = ["MARKET_CLOSED"] * closed_for
    broker.open_bar(robot)
    broker.wait(robot, 700)
    assert held(broker) == lots
    assert len(broker.requests) < 20
    assert ("deadline has passed" in robot.said) == (not lots)


@pytest.mark.parametrize(("then", "lots"), [([], LOTS), (["INVALID_STOPS"], 0)])
def test_a_position_whose_stop_was_dropped_gets_it_or_is_closed(then, lots, broker, start):
    broker.faults = [lambda broker, request: broker.execute(request | {"sl": 0.0, "tp": 0.0}), *then]
    broker.open_bar(start(broker))
    assert held(broker) == lots
    assert broker.deals


@pytest.mark.parametrize(("mask", "execution", "filling"), [(1, 2, 0), (2, 2, 1), (0, 3, 2), (0, 1, 0)])
def test_filling_modes(mask, execution, filling, new_broker, start):
    broker = new_broker({"filling_mode": mask, "trade_exemode": execution})
    broker.open_bar(start(broker))
    assert (held(broker), broker.requests[0]["type_filling"]) == (LOTS, filling)


def test_levels_are_whole_ticks_and_size_obeys_the_brokers_limit(new_broker, start):
    broker = new_broker({"trade_tick_size": 0.00025, "volume_limit": 0.3})
    broker.open_bar(start(broker))
    assert held(broker) == 0.3


def test_other_positions_are_left_alone(broker, start):
    broker.open(SELL, 1.0, magic=0)
    broker.open(BUY, 2.0, MAGIC, symbol="GBPUSD")
    broker.open_bar(start(broker))
    assert sorted((one.volume, bool(one.sl)) for one in broker.positions) == [
        (LOTS, True),
        (1, False),
        (2, False),
    ]


@pytest.mark.parametrize("joins_ours", [False, True])
def test_it_stands_back_from_someone_elses_netted_position(joins_ours, new_broker, start):
    broker = new_broker(account="netting")
    if joins_ours:
        broker.open(BUY, 0.1, MAGIC)
    broker.open(BUY, 1.0, magic=0)
    robot = start(broker)
    broker.open_bar(robot)
    assert not broker.requests
    assert "someone else holds" in robot.said


@pytest.mark.parametrize(
    ("options", "spread", "reason"),
    [
        ({}, 61, "spread is too wide"),
        ({"max_spread": 20}, 21, "spread is too wide"),
        ({"min_support": 0.6}, 12, "support score is too low"),
    ],
)
def test_guards_forbid_opening_but_not_closing(options, spread, reason, broker, start):
    broker.open(SELL, 0.2, MAGIC)
    robot = start(broker, **options)
    broker.open_bar(robot, spread=spread)
    assert not broker.positions
    assert reason in robot.said


def test_nothing_opens_on_a_stale_bar(broker, start):
    broker.open_bar()
    broker.now += 601
    robot = start(broker)
    robot.tick()
    assert not broker.requests
    assert "stale" in robot.said


def test_a_session_that_opens_late_in_its_bar_is_not_stale(broker, start):
    broker.session_delay = 1800
    broker.open_bar(start(broker))
    assert held(broker) == LOTS


def test_nothing_opens_if_the_broker_keeps_another_clock(broker, start):
    robot = start(broker, clock=UTC)
    broker.open_bar(robot)
    assert not broker.requests
    assert "clock is not UTC" in robot.said


def test_nothing_is_sent_while_the_terminal_is_offline(broker, start):
    robot = start(broker)
    broker.connected = False
    broker.open_bar(robot)
    assert not broker.requests
    broker.connected = True
    broker.wait(robot, 3)
    assert held(broker) == LOTS


def test_the_daily_loss_counts_floating_loss_and_survives_restarts(broker, start):
    robot = start(broker)
    broker.open_bar(robot)
    robot.restart()
    broker.open_bar(robot, shift=-0.015)
    assert (held(broker), broker.deals[-1].reason) == (0, "signal")
    broker.balance += 5000
    robot.restart()
    broker.play(robot, 15)  # to the end of the rollover
    assert held(broker) == 0
    broker.open_bar(robot)
    assert held(broker) == LOTS


def test_a_second_copy_does_not_trade(kind, broker, start):
    first = start(broker)
    broker.faults = [filled_after(20, "PLACED")]
    broker.open_bar(first)
    if kind == "bridge":
        with pytest.raises(BarsmithError, match="already trades"):
            start(broker)
    else:
        second = start(broker)
        second.tick()
        assert "already trades" in second.said
    assert sent(broker) == [LOTS]


@pytest.mark.parametrize(("halt", "lots"), [(Halt.HOLD, LOTS), (Halt.FLATTEN, 0)])
def test_a_halt_is_obeyed_within_a_minute(halt, lots, server, broker, start):
    robot = start(broker, port=server.port)
    broker.open_bar(robot)
    set_halt("rule", halt)
    until(server, lambda model: model.halt == halt)
    broker.wait(robot, 65)
    requests = len(broker.requests)
    next_bar(broker, robot, shift=0.002)
    assert (held(broker), len(broker.requests)) == (lots, requests)
    assert "halted" in robot.said


def test_a_promotion_may_change_the_window(bars, server, broker, start):
    registry = barsmith.Registry()
    registry.promote(registry.resolve("rule@1"))
    robot = start(broker, "rule@live", port=server.port, label="Zoë's account")
    broker.open_bar(robot)
    registry.promote(barsmith.publish(Reversion(), bars[:1000], name="rule", window=300).version)
    until(server, lambda model: model.version == 2, "rule@live")
    next_bar(broker, robot)
    server.stop()
    asked = [
        (one.decision.version, len(one.question.times) // 8, one.question.label)
        for one in entries(registry.root.parent)
    ]
    assert asked == [(1, 256, "Zoë's account"), (2, 300, "Zoë's account")]


def test_a_promoted_model_of_another_symbol_is_refused(bars, server, broker, start):
    registry = barsmith.Registry()
    registry.promote(registry.resolve("rule@1"))
    robot = start(broker, "rule@live", port=server.port)
    pounds = bars[:1000].copy()
    pounds.attrs["source"] = "simulated GBPUSD"
    registry.promote(barsmith.publish(Steady(), pounds, name="rule").version)
    until(server, lambda model: model.version == 2, "rule@live")
    broker.open_bar(robot)
    assert not broker.requests
    assert "GBPUSD" in robot.said


def test_a_refusal_is_shown_and_changes_nothing(home, broker, start):
    tokens = Tokens(home)
    token = tokens.create("vps")
    tokens.create("another")
    with running() as server:
        robot = start(broker, port=server.port, token=token)
        broker.open_bar(robot)
        tokens.revoke("vps")
        next_bar(broker, robot, shift=0.002)
    assert (held(broker), len(broker.requests)) == (LOTS, 1)
    assert "keep their stops" in robot.said
    assert "token" in robot.said


def test_a_late_reply_and_a_server_killed_in_mid_call(broker, start):
    command = [sys.executable, "-m", "barsmith", "serve", "--port", "0", "--device", "cpu", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            robot = start(broker, port=json.loads(server.stdout.readline())["port"], timeout=2)
            psutil.Process(server.pid).suspend()
            broker.open_bar(robot)
            assert not broker.requests
            psutil.Process(server.pid).resume()  # it now answers the call that was given up
            broker.wait(robot, 20)
            assert (held(broker), sent(broker)) == (LOTS, [LOTS])

            psutil.Process(server.pid).suspend()
            threading.Timer(0.2, server.kill).start()
            next_bar(broker, robot, shift=0.002)
            assert (held(broker), len(broker.requests)) == (LOTS, 1)
            assert "keep their stops" in robot.said.splitlines()[-1]
            broker.open_bar(robot, shift=-0.015)  # the daily loss limit needs no server
            assert held(broker) == 0
        finally:
            server.kill()


@pytest.mark.parametrize("allowed", [False, True])
def test_on_a_real_account_the_ea_only_logs_until_told(allowed, broker, launch):
    broker.account.trade_mode = broker.ACCOUNT_TRADE_MODE_REAL
    robot = launch(broker, kind="ea", **{"TradeRealMoney": True} if allowed else {})
    broker.open_bar(robot)
    broker.wait(robot, 10)
    assert held(broker) == LOTS * allowed
    assert "long 0.5, short 0" in robot.said
    assert ("ONLY LOGGING" in robot.program.chart) != allowed


@pytest.mark.parametrize(
    ("name", "inputs", "starts"),
    [
        ("EURUSD.m", {}, True),
        ("#eurusd", {}, True),
        ("GBPUSD", {}, False),
        ("FIBRE", {"BrokerSymbol": "FIBRE"}, True),
        ("EURUSD", {"Magic": 0}, False),
        ("EURUSD", {"Host": "elsewhere"}, False),
    ],
)
def test_the_ea_starts_only_where_it_belongs(name, inputs, starts, server, new_broker, launch):
    broker = new_broker({"name": name})
    robot = launch(broker, kind="ea", port=server.port, **inputs)
    assert robot.started == starts
    if starts:
        broker.open_bar(robot)
        assert held(broker) == LOTS


def test_the_ea_waits_for_history(broker, launch):
    robot = launch(broker, kind="ea")
    broker.synchronized = False
    broker.open_bar(robot)
    assert "load 256 closed bars" in robot.program.chart
    broker.synchronized = True
    broker.wait(robot, 3)
    assert held(broker) == LOTS


def test_the_bridge_never_takes_a_failure_for_no_positions(broker, launch, monkeypatch):
    robot = launch(broker, kind="bridge")
    broker.open_bar(robot)
    monkeypatch.setattr(broker, "positions_get", lambda symbol: None)
    next_bar(broker, robot)
    assert sent(broker) == [LOTS]
    assert "did not answer positions_get" in robot.said


def test_the_bridge_reconnects_after_the_terminal_restarts(broker, launch):
    robot = launch(broker, kind="bridge")
    broker.open_bar(robot)
    robot.package.lose_terminal()
    broker.wait(robot, 60)
    assert "did not answer" in robot.said
    assert 3 < robot.package.starts < 20
    robot.package.running = True
    broker.quote(broker.bid - 0.011, 12)
    broker.wait(robot, 6)
    assert (held(broker), "daily loss" in robot.said) == (0, True)
    broker.play(robot, 17)
    assert held(broker) == LOTS


def test_nothing_opens_until_the_terminal_can_work_out_a_profit(broker, start):
    robot, broker.calculates = start(broker), False
    broker.open_bar(robot)
    assert (broker.requests, "specification" in robot.said) == ([], True)
    broker.calculates = True
    broker.wait(robot, 3)
    assert held(broker) == LOTS


@pytest.mark.parametrize(("flags", "chosen"), [({2: "ONNX_NO_CONVERSION"}, 0), ({8: "ONNX_USE_CPU_ONLY"}, 8)])
def test_the_ea_runs_its_model_on_the_cpu_where_the_terminal_has_that_flag(flags, chosen, broker, launch):
    broker.onnx_flags = flags
    assert launch(broker, kind="ea").program.onnx_flags == chosen


def test_the_bridge_stops_if_the_account_changes(broker, launch):
    robot = launch(broker, kind="bridge")
    broker.account.login += 1
    with pytest.raises(BarsmithError, match="another account"):
        broker.open_bar(robot)
    assert not broker.requests


def test_a_tick_with_no_ask_is_waited_out(broker, start):
    robot = start(broker)
    broker.open_bar()
    broker.ask = 0.0
    robot.tick()
    broker.quote(broker.bid, 12)
    broker.wait(robot, 5)
    assert held(broker) == LOTS
