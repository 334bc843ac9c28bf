"""A policy becomes a checked ONNX file, and that file a version."""

import copy
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from barsmith.artifact.export import to_onnx
from barsmith.artifact.manifest import Card, Period, Provenance
from barsmith.artifact.model import Model
from barsmith.artifact.parity import check_parity, run_torch, sample_inputs
from barsmith.artifact.registry import MODEL_FILE, WEIGHTS_FILE, Registry
from barsmith.artifact.runtime import onnxruntime
from barsmith.market.market import Market, open_market
from barsmith.market.timeframes import timeframe_name
from barsmith.policy.policy import AccountHalf, MarketHalf, Policy
from barsmith.policy.settings import SizingConfig
from barsmith.policy.sizing import Sizing
from barsmith.signature import WANTED_LOTS


def build_model(
    policy: Policy,
    market: Market,
    *,
    algorithm: str,
    window: int,
    sizing: SizingConfig,
    seen: Sequence[Period] | None,
) -> Model:
    """Export a policy and prove the file against it."""
    card = Card(
        algorithm=algorithm,
        symbol=market.symbol,
        timeframe=timeframe_name(market.bars.timeframe),
        clock=market.bars.clock.name,
        window=window,
        extras=(WANTED_LOTS, *policy.extras),
        sizing=sizing,
        seen=None if seen is None else tuple(seen),
    )
    policy, sizer = copy.deepcopy(policy), Sizing(sizing)  # the caller's stays on its device
    halves = MarketHalf(policy, sizer).cpu().eval(), AccountHalf(policy, sizer).cpu().eval()
    example = sample_inputs(market, window, windows=3, accounts=5)
    run_torch(*halves, example)
    model = Model(to_onnx(*halves, card, example))
    check_parity(model, *halves, market)
    return model


def register(
    model: Model, name: str, market: Market, weights: bytes | None = None, **provenance: Any
) -> Model:
    """Make a built model the next version of `name`."""
    packages = {
        package: metadata.version(package) for package in ("barsmith", "torch", "onnx", "numpy", "numba")
    }
    origin = Provenance(
        terms=market.terms.model_dump(mode="json", exclude={"symbol"}),
        data={"source": market.bars.source, "bars": len(market), "sha256": market.fingerprint},
        packages=packages | {"onnxruntime": onnxruntime.__version__},
        **provenance,
    )
    files = {MODEL_FILE: model.content} | ({WEIGHTS_FILE: weights} if weights else {})
    model.version = Registry().publish(name, files, model.card, origin)
    return model


def publish(
    policy: Policy,
    bars: Any,
    *,
    name: str,
    window: int = 256,
    sizing: SizingConfig | None = None,
    **options: Any,
) -> Model:
    """Version a policy that no trainer made. The range of `bars` counts as seen; `options` are `Terms`."""
    market = open_market(bars, **options).warmed_up(window)
    model = build_model(
        policy,
        market,
        algorithm=type(policy).__name__,
        window=window,
        sizing=sizing or SizingConfig(),
        seen=[Period.of(market.period)],
    )
    return register(model, name, market)
