"""Every Python call and RPC on an input and on one ten times as large: the quickest of three tries.

Small is 3,000 simulated hourly bars, 10 more versions, and 100 accounts or windows (a batch has 10, and a
stream 10 batches). Trainers take a fixed 50 steps. The server is a process of its own, and the terminal is
the tests' stand-in.
"""

import asyncio
import timeit
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import grpc
import numpy as np

import barsmith
from barsmith.core.storage import home
from barsmith.export.parity import sample_inputs
from barsmith.metatrader.fetching import fetch
from barsmith.metatrader.terminal import Terminal
from barsmith.runtime.question import pack
from barsmith_proto import DECISIONS, INFERENCE, inference, v1
from benchmarks.commands import ADAPTER, parse_sizes
from benchmarks.harness import ROOT, print_table, temporary_home
from benchmarks.inputs import FILE, fill_home, questions, write_files
from benchmarks.servers.load import market
from benchmarks.servers.ours import messages, serving
from tests.metatrader.robots import PythonBridge
from tests.metatrader.standin.broker import Broker

Calls = Iterator[tuple[str, Callable[[], object]]]
RIDGE = {"plugins": [ROOT / "examples/ridge/ridge.py"], "progress": False}


def python_calls(size: int) -> Calls:
    write_files(size)
    bars, trading = barsmith.read_bars(FILE), {"steps": 50, "settings": {"min_evidence": -100}}
    yield "simulated_bars", partial(barsmith.simulated_bars, size)
    yield "read_bars", partial(barsmith.read_bars, FILE)
    yield "open_market", partial(barsmith.open_market, bars)
    yield "features", partial(barsmith.features, bars)
    yield "train", partial(barsmith.train, "td3", bars, name="m", progress=False, **trading)
    yield "load", partial(barsmith.load, "m@1")
    model = barsmith.load("m@1")
    yield "Model.predict", partial(model.predict, bars)
    yield "backtest", lambda: barsmith.backtest(model, bars).summary()
    yield "collect", partial(barsmith.collect, "random", bars, out="random.parquet", progress=False)
    yield "walkforward", partial(barsmith.walkforward, "ridge", bars, name="walk", **RIDGE)
    yield "import_model", partial(barsmith.import_model, "net.onnx", ADAPTER, bars, name="net")

    broker = Broker(barsmith.open_market(bars, swap=0, start=bars.index[-200]))
    broker.open_bar()
    yield "mt5 fetch", partial(fetch, Terminal(broker, "EURUSD"), "H1", Path(), commission=0, count=size)
    bridge = PythonBridge(broker, "m@1")
    yield "mt5 run, one bar", partial(broker.play, bridge, 1)
    bridge.close()


def served_calls(size: int) -> Calls:
    fill_home(size)
    count, bars, model = size // 30, barsmith.read_bars(FILE), barsmith.load("m@1")
    many, crowd = questions(count), questions(1, accounts=count)
    inputs = sample_inputs(model.open_market(bars), model.card.window, 1, count)
    fields = market(model)
    arrays = inputs.bars[0], inputs.times[0], inputs.accounts, inputs.limits

    async def at_once(address: str) -> None:
        async with barsmith.AsyncClient(address) as client:
            rows = zip(*arrays[2:], strict=True)
            await asyncio.gather(*(client.decide("m@1", *arrays[:2], *row, **fields) for row in rows))

    infer = inference.ModelInferRequest(model_name="m", model_version="1")
    infer.parameters["history"].bool_param = True
    for name, array in inputs._asdict().items():
        infer.inputs.add(
            name=name, datatype="FP64" if array.dtype == np.float64 else "INT64", shape=array.shape
        )
        infer.raw_input_contents.append(array.tobytes())
    batch, named = pack(iter(many[: count // 10])), {"name": "m", "version": "1"}
    requests = {
        "Decide": messages(crowd)[0],
        "DecideBatch": batch.SerializeToString(),
        "ListModels": v1.ListModelsRequest().SerializeToString(),
        "ModelInfer": infer.SerializeToString(),
        "ModelMetadata": inference.ModelMetadataRequest(**named).SerializeToString(),
        "ModelReady": inference.ModelReadyRequest(**named).SerializeToString(),
    } | dict.fromkeys(["ServerLive", "ServerReady", "ServerMetadata"], b"")
    with (
        serving(home()) as server,
        barsmith.Client(server.address) as client,
        grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        yield "Client.predict", partial(client.predict, "m@1", bars)
        yield "Client.decide", partial(client.decide, "m@1", *arrays, **fields)
        yield "Client.decide_many", partial(client.decide_many, many)
        yield "AsyncClient.decide, at once", lambda: asyncio.run(at_once(server.address))
        for method in (*DECISIONS.methods, *INFERENCE.methods):
            path = f"/{method.containing_service.full_name}/{method.name}"
            if method.client_streaming:
                stream = channel.stream_stream(path)
                yield f"RPC {method.name}", lambda: list(stream(iter([requests["DecideBatch"]] * 10)))  # noqa: B023
            else:
                yield f"RPC {method.name}", partial(channel.unary_unary(path), requests[method.name])


def main() -> None:
    sizes = parse_sizes(__doc__)
    times: dict[str, list[str]] = {}
    for size in sizes:
        with temporary_home() as folder, chdir(folder):
            for calls in (python_calls, served_calls):
                for name, call in calls(size):
                    times.setdefault(name, []).append(
                        f"{1000 * min(timeit.repeat(call, number=1, repeat=3)):,.1f}"
                    )
    header = " | ".join(["Call", *(f"{size:,} bars, ms" for size in sizes)])
    print_table(header, ([f"`{name}`", *cells] for name, cells in times.items()))


if __name__ == "__main__":
    main()
