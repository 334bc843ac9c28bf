"""Sends orders, one at a time and never twice, until the positions match the goals. As Orders.mqh."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from barsmith.account.orders import BUY, SELL, net_lots, tradable
from barsmith.metatrader.state import PendingFill, State
from barsmith.metatrader.terminal import SIGNS, Terminal, furthest

SETTLE_SECONDS, MAX_ORDERS_PER_PASS, QUICK_RETRIES = 60, 200, 3
HEDGE_PROHIBITED = 10046
DEVIATION = 10  # points
FILLING_FOK, FILLING_IOC = 1, 2  # bits of the symbol's filling mode, for which the package has no names


class OrderResult(Enum):
    DONE = auto()
    RETRY = auto()
    """Try again at once: the price or the goal has changed."""
    NOT_NOW = auto()
    REFUSED = auto()
    UNKNOWN = auto()
    """The order may still be filled."""


OUTCOMES = (
    dict.fromkeys([10008, 10009, 10010], OrderResult.DONE)
    | dict.fromkeys([10004, 10015, 10020, 10021], OrderResult.RETRY)
    | dict.fromkeys([10006, 10018, 10024, 10025, 10026, 10027, 10029], OrderResult.NOT_NOW)
    | dict.fromkeys([10013, 10014, 10016, 10017, 10019, 10030, *range(10032, 10047)], OrderResult.REFUSED)
)


@dataclass
class Orders:
    terminal: Terminal
    magic: int
    state: State
    now: Callable[[], int]
    spread_allows: Callable[[], bool]
    log: Callable[[str], None]
    hedge_refused: bool = False

    def netted(self) -> bool:
        """Whether only one side can be held. The package cannot tell if a hedging account forbids both."""
        return self.hedge_refused or not self.terminal.hedging()

    def settled(self) -> bool:
        """Positions lag behind the broker's answer, and an order that timed out may still be filled."""
        working = self.terminal.ask("orders_get", symbol=self.terminal.symbol)
        if any(order.magic == self.magic for order in working):
            return False
        if awaited := self.state.awaited:
            if self.now() < awaited.until and abs(self._lots(awaited.side) - awaited.lots) > 1e-8:
                return False
            self.state.awaited = None
        return True

    def reach_goals(self) -> bool:
        """False if something is left to try later."""
        retries = 0
        for _ in range(MAX_ORDERS_PER_PASS):
            if not self.settled():
                break
            outcome = next(self._steps(), None)
            if outcome is None:
                return True
            retries += outcome == OrderResult.RETRY
            if outcome not in (OrderResult.DONE, OrderResult.RETRY) or retries > QUICK_RETRIES:
                break
        return False

    def _steps(self) -> Iterator[OrderResult]:
        """Sends the most urgent order. The caller takes one item, then reads the positions again."""
        for side in (BUY, SELL):
            yield from self._set_levels(side, only_missing_stops=True)
        if self.state.stage == "trading":
            for side in (BUY, SELL):
                yield from self._close_excess(side)
            for side in (BUY, SELL):
                yield from self._set_levels(side, only_missing_stops=False)
            for side in (SELL, BUY):
                yield from self._open_shortfall(side)

    def _close_excess(self, side: int) -> Iterator[OrderResult]:
        for oldest in self.terminal.positions(self.magic, side)[:1]:
            excess = self._lots(side) - self.state.goals[side].lots
            if lots := oldest.volume if excess > oldest.volume - 1e-8 else self._tradable(excess):
                yield self._deal(side, lots, oldest)

    def _set_levels(self, side: int, only_missing_stops: bool) -> Iterator[OrderResult]:
        """A position with no stop-loss is closed if the broker refuses to set one."""
        goal = self.state.goals[side]
        for position in self.terminal.positions(self.magic, side) if goal.lots else ():
            unprotected = goal.stop and not position.sl
            take = position.tp if only_missing_stops else goal.take
            stop = furthest(SIGNS[side], [position.sl, goal.stop])
            moved = abs(take - position.tp) + abs(stop - position.sl)
            if moved > self.terminal.specification().point / 2 and (unprotected or not only_missing_stops):
                request = {"action": self.terminal.mt5.TRADE_ACTION_SLTP, "position": position.ticket}
                request |= {"tp": take, "sl": stop}
                outcome, *_ = self._send(request, f"Set the levels of #{position.ticket}")
                must_close = unprotected and outcome == OrderResult.REFUSED
                yield self._deal(side, position.volume, position) if must_close else outcome

    def _open_shortfall(self, side: int) -> Iterator[OrderResult]:
        goal = self.state.goals[side]
        lots = self._tradable(min(goal.to_open, goal.lots - self._lots(side)))
        if not lots or (self.netted() and self._lots(1 - side)):
            return
        if self.now() > self.state.deadline:
            self.log(f"Gave up opening {lots:g} lots: the deadline has passed.")
        else:
            yield self._deal(side, lots) if self.spread_allows() else OrderResult.NOT_NOW

    def _deal(self, side: int, lots: float, closing: Any = None) -> OrderResult:
        """Opens, or closes the position `closing`. The state is saved before the order is sent."""
        mt5, tick = self.terminal.mt5, self.terminal.tick()
        goal, held = self.state.goals[side], self._lots(side)
        buying, direction = (closing is None) == (side == BUY), -1 if closing else 1
        request = {
            "action": mt5.TRADE_ACTION_DEAL,
            "type": mt5.ORDER_TYPE_BUY if buying else mt5.ORDER_TYPE_SELL,
            "volume": round(float(lots), 8),
            "price": tick.ask if buying else tick.bid,
            "deviation": DEVIATION,
            "type_filling": self._filling(),
            "comment": "Barsmith",
        }
        if closing is None:
            request |= {"tp": goal.take, "sl": goal.stop}
            goal.to_open = 0.0
        else:
            request["position"] = closing.ticket
            if not self.terminal.hedging() and lots < held - 1e-8:  # netting: each order sets the levels
                request |= {"tp": closing.tp, "sl": closing.sl}
        if not self._await(side, held + direction * lots) and closing is None:
            self.state.awaited = None
            self.log(f"Nothing opens, because the bridge cannot write {self.state.path}.")
            return OrderResult.REFUSED

        what = f"{'Close' if closing else 'Open'} {lots:g} {'long' if side == BUY else 'short'}"
        outcome, code, filled = self._send(request, what)
        unfilled = 0.0 if outcome in (OrderResult.DONE, OrderResult.UNKNOWN) else lots
        if outcome == OrderResult.DONE and filled and request["type_filling"] == mt5.ORDER_FILLING_IOC:
            unfilled = max(lots - filled, 0.0)  # only this mode cancels the rest
        if closing is None and outcome != OrderResult.REFUSED:
            goal.to_open = unfilled
        if closing is None and code == HEDGE_PROHIBITED:
            self._net_goals(side, lots)
            outcome = OrderResult.RETRY
        self._await(side, held + direction * (lots - unfilled), SETTLE_SECONDS if unfilled < lots else 0)
        return outcome

    def _net_goals(self, side: int, refused: float) -> None:
        """The broker refused to open these lots against an opposite position: aim for the difference."""
        self.hedge_refused, (buy, sell) = True, self.state.goals
        if buy.lots and sell.lots:
            self.state.goals[side].to_open = refused
        buy.lots, sell.lots = (round(lots, 8) for lots in net_lots(buy.lots, sell.lots))

    def _await(self, side: int, lots: float, seconds: int = SETTLE_SECONDS) -> bool:
        self.state.awaited = PendingFill(side=side, lots=lots, until=self.now() + seconds)
        return self.state.save()

    def _send(self, request: dict[str, Any], what: str) -> tuple[OrderResult, int, float]:
        """The outcome, the broker's code, and the lots that it confirmed."""
        result = self.terminal.mt5.order_send(request | {"symbol": self.terminal.symbol, "magic": self.magic})
        if result is None:
            self.log(f"{what}: no answer from the terminal ({self.terminal.mt5.last_error()[1]}).")
            return OrderResult.UNKNOWN, 0, 0.0
        outcome = OUTCOMES.get(result.retcode, OrderResult.UNKNOWN)
        done = outcome == OrderResult.DONE
        self.log(f"{what}: {'done' if done else f'the broker answered {result.retcode} {result.comment}'}.")
        return outcome, result.retcode, result.volume

    def _filling(self) -> int:
        mt5, info = self.terminal.mt5, self.terminal.specification()
        quoted = (mt5.SYMBOL_TRADE_EXECUTION_INSTANT, mt5.SYMBOL_TRADE_EXECUTION_REQUEST)
        if info.trade_exemode in quoted or info.filling_mode & FILLING_FOK:
            return int(mt5.ORDER_FILLING_FOK)
        return int(mt5.ORDER_FILLING_IOC if info.filling_mode & FILLING_IOC else mt5.ORDER_FILLING_RETURN)

    def _tradable(self, lots: float) -> float:
        info = self.terminal.specification()
        return tradable(lots, info.volume_min, info.volume_step)

    def _lots(self, side: int) -> float:
        return self.terminal.lots(self.magic, side)
