import json
import secrets
import subprocess
import sys
from contextlib import ExitStack

import pytest

from barsmith import Registry
from barsmith.registry.manifest import Provenance
from barsmith.registry.versions import MODEL_FILE
from tests.serving import ask, channel, client, server, slow  # noqa: F401


@pytest.fixture
def publish(rule):
    """Adds the next version of `rule`, with the same file or with other bytes."""
    return lambda content=rule.content, name="rule": Registry().publish(
        name, {MODEL_FILE: content}, rule.card, Provenance()
    )


@pytest.fixture
def serve(rule, tmp_path):
    """Starts `barsmith serve` in a process of its own, which gets the attributes `ready` and `log`."""
    with ExitStack() as stack:

        def start(*options, python=()):
            command = [
                sys.executable,
                *python,
                "-m",
                "barsmith",
                "serve",
                "--json",
                "--port",
                "0",
                "--device",
                "cpu",
            ]
            log = tmp_path / f"{secrets.token_hex(4)}.log"
            errors = stack.enter_context(log.open("wb"))
            process = subprocess.Popen([*command, *map(str, options)], stdout=subprocess.PIPE, stderr=errors)
            stack.enter_context(process)
            stack.callback(process.terminate)
            line = process.stdout.readline()
            assert line, log.read_text()
            process.ready, process.log = json.loads(line), log
            return process

        yield start
