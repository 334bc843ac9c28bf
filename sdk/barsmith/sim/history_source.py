"""Real trades as experience (Real-ORL). No decision uses anything from after its bar's open."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from barsmith.core.arrays import Array
from barsmith.core.errors import InputError
from barsmith.market.clocks import Clock, Times, clock, iso
from barsmith.market.market import Market
from barsmith.market.symbols import same_symbol
from barsmith.market.timeframes import HOUR
from barsmith.market.weeks import BROKERS, OTHERS
from barsmith.readers.trades import STILL_OPEN, read_trades
from barsmith.signature import HIGH, LOW, OPEN
from barsmith.sim.environment import VectorEnvironment
from barsmith.sim.settings import HistoryConfig
from barsmith.sim.sources import Source, actions_of

LEAST_MATCH = 0.8  # of entry prices within their bars; feeds differ a little


class HistorySource(Source):
    """Each history is an episode that holds, as each bar opens, what the trader held then.

    The levels are the farthest allowed, since a trade's exit was not known at its entry. The size is a share
    of the largest position so far.
    """

    def __init__(self, config: HistoryConfig, market: Market) -> None:
        super().__init__(config, market)
        self.held = np.stack([self._lots(file) for file in config.histories])
        lots, sizing = self.held, self.sizing
        if not sizing.both_sides:
            lots = (lots - lots[..., ::-1]).clip(0)
        largest = np.maximum.accumulate(lots.max(axis=2, keepdims=True), axis=1).clip(1e-9)
        self.sizes = (lots / (largest if sizing.mode == "risk" else sizing.max_lots)).clip(0, 1)

    def episodes(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """From the first entry to the last exit: nothing is known of the trader outside them."""
        active, rows = self.held.sum(axis=2) > 0, len(self.market)
        return active.argmax(axis=1), (rows + 1 - active[:, ::-1].argmax(axis=1)).clip(max=rows - 1)

    def act(self, env: VectorEnvironment, rng: np.random.Generator) -> Array:
        sizes = self.sizes[np.arange(len(self.sizes)), env.rows]
        return actions_of(sizes, 1.0, self.sizing)

    def _lots(self, file: Path) -> Array:
        """[rows, 2]: what each side held as each bar opened."""
        market, bars, everything = self.market, self.market.bars, read_trades(file)
        trades = [trade for trade in everything if same_symbol(market.symbol.name, trade.symbol)]
        if not trades:
            symbols = ", ".join(sorted({trade.symbol for trade in everything})[:10])
            raise InputError(
                f"{file.name} has trades in {symbols}, but these bars are {market.symbol.name}: "
                "if your broker has another name for it, give that name in --symbol FILE.toml."
            )
        _, sides, lots, prices, opened, closed = map(np.array, zip(*trades, strict=True))
        last_known = max(trade.opened if trade.closed == STILL_OPEN else trade.closed for trade in everything)
        closed = closed.clip(max=last_known + bars.timeframe)
        theirs = clock(self.config.timezone) if self.config.timezone else bars.clock
        opened, closed = (theirs.convert(times, bars.clock) for times in (opened, closed))
        opens = bars.times[market.first :]
        inside = (opened >= opens[0]) & (opened < opens[-1] + bars.timeframe)
        if not inside.any():
            raise InputError(
                f"The trades in {file.name} open from {iso(opened.min())} to {iso(opened.max())}, "
                f"but these bars run from {iso(opens[0])} to {iso(opens[-1])}."
            )
        self._check_prices(file.name, opened[inside], prices[inside], theirs)
        first, stop = (opens.searchsorted(times - self.config.first_tick) for times in (opened, closed))
        at_open = (
            opens.take(first, mode="clip") <= opened
        )  # at the open, nobody knew that it would close soon
        stop = np.maximum(stop, first + (at_open & inside)).clip(max=len(opens))
        if not (stop > first).any():
            raise InputError(
                f"No trade in {file.name} lasts until a bar opens; use bars of a shorter timeframe."
            )
        self.notes.append(
            f"{file.name}: {(stop > first).sum():,} of {len(trades):,} trades are replayed; "
            f"{(inside & (stop == first)).sum():,} lay wholly inside a bar, and "
            f"{(~inside & (stop == first)).sum():,} outside the range."
        )
        changes = np.zeros((len(opens) + 1, 2))
        np.add.at(changes, (first, sides), lots)
        np.add.at(changes, (stop, sides), -lots)
        return changes.cumsum(axis=0)[:-1].round(8)

    def _check_prices(self, name: str, opened: Times, prices: Array, theirs: Clock) -> None:
        """A history on the wrong clock would see the future, or act late."""
        bars, spread = self.market.bars, self.market.costs.spread * self.market.symbol.point

        def match(exact: bool, hours: int = 0, zone: Clock = theirs) -> float:
            """The share of prices within their bars. If exact, a deal at the open must be at its price."""
            times = zone.convert(bars.clock.convert(opened, theirs), bars.clock) + hours * HOUR
            at = (bars.times.searchsorted(times, side="right") - 1).clip(0)
            at_open = exact & (times - bars.times[at] <= self.config.first_tick)
            high, low = np.where(at_open, bars.values[at, OPEN], bars.values[at][:, [HIGH, LOW]].T)
            return float(((prices >= low - spread) & (prices <= high + 2 * spread)).mean())

        # An opening price lies within the bar before too, so only the exact test finds a shift of one bar.
        for exact in (True, False):
            shares = {hours: match(exact, hours) for hours in sorted(range(-14, 15), key=abs)}
            best = max(shares, key=shares.__getitem__)
            if shares[best] >= LEAST_MATCH and shares[best] - shares[0] > max(0.05, 2 / len(prices)):
                zones = {zone: match(exact, zone=clock(zone)) for zone in (*BROKERS, *OTHERS)}
                likeliest = max(zones, key=zones.__getitem__)
                raise InputError(
                    f"Only {shares[0]:.0%} of the prices in {name} fit their bars: {shares[best]:.0%} do at "
                    f"{best:+} hours, so give its clock, as in --set timezone={likeliest}."
                )
        if shares[0] < LEAST_MATCH:
            raise InputError(
                f"Only {shares[0]:.0%} of the prices in {name} fit their bars: it comes from another market "
                "or feed, or needs --set timezone=ZONE."
            )
