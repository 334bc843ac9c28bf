"""Bars as arrays, with their clock and timeframe."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from barsmith.core.arrays import Array
from barsmith.core.errors import InputError
from barsmith.market.clocks import Clock, Times, clock
from barsmith.market.timeframes import timeframe_seconds
from barsmith.market.weeks import Weeks
from barsmith.signature import BAR_COLUMNS

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Bars:
    values: Array
    """One row per bar, oldest first, in the order of `BAR_COLUMNS`."""
    times: Times
    spread: Array
    clock: Clock
    timeframe: int
    source: str

    @classmethod
    def of(cls, frame: "pd.DataFrame") -> "Bars":
        """From what `read_bars` returned."""
        source = frame.attrs["source"]
        if not frame.attrs["clock"]:
            raise InputError(
                f"The clock of {source} cannot be detected from its bars: pass --timezone, "
                "such as NY+7 (most MetaTrader brokers) or UTC."
            )
        if not frame.attrs["timeframe"] or frame.attrs["timeframe"].lower().startswith("tick"):
            raise InputError(f"{source} holds no bars of a known length: pass --timeframe, such as H1.")
        times = frame.index.to_numpy("datetime64[s]").astype(np.int64)
        named, timeframe = clock(frame.attrs["clock"]), timeframe_seconds(frame.attrs["timeframe"])
        return cls(
            np.ascontiguousarray(frame[list(BAR_COLUMNS)].to_numpy(np.float64)),
            times,
            frame["spread"].to_numpy(np.float64),
            replace(named, slips=Weeks.of(times, timeframe).slips(named)),
            timeframe,
            source,
        )

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice) -> "Bars":
        return replace(self, values=self.values[rows], times=self.times[rows], spread=self.spread[rows])

    @cached_property
    def utc(self) -> Times:
        return self.clock.to_utc(self.times)

    def position(self, time: datetime) -> int:
        """The first bar that opens at or after `time`, which is on the bars' clock unless it names a zone."""
        if time.tzinfo:
            return int(self.utc.searchsorted(time.timestamp()))
        return int(self.times.searchsorted(np.datetime64(time, "s").astype(np.int64)))

    def windows(self, before: NDArray[np.int64], length: int, on: Clock) -> tuple[Array, Times]:
        """The `length` closed bars before each given bar opens, and their times on another clock."""
        first = before - length
        assert first.min() >= 0, "a window reaches before the first bar"
        values = sliding_window_view(self.values, (length, self.values.shape[1]))[first, 0]
        if on not in self._converted:
            self._converted[on] = self.clock.convert(self.times, on)
        return values, sliding_window_view(self._converted[on], length)[first]

    @cached_property
    def _converted(self) -> dict[Clock, Times]:
        return {}
