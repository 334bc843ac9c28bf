"""The daily loss, the installed guards and the brake hold when they are needed."""

import errno
import os
import shutil

import pytest

from barsmith import Registry
from barsmith.registry.halts import set_halt
from barsmith.registry.manifest import Provenance
from barsmith.runtime.halt import Halt
from barsmith_server import running
from tests.metatrader.standin.program import Program
from tests.metatrader.steady import LOTS, _steady, held, next_bar, rule  # noqa: F401


def test_the_daily_loss_is_checked_at_each_tick(broker, start):
    robot = start(broker)
    broker.open_bar(robot)
    opened = broker.ask
    for points, lots in [(990, LOTS), (1000, 0), (0, 0)]:
        broker.quote(opened - points * 1e-5, 12)
        robot.tick()
        assert held(broker) == lots
    next_bar(broker, robot)
    assert held(broker) == 0


def test_a_daily_loss_that_passes_while_closing_is_refused_still_ends_the_day(broker, start):
    robot = start(broker)
    broker.open_bar(robot)
    broker.faults = ["TOO_MANY_REQUESTS"]
    for move in (-0.011, 0.011):
        broker.quote(broker.bid + move, 12)
        robot.tick()
    broker.wait(robot, 3)
    assert held(broker) == 0


def test_the_daily_loss_acts_in_the_rollover(new_broker, start):
    broker = new_broker(start="2020-03-17 23:00")
    robot = start(broker)
    broker.play(robot, 2)
    assert held(broker) == LOTS
    broker.quote(broker.bid - 0.012, 60)
    robot.tick()
    assert held(broker) == 0


def test_an_account_that_is_not_loaded_yet_is_no_loss(broker, start):
    robot = start(broker)
    broker.open_bar(robot)
    broker.account.equity = 0.0
    broker.wait(robot, 10)
    next_bar(broker, robot)
    assert (held(broker), "limit is reached" in robot.said) == (LOTS, False)


def test_a_tighter_install_holds_over_the_inputs_that_a_chart_remembers(new_broker, launch):
    installed = {"max_lots": 0.3, "max_spread": 20, "daily_loss": 1, "min_support": 0.4, "deadline": 60}
    remembered = {"max_lots": 0.0, "max_spread": 60.0, "daily_loss": 5.0, "min_support": 0.0, "deadline": 600}
    broker = new_broker()
    robot = launch(broker, kind="ea", installed=installed, **remembered)
    assert (
        robot.log[0] == "Guards: max lots 0.3, max spread 20, daily loss 1%, min support 0.4, deadline 60 s."
    )
    assert robot.said.count("To loosen it, install again") == 5
    broker.open_bar(robot, spread=21)
    broker.open_bar()
    broker.now += 61
    robot.tick()
    assert not broker.requests
    broker.open_bar(robot)
    assert held(broker) == 0.3
    broker.quote(broker.bid - 0.004, 12)
    robot.tick()
    assert held(broker) == 0


@pytest.mark.parametrize(("remembered", "lots"), [({}, LOTS), ({"daily_loss": 5.0}, 0)])
def test_a_guard_is_loosened_by_the_install_and_the_input_together(remembered, lots, broker, launch):
    robot = launch(broker, kind="ea", installed={"daily_loss": 100}, **remembered)
    broker.open_bar(robot)
    broker.quote(broker.bid - 0.015, 12)
    robot.tick()
    assert (held(broker), "To loosen" in robot.said) == (lots, False)


DAMAGE = {
    "model": lambda version: version.path.write_bytes(b"cut"),
    "manifests": lambda version: [
        file.write_text("{") for file in version.folder.parent.glob("*/manifest.json")
    ],
    "aliases": lambda version: (version.folder.parent / "aliases.json").write_text("{"),
    "missing": lambda version: shutil.rmtree(version.folder),
}


@pytest.fixture
def live():
    registry = Registry()
    first = registry.resolve("rule@1")
    registry.promote(first)
    registry.publish("rule", {"model.onnx": first.read()}, first.manifest.card, Provenance())
    return first


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_halt_arrives_from_a_server_that_restarted_with_the_version_damaged(damage, live, broker, start):
    with running() as server:
        robot = start(broker, "rule@live", port=server.port)
        broker.open_bar(robot)
    DAMAGE[damage](live)
    with running(port=server.port) as server:
        set_halt("rule", Halt.HOLD)
        next_bar(broker, robot)
        broker.wait(robot, 5)
        assert (held(broker), "halted" in robot.said) == (LOTS, True)
        set_halt("rule", Halt.FLATTEN)
        broker.wait(robot, 65)
    assert held(broker) == 0


@pytest.mark.parametrize(
    ("damage", "restarts"), [("model", True), ("manifests", False), ("aliases", True), ("missing", True)]
)
def test_a_halt_reaches_a_bridge_whose_own_version_is_damaged(damage, restarts, live, broker, launch):
    robot = launch(broker, "rule@live", kind="bridge")
    broker.open_bar(robot)
    DAMAGE[damage](live)
    set_halt("rule", Halt.FLATTEN)
    if restarts:
        robot.restart()
    broker.wait(robot, 65)
    assert held(broker) == 0


@pytest.mark.parametrize("equity", [-100.0, 0.0])
def test_a_halt_closes_positions_with_no_equity_left(equity, server, broker, start):
    robot = start(broker, port=server.port)
    broker.open_bar(robot)
    set_halt("rule", Halt.FLATTEN)
    broker.account.equity = equity
    broker.wait(robot, 65)
    assert held(broker) == 0


@pytest.fixture
def fill_disk(monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill():
        monkeypatch.setattr(os, "fsync", no_space)
        monkeypatch.setattr(Program, "FileWriteStruct", lambda *_: 0)

    return fill


@pytest.mark.parametrize("cause", ["halt", "daily loss"])
def test_positions_close_on_a_full_disk(cause, fill_disk, server, broker, start):
    robot = start(broker, port=server.port)
    broker.open_bar(robot)
    assert held(broker) == LOTS
    if cause == "halt":
        set_halt("rule", Halt.FLATTEN)
    else:
        broker.quote(broker.bid - 0.011, 12)
    fill_disk()
    broker.wait(robot, 65)
    assert held(broker) == 0


def test_nothing_opens_on_a_full_disk(fill_disk, broker, start):
    robot = start(broker)
    fill_disk()
    broker.open_bar(robot)
    broker.wait(robot, 5)
    assert (held(broker), "cannot write" in robot.said) == (0, True)
