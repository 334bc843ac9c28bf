"""Promotions, damaged versions, halts and the bound on memory, under a running server."""

import gc
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import psutil
import pytest

from barsmith import Registry
from barsmith.core.errors import CorruptError, NotFoundError
from barsmith.core.storage import discard
from barsmith.registry.halts import halt_file, halt_of
from barsmith.registry.model import verify
from barsmith.runtime.halt import Halt
from barsmith_server import running
from barsmith_server.model_cache import LoadedModel
from tests.serving import eventually

PUBLISHER = """
import itertools, sys
from barsmith import Registry
registry = Registry()
first = registry.resolve("rule@1")
files, manifest = {"model.onnx": first.read()}, first.manifest
print("ready", flush=True)
sys.stdin.readline()
for _ in range(int(sys.argv[1])):
    registry.promote(registry.publish("rule", files, manifest.card, manifest.provenance))
"""


def answering(client, ask, model="rule@live"):
    return client.decide_many([ask(model=model)])[0].version


def publishers(count, versions):
    command = [sys.executable, "-c", PUBLISHER, str(versions)]
    started = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(count)]
    assert all(one.stdout.readline() for one in started)
    return started


def test_only_promotion_and_rollback_move_live_and_any_alias_is_followed(cli, client, publish, ask):
    cli("models", "promote", "rule@1", "--force")
    assert answering(client, ask) == answering(client, ask, "rule@latest") == 1
    publish()
    eventually(lambda: answering(client, ask, "rule@latest") == 2)
    cli("models", "promote", "rule@2", "--force", "--alias", "canary")
    assert (answering(client, ask), answering(client, ask, "rule@canary")) == (1, 2)
    assert [(one.version, one.aliases) for one in client.models()] == [
        (1, ("live",)),
        (2, ("canary", "latest")),
    ]
    cli("models", "promote", "rule@2", "--force")
    eventually(lambda: answering(client, ask) == 2)
    cli("models", "rollback", "rule")
    eventually(lambda: answering(client, ask) == 1)


def test_a_bad_version_leaves_the_old_one_serving(server, client, rule, publish, ask, caplog):
    Registry().promote(rule.version)
    assert answering(client, ask) == 1
    Registry().promote(publish(rule.content[:-100]))
    eventually(lambda: "swap_refused" in caplog.text)
    assert answering(client, ask) == 1
    assert {one.version: one.aliases for one in client.models()}[1] == ("live",)
    with pytest.raises(CorruptError, match="cannot load"):
        answering(client, ask, "rule@2")
    Registry().promote(publish())
    eventually(lambda: answering(client, ask) == 3)


def test_a_changed_file_is_refused_until_it_is_mended(client, rule, ask):
    rule.version.path.write_bytes(rule.content + b" ")
    with pytest.raises(CorruptError, match="no longer matches its hash"):
        answering(client, ask, "rule@1")
    rule.version.path.write_bytes(rule.content)
    assert answering(client, ask, "rule@1") == 1


def test_a_deleted_model_stops_answering(server, client, rule, ask):
    assert answering(client, ask, "rule@1") == 1
    discard(rule.version.folder.parent)  # it waits while the server reads
    eventually(lambda: not server.engine.cache.followed())
    with pytest.raises(NotFoundError):
        answering(client, ask, "rule@1")


def test_the_model_unused_for_longest_makes_room(publish, ask):
    publish(), publish()
    with running(max_models=2) as server, server.client() as client:
        for number in (1, 2, 1, 3):
            assert answering(client, ask, f"rule@{number}") == number
            time.sleep(0.02)  # longer than a tick of Windows' clock
        assert set(server.engine.cache.followed()) == {"rule@1", "rule@3"}


def test_200_promotions_under_load_fail_no_request_and_leak_nothing(rule, publish, ask, monkeypatch):
    monkeypatch.setattr("barsmith_server.engine.REFRESH_SECONDS", 0.01)
    registry, done, seen, memory = Registry(), Event(), set(), []
    registry.promote(rule.version)

    def load():
        with server.client(timeout=60) as client:
            while not done.wait(0.01):
                seen.add(answering(client, ask))

    with running() as server, ThreadPoolExecutor() as pool:
        callers = [pool.submit(load) for _ in range(3)]
        try:
            for _ in range(200):
                registry.promote(version := publish())
                eventually(lambda number=version.number: number in seen or any(one.done() for one in callers))
                memory.append(psutil.Process().memory_info().rss)
        finally:
            done.set()
        for caller in callers:
            caller.result()
        loaded = [
            one
            for one in gc.get_objects()
            if type(one) is LoadedModel and one.version.folder.parent == version.folder.parent
        ]
    assert seen >= set(range(2, 202)) and len(loaded) == 1
    assert (
        np.median(memory[-30:]) - np.median(memory[50:80]) < 20e6
    )  # each version kept would add over 0.5 MB


def test_a_halt_reaches_the_next_call_and_its_orders_are_safe(cli, client, rule, bars, ask):
    close = ask.arguments()["bars"][-1, 3]
    long = ask(accounts=[1e4, 0.3, 5, 4, 0, close - 0.004, 0, 0, 0, 0, 0])
    free = client.decide_many([long])[0]
    assert free.halt == Halt.NONE

    assert cli("models", "halt", "rule@live").exit_code == 0
    held, flat = client.decide_many([long, ask()])
    assert held.halt == client.models()[0].halt == rule.predict(bars).halt == Halt.HOLD
    assert held.orders[0].tolist() == pytest.approx([0.3, 0, 0.004, 0, 0, 0]) and not flat.orders.any()
    assert "is halted" in held.notes[0]

    cli("models", "halt", "rule", "--flatten")
    closing = client.decide_many([long])[0]
    assert closing.halt == Halt.FLATTEN and not closing.orders.any()

    cli("models", "resume", "rule")
    assert client.decide_many([long])[0].reply.orders == free.reply.orders
    assert cli("models", "halt", "rool").exit_code == 1


def test_a_damaged_halt_file_still_halts(rule):
    halt_file("rule").write_text("{")
    assert halt_of("rule") == Halt.HOLD


def test_two_publishers_never_share_a_version(rule):
    both = publishers(2, 15)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda one: one.communicate(b"\n"), both))
    assert [version.manifest.version for version in Registry().versions("rule")] == list(range(1, 32))
    assert len(Registry().history("rule")["live"]) == 30


def test_a_publisher_killed_at_any_point_leaves_the_registry_whole(rule, publish):
    registry = Registry()
    for publisher, delay in zip(
        publishers(8, 10_000), np.random.default_rng(0).uniform(0, 0.02, 8), strict=True
    ):
        with publisher:
            before = registry.aliases("rule")
            publisher.stdin.write(b"\n"), publisher.stdin.flush()
            eventually(lambda before=before: registry.aliases("rule") != before)
            time.sleep(delay)
            publisher.kill()
    publish()
    versions = registry.versions("rule")
    assert [verify(version).version.number for version in versions] == list(range(1, len(versions) + 1))
    assert registry.resolve("rule@live") in versions
