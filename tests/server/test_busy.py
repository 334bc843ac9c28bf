"""Halts, promotions and tokens change while clients call as fast as they can."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from barsmith import Client, Registry
from barsmith.runtime.halt import Halt
from barsmith_server.tokens import Tokens
from tests.serving import eventually

HALTS, PROMOTIONS = (200, 50) if os.environ.get("BARSMITH_FULL_SIZE") else (20, 5)
CALLER = """
import sys, threading
import barsmith

address, token, file, where = sys.argv[1:]
bars = barsmith.read_bars(file)[-300:]
stopper = threading.Thread(target=sys.stdin.read, daemon=True)
with barsmith.Client(address, token=token, timeout=60) as client:
    def decide():
        if where == "local":  # it reads the files itself, as a bridge without a server does
            return barsmith.load("rule@live").predict(bars)
        return client.predict("rule@live", bars)

    decide()
    print("ready", flush=True)
    stopper.start()
    count = 0
    while stopper.is_alive():
        decide()
        count += 1
print(count)
"""


@pytest.mark.parametrize("local", [0, 2], ids=["served", "half without a server"])
def test_no_command_and_no_decision_fails_against_four_busy_clients(
    cli, serve, rule, publish, ask, bars_file, home, local
):
    def run(*words):
        result = cli(*words)
        assert result.exit_code == 0, result.output

    def decision():
        return client.decide_many([ask(model="rule@live")])[0]

    Registry().promote(rule.version)
    token = Tokens(home).create("clients")
    address = serve().ready["address"]
    with ExitStack() as stack:
        client, callers = stack.enter_context(Client(address, token=token, timeout=60)), []
        for where in ["local"] * local + ["served"] * (4 - local):
            command = [sys.executable, "-c", CALLER, address, token, bars_file, where]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            callers.append(stack.enter_context(subprocess.Popen(command, text=True, **pipes)))
        for caller in callers:
            assert caller.stdout.readline(), caller.stderr.read()

        for number in range(HALTS):
            for option, state in [([], Halt.HOLD), (["--flatten"], Halt.FLATTEN)]:
                run("models", "halt", "rule", *option)
                assert decision().halt == state
            run("models", "resume", "rule")
            assert decision().halt == Halt.NONE
            if number % (HALTS // PROMOTIONS) == 0:
                run("models", "promote", publish(), "--force")
                run("tokens", "create", "guest")
                run("tokens", "revoke", "guest")
        eventually(lambda: decision().version == 1 + PROMOTIONS)
        run("tokens", "off")

        for caller in callers:
            decisions, errors = caller.communicate()
            assert caller.returncode == 0, errors
            assert int(decisions) >= PROMOTIONS
            print(f"{int(decisions)} decisions")
