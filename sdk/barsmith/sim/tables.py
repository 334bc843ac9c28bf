"""Features computed once per bar, exactly as the artifact computes them, and checked for look-ahead."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from barsmith.core.errors import InputError, PluginError
from barsmith.market.clocks import iso
from barsmith.market.market import Market
from barsmith.policy.features import Feature
from barsmith.policy.observer import Observer
from barsmith.policy.window import Window

ROWS_AT_ONCE = 512
MOST_VALUES = 2**30  # four gigabytes


def windows(market: Market, length: int, atr_period: int) -> Iterator[Window]:
    """The window before each bar of the range, many at a time."""
    for before in np.array_split(market.range, -(-len(market) // ROWS_AT_ONCE)):
        bars, times = market.bars.windows(before, length, market.bars.clock)
        yield Window.of(torch.from_numpy(bars), torch.from_numpy(times), atr_period)


@torch.no_grad()
def table(function: Callable[[Window], Tensor], market: Market, length: int, atr_period: int) -> Tensor:
    rows, filled = torch.empty(0), 0
    for bars in windows(market, length, atr_period):
        values = function(bars)
        if not filled:
            if len(market) * values[0].numel() > MOST_VALUES:
                raise InputError(
                    f"{len(market):,} bars of {values[0].numel():,} values each are over the limit of "
                    f"{MOST_VALUES:,} values: train on a shorter range or a longer timeframe."
                )
            rows = values.new_empty(len(market), *values.shape[1:])
        rows[filled : filled + len(values)] = values
        filled += len(values)
    return rows


def scales_of(market: Market, atr_period: int) -> Tensor:
    """The last close and the ATR as each bar opens."""
    return table(
        lambda bars: torch.cat([bars.last_close, bars.atr], dim=1), market, atr_period + 1, atr_period
    )


def observe(
    features: Mapping[str, Feature], market: Market, window: int, history: int, atr_period: int
) -> tuple[Observer, Tensor]:
    """An observer whose scale is not yet fitted, and its raw values for each bar."""
    example = next(windows(market, window, atr_period))
    observer = Observer(features, history, example)
    check_causal(observer.eval(), example)
    raw = table(observer.raw, market, window, atr_period)
    if not raw.sum().isfinite() and len(broken := (~raw.isfinite()).nonzero()):
        row, column = broken[0].tolist()
        time = iso(market.bars.times[market.first + row - 1])
        raise PluginError(
            f"The feature '{observer.layout.names[column]}' is NaN or infinite by the bar at {time}."
        )
    return observer, raw


@torch.no_grad()
def check_causal(observer: Observer, bars: Window) -> None:
    """Replace the latest bars, and check that no feature's values for earlier bars change."""
    for changed in sorted({1, observer.history // 2, observer.history - 1}):
        series = {
            name: torch.cat([values[:, :-changed], values.roll(37, 0)[:, -changed:] + 1], dim=1)
            for name, values in bars._asdict().items()
            if name not in ("last_close", "atr")
        }
        for name, feature in observer.named_features():
            if feature.per_bar:
                ours = observer.values(name, feature, bars)[:, :-changed]
                altered = observer.values(name, feature, bars._replace(**series))[:, :-changed]
                if not torch.allclose(ours, altered, rtol=1e-4, atol=1e-4, equal_nan=True):
                    raise PluginError(
                        f"The feature '{name}' peeks at a later bar: its value for one bar changed when only "
                        "the bars after it did."
                    )
