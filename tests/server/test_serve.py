"""`barsmith serve` as a process."""

import json
import re
import sys
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
import pytest

from barsmith import Client, Registry
from barsmith.core.errors import InputError
from barsmith.runtime.sessions import has_gpu
from barsmith_server import journal
from barsmith_server.network import allow_connections
from barsmith_server.runner import Runner, Size, synthetic_inputs
from benchmarks.servers import plain
from tests import signalled
from tests.serving import eventually, request


def metric(process, name):
    page = (
        build_opener(ProxyHandler({}))
        .open(f"http://127.0.0.1:{process.ready['metrics_port']}/metrics")
        .read()
    )
    return float(re.search(rf"^{re.escape(name)} (.*)$", page.decode(), re.MULTILINE)[1])


def test_a_server_is_light_and_reports_what_it_does(serve, rule, ask, home):
    Registry().promote(rule.version)
    process = serve("--metrics-port", 0, python=["-X", "importtime"])
    with Client(process.ready["address"]) as client:
        served = client.decide_many([ask(model="rule@live", accounts=[[1e4] + [0] * 10] * 3)])[0]
        with pytest.raises(InputError):
            client.decide_many([ask(symbol="X", label='line\n{"event": "forged"}')])
        assert client.models()
    assert psutil.Process(process.pid).memory_info().rss < 200e6
    assert metric(process, 'barsmith_decisions_total{model="rule"}') == 3
    assert metric(process, 'barsmith_refusals_total{status="INVALID_ARGUMENT"}') == 1
    assert metric(process, 'barsmith_version{model="rule@live"}') == 1
    process.kill()
    process.wait()
    assert journal.find(home, served.id).decision.reply == served.reply

    lines = process.log.read_text().splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time")}
    assert "onnxruntime" in imported and not imported & {"torch", "pandas", "numba"}
    events = [json.loads(line) for line in lines if not line.startswith("import time")]
    assert [event["event"] for event in events] == ["loaded", "loaded", "refused"] and events[0][
        "device"
    ] == "cpu"


def test_a_second_server_on_the_port_is_an_error(cli, server):
    result = cli("serve", "--port", server.port)
    assert result.exit_code == 1 and f"Cannot listen on 127.0.0.1:{server.port}" in result.stderr
    assert "pass another --port" in result.stderr


@pytest.mark.skipif(has_gpu(), reason="this machine has a GPU")
def test_cuda_that_is_absent_is_an_error(cli_process):
    result = cli_process("serve", "--port", 0, "--device", "cuda")
    assert result.returncode == 1 and not result.stdout
    assert len(result.stderr.splitlines()) == 1 and "CUDA was asked for" in result.stderr


@pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU")
def test_cuda_graphs_decide_as_the_cpu_does(rule):
    runner = Runner(rule, "cuda")
    assert str(runner) == "cuda graph"
    for seed, size in enumerate([(1, 1), (5, 9), (200, 1500), (1, 1)], 10):
        inputs = synthetic_inputs(rule.card, Size(*size), seed)
        np.testing.assert_allclose(runner(inputs).extras, rule.run(inputs).extras, rtol=0, atol=1e-5)


def test_none_of_3000_calls_on_fresh_connections_fails(serve, ask, tmp_path):
    allow_connections(8192)
    process = serve(python=[signalled.__file__, "SIGTERM", stop := tmp_path / "stop"])
    call = plain.whole_call(plain.DECIDE, request(ask()).SerializeToString())
    at_once = 500 if sys.platform == "win32" else 3000  # there, Python waits on at most 512 sockets
    for _ in range(3000 // at_once):
        assert plain.burst(process.ready["port"], [call] * at_once)[1] == 0
    stop.touch()
    assert process.wait(30) == 0 and '"stopped"' in process.log.read_text()


def test_workers_share_a_port_are_replaced_and_end_with_their_parent(serve, cli, ask, home):
    if sys.platform != "linux":
        assert "--workers needs Linux" in cli("serve", "--port", 0, "--workers", 2).stderr
        return
    process = serve("--workers", 2, "--metrics-port", 0)
    port, call = process.ready["port"], plain.whole_call(plain.DECIDE, request(ask()).SerializeToString())

    def workers():
        return [
            one for one in psutil.Process(process.pid).children() if "spawn_main" in " ".join(one.cmdline())
        ]

    def writers():
        assert plain.burst(port, [call] * 40)[1] == 0
        return len({entry.decision.id.partition("-")[0] for entry in journal.entries(home)})

    assert writers() == 2 and metric(process, 'barsmith_decisions_total{model="rule"}') == 40
    for count in (1, 2):
        assert "Cannot listen" in cli("serve", "--port", port, "--workers", count).stderr
    workers()[0].kill()
    eventually(lambda: "worker_died" in process.log.read_text())
    eventually(lambda: writers() == 3)
    left = workers()
    process.kill()
    eventually(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in left))
