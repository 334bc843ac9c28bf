"""Clients that we did not write must get the model's own orders: tritonclient, grpcurl and the Node example.

grpcurl and npm must be on PATH.
"""

import argparse
import base64
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from google.protobuf.json_format import MessageToJson

from barsmith import Model, simulated_bars
from barsmith_proto import v1
from barsmith_server.tokens import Tokens
from benchmarks.harness import PEERS, ROOT
from benchmarks.servers import ours, peers
from benchmarks.servers.load import MODEL, distinct_windows, home_with_model, one_question_each, select


def output(program: str | Path, *words: object, **options: object) -> str:
    if not (found := shutil.which(program)):
        raise FileNotFoundError(f"{program} is not on PATH")
    return subprocess.run(
        [found, *map(str, words)], check=True, text=True, stdout=subprocess.PIPE, **options
    ).stdout


def tritonclient(home: Path, model: Model, address: str) -> tuple:
    inputs = select(distinct_windows(model), 5, 40)
    np.savez(home / "inputs.npz", **inputs._asdict())
    script = peers.HERE / "tritonclient_check.py"
    return json.loads(output(peers.triton_python(), script, address, home / "inputs.npz")), model.run(
        inputs
    ).orders


def grpcurl(home: Path, model: Model, address: str) -> tuple:
    """It has no .proto file, so all that it knows comes by reflection."""
    words = ["grpcurl", "-plaintext", "-expand-headers", "-H", "authorization: Bearer ${BARSMITH_TOKEN}"]
    assert "barsmith.v1.Decisions" in output(*words, address, "list")
    assert "SERVING" in output(*words, address, "grpc.health.v1.Health/Check")
    windows = distinct_windows(model)
    inputs = select(windows, 1, 1, first=model.run(windows).orders.any(axis=1).argmax())  # one that trades
    request = MessageToJson(v1.DecideRequest(**one_question_each(model, inputs)[0]._asdict()))
    reply = json.loads(output(*words, "-d", "@", address, "barsmith.v1.Decisions/Decide", input=request))
    return np.frombuffer(base64.b64decode(reply["orders"])), model.run(inputs).orders[0]


def node(home: Path, model: Model, address: str) -> tuple:
    copy = PEERS / "node"  # keeps its packages out of the checkout
    for folder in ("examples/node", "proto"):
        shutil.copytree(ROOT / folder, copy / folder, dirs_exist_ok=True)
    output(
        "npm",
        "install",
        "--no-audit",
        "--no-fund",
        "--no-update-notifier",
        "--ignore-scripts",
        cwd=copy / "examples/node",
    )
    bars = simulated_bars(1000, seed=1)
    while len(bars) > model.card.window and not model.predict(bars).orders.any():
        bars = bars[:-1]  # back to a bar on which the model trades
    bars.to_csv(home / "bars.csv")
    reply = json.loads(output("node", copy / "examples/node/decide.js", MODEL, home / "bars.csv", address))
    return [*reply["buy"].values(), *reply["sell"].values()], model.predict(bars).orders[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="an exported EURUSD H1 file; default: train one")
    failed = False
    with (
        home_with_model(parser.parse_args().model) as (home, model),
        ours.serving(home, "--device", "cpu") as server,
    ):
        os.environ["BARSMITH_TOKEN"] = Tokens(home).create("clients")
        for client in (tritonclient, grpcurl, node):
            try:
                found, expected = client(home, model, server.address)
                assert np.any(expected), "the model is flat here, which proves nothing"
                np.testing.assert_allclose(found, expected, rtol=1e-5)
                print(f"{client.__name__}: the same orders")
            except (AssertionError, OSError, subprocess.CalledProcessError) as error:
                print(f"{client.__name__}: FAILED: {error}")
                failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
