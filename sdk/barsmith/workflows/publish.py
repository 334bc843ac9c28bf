"""`publish`: registering a policy that no trainer made."""

from typing import Any

from barsmith.account.settings import SizingConfig
from barsmith.export.build import build_model
from barsmith.policy.policy import Policy
from barsmith.readers.markets import open_market
from barsmith.registry.model import Model
from barsmith.registry.publishing import register
from barsmith.runtime.card import Period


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
