"""The contract that every trainer, and every part that a trainer uses, must meet.

from barsmith.testing import check_trainer

def test_contract():
    check_trainer("mine")
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from os import PathLike
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from barsmith.client import Client
from barsmith.evaluation.trading import Record, decisions_of, trade
from barsmith.learn.catalog import catalog
from barsmith.learn.progress import Progress
from barsmith.market.planted import KINDS, WEAK, capture, planted_market
from barsmith.market.simulated import simulated_bars
from barsmith.registry.model import Model
from barsmith.signature import Outputs
from barsmith.workflows.train import train

__all__ = ["KINDS", "WEAK", "capture", "check_trainer", "planted_market"]

# A short run that still crosses rounds, stacks members, and exports them however badly they do.
QUICK = {"members": 2, "validation_folds": 2, "round_steps": 16, "min_evidence": -1e9}
TRAINING_BARS, TRADED_BARS = 1200, 120
NUDGE = 1e-6  # a tenth of a point: enough to change a fit, and rarely enough to change a choice


def check_trainer(
    algorithm: str,
    *,
    settings: Mapping[str, Any] | None = None,
    steps: int = 40,
    plugins: Iterable[str | PathLike[str]] = (),
    **options: Any,
) -> Model:
    """Check that it trains, is deterministic, resumes, exports, matches ONNX and serves.

    With one fold, it must not fit on the validation bars, though it may choose among candidates by them.

    Takes the keywords of `train`, such as `encoder="mine"`. It works on simulated bars in a temporary home.
    A failed check raises AssertionError, or the BarsmithError that a user would see.
    """
    for file in plugins:
        catalog().add_file(file)
    known = getattr(catalog().get("trainer", algorithm).config, "model_fields", {})
    settings = {key: value for key, value in QUICK.items() if key in known} | dict(settings or {})
    bars = simulated_bars(TRAINING_BARS + TRADED_BARS, strength=0.3)
    split = bars.index[TRAINING_BARS]
    options = {"name": "contract", "end": split, "device": "cpu", "progress": False, "deposit": 1e6} | options
    run: Callable[..., Model] = partial(train, algorithm, settings=settings, steps=steps, **options)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        mock.patch.dict(os.environ, BARSMITH_HOME=home),
    ):
        model = run(bars)  # publishes only what matches torch, with features that do not peek
        _expect(run(bars).content == model.content, "is not deterministic: one seed gave two models")
        resumed = _interrupted(run, bars)
        same = resumed.content == model.content and _scores(resumed) == _scores(model)
        _expect(same, "does not resume: an interrupted run gave another model")
        if not options.get("dataset"):  # which holds the exact prices of its bars, so they cannot be changed
            run = partial(run, settings=settings | {"validation_folds": 1})
            which = _validation_bars(model, bars)
            repeated = _repeats(run(_nudged(bars, which, size)) for size in range(7))
            _expect(repeated, "fits on its validation rows: each tiny change of them gave another model")

        half = TRADED_BARS // 2
        record = _traded(model, bars, split)
        changed = _traded(model, _altered(bars, TRAINING_BARS + half), split)
        causal = record.bars[: half - 1].equals(changed.bars[: half - 1])
        _expect(causal, "decides differently when later bars change")
        with _server() as client:
            served = trade(record.market, partial(_ask, client, model, record))
        _expect(served.deals.equals(record.deals), "trades differently through the server")
        close = np.allclose(served.bars, record.bars, rtol=1e-4, atol=1e-4)
        _expect(close, "decides differently through the server")
    return model


def _expect(condition: bool, complaint: str) -> None:
    if not condition:
        raise AssertionError(f"The trainer {complaint}.")


def _scores(model: Model) -> list[Any]:
    """Of every round. The file alone may hold weights from before an interruption."""
    assert model.version
    stages = model.version.manifest.provenance.training.values()
    return [point["scores"] for stage in stages for point in stage.get("curve", ())]


def _validation_bars(model: Model, bars: pd.DataFrame) -> range:
    """Without the last one, whose price also sets the symbol's limits."""
    assert model.version and model.card.seen
    trained_on, utc = model.card.seen[0], model.open_market(bars).bars.utc
    first, stop = utc.searchsorted([trained_on.start.timestamp(), trained_on.end.timestamp()]).tolist()
    share = model.version.manifest.provenance.recipe["settings"]["validation"]
    return range(stop - round((stop - first) * share), stop - 1)


def _nudged(bars: pd.DataFrame, which: range, size: int) -> pd.DataFrame:
    """Moves each of these closes up or down by `size` nudges."""
    close = bars["close"].to_numpy(copy=True)
    close[which.start : which.stop] += np.random.default_rng(size).choice([-NUDGE, NUDGE], len(which)) * size
    return bars.assign(close=close, high=np.maximum(bars["high"], close), low=np.minimum(bars["low"], close))


def _repeats(models: Iterable[Model]) -> bool:
    contents = set()
    for model in models:
        if model.content in contents:
            return True
        contents.add(model.content)
    return False


def _altered(bars: pd.DataFrame, first: int) -> pd.DataFrame:
    altered = bars.copy()
    altered.iloc[first:] = simulated_bars(len(bars), seed=1).iloc[first:]
    return altered


class _Interrupting(Progress):
    """Presses Ctrl-C once in each stage, part way through a round."""

    def __init__(self, stopped: set[str]) -> None:
        super().__init__(visible=False)
        self.stopped = stopped

    @contextmanager
    def bar(self, name: str, done: int, total: int) -> Iterator[Callable[[int, float], None]]:
        def advance(step: int, score: float) -> None:
            if name not in self.stopped and step > total // 2:
                self.stopped.add(name)
                self.stopping = True

        yield advance


def _interrupted(run: Callable[..., Model], bars: pd.DataFrame) -> Model:
    stopped: set[str] = set()
    while True:
        progress = _Interrupting(stopped)
        try:
            return run(bars, name="interrupted", progress=progress, resume=bool(stopped))
        except KeyboardInterrupt:
            if not progress.stopping:
                raise


def _traded(model: Model, bars: pd.DataFrame, start: pd.Timestamp) -> Record:
    market = model.open_market(bars, start=start)
    return trade(market, decisions_of(model, market))


def _ask(client: Client, model: Model, record: Record, bar: int, accounts: Any, limits: Any) -> Outputs:
    bars, card = record.market.bars[bar - model.card.window : bar], model.card
    market = {"symbol": card.symbol.name, "timeframe": card.timeframe, "clock": bars.clock.name}
    arrays = bars.values, bars.times, accounts[0], limits[0]
    return client.decide(str(model.version), *arrays, extras=True, history=True, **market).outputs


@contextmanager
def _server() -> Iterator[Client]:
    """A separate process that loads no plugin, since the artifact must work without it."""
    command = [sys.executable, "-m", "barsmith", "serve", "--port", "0", "--device", "cpu", "--json"]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            if not (ready := server.stdout and server.stdout.readline()):
                log.seek(0)
                raise AssertionError(f"The server did not start: {log.read()}")
            with Client(json.loads(ready)["address"], timeout=60) as client:
                yield client
        finally:
            server.kill()
