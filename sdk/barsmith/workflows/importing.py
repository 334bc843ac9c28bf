"""Registering a policy or a network that no trainer made."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from torch import Tensor

from barsmith.account.settings import SizingConfig
from barsmith.core.errors import InputError, PluginError
from barsmith.export.build import build_model
from barsmith.export.foreign import OnnxNetwork
from barsmith.learn.catalog import import_file
from barsmith.learn.recipe import Recipe
from barsmith.learn.settings import ARTICLE_FEATURES, TrainerConfig
from barsmith.learn.training_data import raw_features
from barsmith.market.market import Market
from barsmith.market.terms import Terms
from barsmith.policy.observer import Observer
from barsmith.policy.policy import Policy
from barsmith.policy.settings import Names
from barsmith.policy.window import Window
from barsmith.readers.markets import open_market
from barsmith.registry.model import Model
from barsmith.registry.publishing import register
from barsmith.registry.versions import Registry
from barsmith.runtime.card import Period

CHECKED_BARS = 2000


class ImportConfig(TrainerConfig):
    features: Names = Field(default=ARTICLE_FEATURES, min_length=1)
    """These stay the same in every release, since a network that was trained elsewhere depends on them."""


class Adapter(Policy):
    """Gives a network its inputs, and turns its output into a position. Subclass it and define `encode`.

    `self.network(tensor, ...)` runs the network, and `self.observe(bars)` gives the columns of `features`.
    """

    settings: ClassVar[Mapping[str, Any]] = {}
    """`features`, `history`, `window`, `sizing` and `feature.NAME`, as a trainer takes them."""

    def __init__(self, network: OnnxNetwork, observer: Observer) -> None:
        super().__init__()
        self.network, self.observer = network, observer

    def observe(self, bars: Window) -> Tensor:
        return self.observer.raw(bars)


def features(bars: Any, settings: Mapping[str, Any] | None = None, **options: Any) -> pd.DataFrame:
    """What `Adapter.observe` gives, to train on elsewhere. A row is what is known as its bar opens."""
    recipe = Recipe.without_trainer("features", settings, ImportConfig)
    market = open_market(bars, **options).warmed_up(recipe.trainer.config.bars_needed)
    observer, raw = raw_features(recipe, market)
    layout, times = observer.layout, market.bars.times[market.first :].astype("datetime64[s]")
    names = [f"{name}[-{age}]" for age in range(layout.history, 0, -1) for name in layout.per_bar]
    return pd.DataFrame(raw.numpy(), pd.DatetimeIndex(times, name="time"), [*names, *layout.per_window])


def import_model(
    network: str | PathLike[str],
    adapter: type[Adapter] | str | PathLike[str],
    bars: Any,
    *,
    name: str,
    trained_until: str | date | None = None,
    **options: Any,
) -> Model:
    """`bars` give the symbol, timeframe and clock, and real windows to check the result on.

    `trained_until` is the last day whose bars the network saw. Without it, no backtest can prove an edge.
    """
    Registry().check_name(name)
    adapter = adapter if isinstance(adapter, type) else _adapter_in(Path(adapter))
    recipe = Recipe.without_trainer("imported", adapter.settings, ImportConfig)
    config = recipe.trainer.config
    market = open_market(bars, **options).warmed_up(config.bars_needed)
    latest = market.between(max(market.first, len(market.bars) - CHECKED_BARS), len(market.bars))
    policy = adapter(OnnxNetwork(Path(network)), raw_features(recipe, latest)[0])
    seen = None if trained_until is None else [_until(trained_until, market)]
    model = build_model(
        policy, market, algorithm="imported", window=config.bars_needed, sizing=config.sizing, seen=seen
    )
    notes = [] if seen else ["No last training date was declared, so no backtest of it can earn `edge`."]
    return register(model, name, market, recipe=recipe.dump() | {"network": policy.network.key}, notes=notes)


def _until(day: str | date, market: Market) -> Period:
    try:
        last = Terms.parse({"end": day}).end
    except InputError:
        raise InputError(
            f"--trained-until takes a date year first, such as 2023-07-31, not {day!r}."
        ) from None
    assert last is not None
    next_day = datetime.combine(last.date() + timedelta(days=1), time(), UTC).timestamp()
    return Period.up_to(int(market.bars.clock.to_utc(np.array([int(next_day)]))[0]))


def _adapter_in(path: Path) -> type[Adapter]:
    if not path.is_file() or path.suffix != ".py":
        raise InputError(f"The adapter {path} is not a Python file that exists.")
    try:
        defined: Sequence[Any] = list(vars(import_file(path)).values())
    except Exception as error:
        raise PluginError(f"The adapter {path} failed to load: {error!r}.") from error
    found = [each for each in defined if isinstance(each, type) and Adapter in each.__mro__[1:]]
    if len(found) != 1:
        raise PluginError(f"{path} must define one subclass of barsmith.Adapter, not {len(found)}.")
    return found[0]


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
