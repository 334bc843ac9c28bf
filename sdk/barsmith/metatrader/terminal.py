"""One symbol in a running terminal, read through the MetaTrader5 package as the EA reads it in MQL5."""

import importlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from barsmith.core.errors import BarsmithError, InputError
from barsmith.market.timeframes import timeframe_name, timeframe_seconds
from barsmith.signature import AGEING_SECONDS

PERIODS = "M1 M2 M3 M4 M5 M6 M10 M12 M15 M20 M30 H1 H2 H3 H4 H6 H8 H12 D1 W1 MN1"
SIGNS = (1.0, -1.0)  # of the buy side and the sell side, which the terminal also numbers 0 and 1


class TerminalError(BarsmithError):
    """The terminal is not ready."""


class NoAnswerError(TerminalError):
    """The terminal gave no answer, as after it has restarted."""


class Holding(NamedTuple):
    """One strategy's positions on one side, in the order of `POSITION_COLUMNS`."""

    lots: float
    profit: float
    aged_profit: float
    take: float
    stop: float


def period_name(timeframe: str) -> str:
    name = timeframe_name(timeframe_seconds(timeframe))
    if name not in PERIODS.split():
        raise InputError(f"MetaTrader has no {name} bars: it has {PERIODS.replace(' ', ', ')}.")
    return name


def furthest(sign: float, levels: list[float]) -> float:
    """The highest level if `sign` is 1, the lowest if it is -1. A level of 0 is none."""
    return max(filter(None, levels), key=lambda level: sign * level, default=0.0)


class Terminal:
    def __init__(self, package: Any, symbol: str, program: Path | None = None) -> None:
        self.mt5, self.symbol, self._program = package, symbol, program
        if not package.symbol_select(symbol, True):
            raise InputError(f"The broker has no symbol {symbol!r}: spell it as Market Watch does.")

    def reconnect(self) -> bool:
        """After the terminal restarts, the package gets no answers until it is initialised again."""
        self.mt5.shutdown()
        return _initialize(self.mt5, self._program) and bool(self.mt5.symbol_select(self.symbol, True))

    def ask(self, function: str, *arguments: Any, **keywords: Any) -> Any:
        """The package answers None for a failure, which must never be taken for "no positions"."""
        call = getattr(self.mt5, function)
        answer = call(*arguments, **keywords) if keywords else call(*arguments)
        if answer is None:
            raise NoAnswerError(f"The terminal did not answer {function}: {self.mt5.last_error()[1]}.")
        return answer

    def account(self) -> Any:
        return self.ask("account_info")

    def specification(self) -> Any:
        return self.ask("symbol_info", self.symbol)

    def tick(self) -> Any:
        return self.ask("symbol_info_tick", self.symbol)

    def hedging(self) -> bool:
        return bool(self.account().margin_mode == self.mt5.ACCOUNT_MARGIN_MODE_RETAIL_HEDGING)

    def rates(self, timeframe: str, start: int, count: int) -> NDArray[np.void]:
        """Oldest first. Position 0 is the bar that is still forming."""
        period = getattr(self.mt5, f"TIMEFRAME_{period_name(timeframe)}")
        return np.asarray(self.ask("copy_rates_from_pos", self.symbol, period, start, count))

    def first_tick(self, bar: int, now: int) -> int:
        """When the bar got its first tick. A session may open long after its first bar's time."""
        if now - bar < 60:
            return bar
        minutes = self.mt5.copy_rates_range(self.symbol, self.mt5.TIMEFRAME_M1, bar, now)
        return bar if minutes is None or not len(minutes) else int(minutes["time"][0])

    def positions(self, magic: int, side: int) -> list[Any]:
        """Oldest first."""
        found = self.ask("positions_get", symbol=self.symbol)
        ours = [position for position in found if position.magic == magic and position.type == side]
        return sorted(ours, key=lambda position: (position.time_msc, position.ticket))

    def lots(self, magic: int, side: int) -> float:
        return float(sum(position.volume for position in self.positions(magic, side)))

    def holding(self, magic: int, side: int, now: int) -> Holding:
        held = self.positions(magic, side)
        aged = (one.profit - abs(one.profit) * max(now - one.time, 0) / AGEING_SECONDS for one in held)
        return Holding(
            float(sum(one.volume for one in held)),
            float(sum(one.profit for one in held)),
            float(sum(aged)),
            furthest(-SIGNS[side], [one.tp for one in held]),
            furthest(SIGNS[side], [one.sl for one in held]),
        )

    def point_value(self) -> float:
        """The money that one lot loses for each point, or 0 while that is unknown.

        Some brokers state a wrong tick value. Profit is rounded to cents, so this asks about a large loss.
        """
        info, bid = self.specification(), self.tick().bid
        if not (info.point > 0 and info.volume_max > 0 and bid > 0):
            return 0.0
        step, lots = max(info.trade_tick_size, info.point), info.volume_max
        move = (math.floor(bid / 10 / step) + 1) * step
        profit = self.mt5.order_calc_profit(self.mt5.ORDER_TYPE_BUY, self.symbol, lots, bid + move, bid)
        return float(max(-(profit or 0.0) / lots / move * info.point, 0.0))

    def margin_per_lot(self, price: float) -> float:
        return float(self.ask("order_calc_margin", self.mt5.ORDER_TYPE_BUY, self.symbol, 1.0, price))

    def limits(self, max_lots: float | None) -> list[float]:
        """In the order of `LIMIT_COLUMNS`."""
        info, tick_value = self.specification(), self.point_value()
        if not tick_value:
            raise TerminalError("Waiting for the terminal to load the symbol's specification.")
        most = furthest(-1, [info.volume_max, info.volume_limit, max_lots or 0.0])
        return [info.point, tick_value, info.volume_min, most, info.volume_step, info.trade_stops_level]

    def someone_else_holds(self, magic: int) -> bool:
        """On a netting account anyone's deal joins the symbol's one position, whatever its magic number."""
        entries = (self.mt5.DEAL_ENTRY_IN, self.mt5.DEAL_ENTRY_INOUT)
        for position in () if self.hedging() else self.ask("positions_get", symbol=self.symbol):
            deals = self.ask("history_deals_get", position=position.identifier)
            if {position.magic, *(deal.magic for deal in deals if deal.entry in entries)} != {magic}:
                return True
        return False


def _initialize(package: Any, program: Path | None) -> bool:
    return bool(package.initialize(*([str(program)] if program else [])))


@contextmanager
def connect(symbol: str, program: Path | None = None) -> Iterator[Terminal]:
    """`program` is terminal64.exe, where there are several. The terminal keeps its own login."""
    try:
        package = importlib.import_module("MetaTrader5")
    except ImportError:
        raise InputError("This needs Windows and the MetaTrader5 package: pip install MetaTrader5") from None
    if not _initialize(package, program):
        raise TerminalError(
            f"Cannot reach MetaTrader; is it running and logged in? {package.last_error()[1]}."
        )
    try:
        yield Terminal(package, symbol, program)
    finally:
        package.shutdown()
