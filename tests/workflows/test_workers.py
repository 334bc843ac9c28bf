import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

import psutil
import pytest

from barsmith import InputError, TrainingError
from barsmith.workflows.workers import workers

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")
UNGUARDED_SCRIPT = """
import json, sys, barsmith
result = barsmith.walkforward("fader", sys.argv[1], name="far", folds=1, plugins=sys.argv[2:], {})
print(json.dumps([result.figures["net_profit"], result.model.version.manifest.files["model.onnx"]]))
"""
PRIVATE_RAY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
PRIVATE_RAY |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}


@pytest.fixture
def matches_this_process(walk, fader, bars_file, tmp_path):
    def check(options):
        (script := tmp_path / "script.py").write_text(UNGUARDED_SCRIPT.format(f"device='cpu', {options}"))
        command = [sys.executable, script, bars_file, fader]
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=600, env=os.environ | PRIVATE_RAY
        )
        assert done.returncode == 0, done.stderr
        here = walk(bars_file, folds=1)
        assert json.loads(done.stdout) == [
            here.figures["net_profit"],
            here.model.version.manifest.files["model.onnx"],
        ]

    return check


@pytest.fixture
def ray_head(tmp_path):
    # Without this file, a head asks cloud metadata services where it is, even with usage reporting off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    environment = os.environ | PRIVATE_RAY | {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"head block no-monitor disable-usage-stats include-dashboard=false port={port}"
    flags += " node-ip-address=127.0.0.1"
    flags += " num-cpus=1 num-gpus=0 object-store-memory=80000000 dashboard-agent-listen-port=0"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # a socket's path has a limit
        command = [sys.executable, "-u", "-m", "ray.scripts.scripts", "start", f"--temp-dir={short}"]
        command += [f"--{flag}" for flag in flags.split()]
        with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as head:
            try:
                assert any("runtime started" in line for line in head.stdout)
                yield head, f"127.0.0.1:{port}"
            finally:
                for process in [head, *head.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()


def test_spawned_workers_give_the_same_result_from_an_unguarded_script(matches_this_process):
    matches_this_process("jobs=2")


@needs_ray
def test_ray_gives_the_same_result(matches_this_process, ray_head):
    head, address = ray_head
    matches_this_process(f"ray='{address}'")
    sockets = [each for process in head.children(recursive=True) for each in process.net_connections()]
    assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets} <= {"127.0.0.1", "::1"}


@needs_ray
def test_a_wrong_ray_address_is_refused_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{closed.getsockname()[1]}", "local"):
            with pytest.raises(InputError, match="Cannot join the Ray cluster"), workers("cpu", ray=address):
                pass


def test_a_worker_that_dies_is_an_error_and_not_a_hang():
    with pytest.raises(TrainingError, match="worker process was killed"), workers("cpu", 2) as run:
        list(run([partial(os._exit, 1)]))


def test_an_interruption_ends_busy_workers():
    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt), workers("cpu", 2) as run:
        next(run([partial(time.sleep, 300), os.getpid]))
        raise KeyboardInterrupt
    assert time.monotonic() - began < 200
