"""What `benchmarks.commands` and `benchmarks.calls` work on, in the current folder and home."""

import warnings
from pathlib import Path

import torch

import barsmith
from barsmith.client import Question
from barsmith.core.storage import home
from barsmith.export.parity import sample_inputs
from barsmith.registry.publishing import register
from benchmarks.servers.load import market
from benchmarks.servers.ours import serving

FILE, SEED = Path("EURUSD.csv"), 2027


def write_files(size: int) -> str:
    """Bars, and a network to import. Returns the day on which the last twentieth of the bars begins."""
    bars = barsmith.simulated_bars(size, seed=SEED)
    bars.to_csv(FILE)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(torch.nn.Linear(20, 3), (torch.zeros(1, 20),), "net.onnx", dynamo=False)
    return f"{bars.index[-size // 20]:%Y-%m-%d}"


def questions(count: int, accounts: int = 1) -> list[Question]:
    """For `m@1`, each about a window of its own."""
    model = barsmith.load("m@1")
    inputs = sample_inputs(model.open_market(FILE), model.card.window, count, accounts)
    return [
        Question.of("m@1", bars, times, inputs.accounts, inputs.limits, **market(model))
        for bars, times in zip(inputs.bars, inputs.times, strict=True)
    ]


def fill_home(size: int) -> str:
    """Versions and decisions in proportion. Returns the last one's id, and what starting a server took."""
    model = barsmith.load("m@1")
    seen = model.open_market(FILE)
    for _ in range(size // 300):
        register(barsmith.Model(model.content), "m", seen)
    with serving(home()) as server, barsmith.Client(server.address, timeout=60) as client:
        megabytes = server.megabytes()
        return f"{client.decide_many(questions(size // 3))[-1].id} {server.seconds_to_start} {megabytes}"
