"""From a policy to a checked ONNX file."""

import copy
from collections.abc import Sequence

from barsmith.account.settings import SizingConfig
from barsmith.export.graph import to_onnx
from barsmith.export.parity import check_parity, run_torch, sample_inputs
from barsmith.market.market import Market
from barsmith.market.timeframes import timeframe_name
from barsmith.policy.policy import AccountHalf, MarketHalf, Policy
from barsmith.policy.sizing import Sizing
from barsmith.registry.model import Model
from barsmith.runtime.card import Card, Period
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
    """Export a policy, and check that the file gives the same results."""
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
