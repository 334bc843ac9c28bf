"""Runs a model on the best device for each size of batch, in pieces that bound its memory."""

import logging
import timeit
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from barsmith.core.errors import CorruptError, DeviceError
from barsmith.core.formatting import first_line
from barsmith.market.timeframes import timeframe_seconds
from barsmith.registry.model import Model
from barsmith.runtime.card import Card
from barsmith.runtime.checks import OutputError, check_outputs
from barsmith.runtime.inference import Run
from barsmith.runtime.sessions import has_gpu
from barsmith.signature import Inputs, Outputs, flat_account
from barsmith_server.cuda import on_cuda
from barsmith_server.logs import log
from barsmith_server.settings import Device


class Size(NamedTuple):
    windows: int
    accounts: int


SIZES = (Size(1, 1), Size(8, 64), Size(32, 256), Size(128, 1024), Size(256, 2048))
LARGEST = SIZES[-1]


class Runner:
    """The model is warmed up at construction. `devices` says where each size runs."""

    def __init__(self, model: Model, device: Device) -> None:
        _smoke_test(model)
        chosen: dict[Size, tuple[str, Run]] = dict.fromkeys(SIZES, ("cpu", model.run))
        if device == "cuda" or (device == "auto" and has_gpu()):
            try:
                chosen = {size: _choose(model, size, device) for size in SIZES}
            except DeviceError as error:
                if device == "cuda":
                    raise
                log("cuda_unusable", logging.WARNING, model=str(model.version), reason=str(error))
        self.devices = {size: name for size, (name, _) in chosen.items()}
        self._runs = [(*size, run) for size, (_, run) in chosen.items()]

    def __str__(self) -> str:
        """Such as "cpu up to 32 windows, then cuda graph"."""
        *smaller, (last, _) = [(name, max(sizes)) for name, sizes in groupby(SIZES, self.devices.__getitem__)]
        return ", then ".join([*(f"{name} up to {size.windows} windows" for name, size in smaller), last])

    def __call__(self, inputs: Inputs) -> Outputs:
        for windows, accounts, run in self._runs:
            if len(inputs.bars) <= windows and len(inputs.accounts) <= accounts:
                return run(inputs)
        rows, results = zip(*((rows, self(piece)) for rows, piece in _pieces(inputs)), strict=True)
        order = np.concatenate(rows).argsort()
        return Outputs(*(np.concatenate(parts)[order] for parts in zip(*results, strict=True)))


def _pieces(inputs: Inputs) -> Iterator[tuple[NDArray[np.intp], Inputs]]:
    by_window = inputs.window.argsort(kind="stable")
    windows, start = inputs.window[by_window], 0
    while start < len(windows):
        first = windows[start]
        stop = min(start + LARGEST.accounts, int(windows.searchsorted(first + LARGEST.windows)))
        rows, used = by_window[start:stop], slice(first, windows[stop - 1] + 1)
        market = inputs.bars[used], inputs.times[used], windows[start:stop] - first
        yield rows, Inputs(*market, inputs.accounts[rows], inputs.limits[rows])
        start = stop


def _smoke_test(model: Model) -> None:
    """A version that loads but cannot answer must not replace one that can."""
    inputs = synthetic_inputs(model.card, Size(2, 3))
    try:
        check_outputs(model.run(inputs), inputs.limits)
    except OutputError:
        raise CorruptError(
            f"{model.version} gives orders that are not finite or not within limits."
        ) from None
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise CorruptError(f"{model.version} cannot run: {first_line(error)}") from None


def _choose(model: Model, size: Size, device: Device) -> tuple[str, Run]:
    tests = [synthetic_inputs(model.card, size, seed) for seed in range(3)]
    candidates = dict([on_cuda(model, tests)])
    if device == "auto":
        candidates["cpu"] = model.run
    half = max(1, size.windows // 2)  # a graph pads every batch to its size, and the CPU does not
    usual = synthetic_inputs(model.card, Size(half, half))
    seconds = {
        name: min(timeit.repeat(lambda run=run: run(usual), number=1, repeat=9))  # type: ignore[misc]
        for name, run in candidates.items()
    }
    best = min(seconds, key=seconds.__getitem__)
    times = {name: round(taken * 1e6) for name, taken in seconds.items()}
    log("timed", model=str(model.version), windows=half, microseconds=times, chosen=best)
    return best, candidates[best]


def synthetic_inputs(card: Card, size: Size, seed: int = 0) -> Inputs:
    """Random walks and flat accounts, to warm a model and compare devices."""
    rng, symbol = np.random.default_rng(seed), card.symbol
    path = symbol.point * 1e5 * np.exp(rng.normal(0, 1e-3, (size.windows, card.window + 1)).cumsum(axis=1))
    opens, closes = path[:, :-1], path[:, 1:]
    highs, lows = np.maximum(opens, closes) * 1.0003, np.minimum(opens, closes) / 1.0003
    bars = np.stack([opens, highs, lows, closes, rng.uniform(500, 3000, opens.shape)], axis=2)
    numbers = rng.integers(100, size=(size.windows, 1)) + np.arange(-card.window, 0)
    times = 1_700_006_400 + numbers * timeframe_seconds(card.timeframe)
    limits = [symbol.point, 1, symbol.min_lot, symbol.max_lot, symbol.lot_step, symbol.stops_level]
    accounts = flat_account(10_000) * rng.uniform(1, 3, (size.accounts, 1))
    window = rng.permutation(size.accounts) % size.windows
    return Inputs(bars, times, window, accounts, np.tile(limits, (size.accounts, 1)))
