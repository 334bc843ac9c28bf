import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import barsmith
from barsmith.core.errors import InputError
from barsmith.runtime.question import pack
from barsmith_proto import v1
from barsmith_server import journal, running
from tests.policies import Reversion
from tests.serving import request, unary


def test_a_served_decision_is_found_and_replayed(cli, client, bars, ask):
    _, served = client.decide_many([ask(label="a"), ask(label="demo\x1b[2J 7", accounts=[5e4] + [0] * 10)])
    with pytest.raises(InputError):
        client.decide_many([ask(symbol="USDJPY")])
    listed = json.loads(cli("journal", "list", "--json").stdout)["decisions"]
    assert [one["label"] for one in listed] == ["a", "demo\x1b[2J 7"] and listed[1]["id"] == served.id
    assert "demo\\x1b[2J 7" in cli("journal", "list", "--model", "rule", "--last", 1).stdout
    assert served.id not in cli("journal", "list", "--label", "a").stdout

    cli("models", "halt", "rule")  # the replay is of the past
    replay = json.loads(cli("journal", "replay", served.id, "--json").stdout)
    assert replay["same"] and replay["account"]["equity"] == 5e4
    assert (replay["replayed"]["buy"], replay["replayed"]["sell"]) == (
        served.buy._asdict(),
        served.sell._asdict(),
    )

    barsmith.publish(Reversion(gain=-0.7), bars[:400], name="rule")
    assert "The orders differ." in cli("journal", "replay", served.id, "--model", "rule@2").stdout
    assert "holds no decision" in cli("journal", "replay", "../x").stderr


def test_a_label_is_listed_in_its_own_alphabet(cli, client, ask):
    client.decide_many([ask(label="счёт\u202e 7")])
    assert "счёт\\u202e 7" in cli("journal", "list").stdout


def test_a_burst_is_all_on_disk_once_it_is_answered(channel, home, ask):
    with ThreadPoolExecutor(16) as pool:
        ids = {reply.id for reply in pool.map(unary(channel), [request(ask())] * 100)}
    assert len(ids) == 100 and {entry.decision.id for entry in journal.entries(home)} == ids


def test_the_journal_keeps_the_latest_within_its_size(rule, home, ask):
    with running(journal_mb=1) as server, server.client() as client:
        ids = [client.decide_many([ask(at)])[0].id for at in range(1000, 1250)]
    assert 0.8e6 < sum(file.stat().st_size for file in (home / "journal").iterdir()) <= 1e6
    kept = [entry.decision.id for entry in journal.entries(home)]
    assert kept == ids[-len(kept) :]


@pytest.mark.parametrize("windows", [30, 70, 100], ids=["a third", "nearly all", "more than all"])
def test_a_large_message_neither_empties_the_journal_nor_overfills_it(rule, home, ask, caplog, windows):
    with running(journal_mb=1) as server, server.client() as client:
        earlier = [client.decide_many([ask(at)])[0].id for at in range(1000, 1080)]
        batch = v1.Batch(requests=[request(ask(1000 + at)) for at in range(windows)])
        with grpc.insecure_channel(server.address) as channel:
            large = [reply.id for reply in unary(channel, "DecideBatch")(batch).replies]
        assert sum(file.stat().st_size for file in (home / "journal").iterdir()) <= 1e6
        [last] = client.decide_many([ask()])
    kept = {entry.decision.id for entry in journal.entries(home)}
    assert kept >= {*earlier[-30:], last.id}
    assert all(large) and (kept >= {*large}) == (windows == 30)
    assert ("journal_failed" in caplog.text) == (windows > 30)


def test_a_message_larger_than_the_journal_takes_no_other_with_it(home, ask):
    def write(limit, *copies):
        writer = journal.Journal(home, limit)
        for count in copies:
            answer = v1.BatchReply(replies=[{"id": f"{limit}-{count}"}])
            writer.expect()
            with contextlib.suppress(OSError):
                writer.write(wire * count, answer.SerializeToString())
        writer.close()

    wire = pack(iter([ask()])).SerializeToString()
    write(16_000_000, 1, 200)  # before the limit was lowered
    write(1_000_000, 2, 200, 3)
    kept = [entry.decision.id for entry in journal.entries(home)]
    assert kept == ["16000000-1", "1000000-2", "1000000-3"]


def test_a_journal_that_cannot_be_written_stops_no_trading(client, home, ask, caplog):
    (home / "journal").write_text("a file in the folder's way")
    assert client.decide_many([ask()])[0].orders.any()
    assert "journal_failed" in caplog.text


def test_a_file_cut_anywhere_gives_its_whole_records(rule, home, ask):
    with running(journal_mb=16) as server, server.client() as client:
        ids = [client.decide_many([ask()])[0].id for _ in range(3)]
    [file] = (home / "journal").iterdir()
    whole = file.read_bytes()

    @settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(st.integers(0, len(whole)))
    def check(cut):
        file.write_bytes(whole[:cut])
        records = 3 * max(0, cut - len(journal.HEADER)) // (len(whole) - len(journal.HEADER))
        assert [entry.decision.id for entry in journal.entries(home)] == ids[:records]

    check()
