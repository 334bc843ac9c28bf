"""The model that is served, and the windows and accounts that it is asked about."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from barsmith import Model, Registry, simulated_bars
from barsmith.client import Question
from barsmith.market.bars import Bars
from barsmith.registry.manifest import Provenance
from barsmith.registry.versions import MODEL_FILE
from barsmith.signature import Inputs, flat_account
from benchmarks.harness import temporary_home

NAME = "bench"
MODEL = f"{NAME}@live"
WINDOWS = 1024
TRAINING = (  # briefly, and with no threshold, so that the file is as large as a default one gets
    "import barsmith; barsmith.train('td3', barsmith.simulated_bars(3000, strength=0.3), name='bench', "
    "steps=250, device='cpu', progress=False, settings={'min_evidence': -1e9})"
)


@contextmanager
def home_with_model(file: Path | None) -> Iterator[tuple[Path, Model]]:
    """A Barsmith home with `MODEL` in it: an exported EURUSD H1 file, or a new default TD3."""
    with temporary_home() as home:
        registry = Registry()
        if file:
            model = Model(file.read_bytes())
            registry.publish(NAME, {MODEL_FILE: model.content}, model.card, Provenance())
        else:
            subprocess.run([sys.executable, "-c", TRAINING], check=True)  # keeps torch out of the callers
        version = registry.resolve(NAME)
        registry.promote(version)
        yield home, Model(version.read(), version)


def distinct_windows(model: Model, count: int = WINDOWS) -> Inputs:
    """One account on each. The server keeps nothing between runs, so going round again gains nothing."""
    length = model.card.window
    bars = Bars.of(simulated_bars(length + count, seed=1))
    values, times = bars.windows(np.arange(length, length + count), length, model.clock)
    accounts = flat_account(10_000) * np.random.default_rng(0).uniform(1, 2, (count, 1))
    return Inputs(
        values, times, np.arange(count), accounts, np.tile([1e-5, 1, 0.01, 500, 0.01, 0], (count, 1))
    )


def select(inputs: Inputs, windows: int, accounts: int, first: int = 0) -> Inputs:
    """Some accounts, dealt in turn to some windows."""
    used, rows = slice(first, first + windows), slice(first, first + accounts)
    which = np.arange(accounts) % windows
    return Inputs(inputs.bars[used], inputs.times[used], which, inputs.accounts[rows], inputs.limits[rows])


def market(model: Model) -> dict:
    card = model.card
    return {"symbol": card.symbol.name, "timeframe": card.timeframe, "clock": card.clock, "history": True}


def one_question_each(model: Model, inputs: Inputs) -> list[Question]:
    return [
        Question.of(MODEL, inputs.bars[window], inputs.times[window], account, limits, **market(model))
        for window, account, limits in zip(*inputs[2:], strict=True)
    ]
