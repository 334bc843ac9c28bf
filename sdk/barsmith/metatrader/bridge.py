"""The EA's work, done from Python: on each new bar, ask for a target and trade the difference."""

import time
from collections.abc import Callable

import numpy as np

from barsmith.account.orders import BUY, LOW_SUPPORT, SELL, WIDE_SPREAD, plan_bar, spread_allows
from barsmith.client import Decision, Question
from barsmith.core.errors import BarsmithError
from barsmith.market import rollover
from barsmith.market.clocks import BROKER, Clock, iso, time_on
from barsmith.market.timeframes import DAY, MINUTE, timeframe_seconds
from barsmith.metatrader.orders import Orders
from barsmith.metatrader.sources import DecisionSource
from barsmith.metatrader.state import Goal, State
from barsmith.metatrader.strategy import Strategy
from barsmith.metatrader.terminal import NoAnswerError, Terminal, TerminalError
from barsmith.runtime.halt import Halt

IDLE_SECONDS, MAX_PAUSE, HALT_SECONDS = 5, 60, 60
CLOCK_TOLERANCE = 15 * MINUTE
GUARD_REASONS = {WIDE_SPREAD: "the spread is too wide", LOW_SUPPORT: "the support score is too low"}
HOLDING = "Holding through the daily rollover."
DAY_ENDED = "The daily loss limit is reached: flat until the next trading day."


class Bridge:
    """Call `work` several times a second. With no `state` it is a dry run, which sends no orders."""

    def __init__(
        self,
        terminal: Terminal,
        source: DecisionSource,
        strategy: Strategy,
        clock: Clock,
        log: Callable[[str], None],
        state: State | None = None,
        *,
        label: str = "",
        utc: Callable[[], float] | None = None,
    ) -> None:
        self.terminal, self.source, self.strategy, self.clock = terminal, source, strategy, clock
        self.dry_run, self.state = state is None, state or State()
        self.card = source.card()  # a later version must trade the same symbol and timeframe
        self._max_spread = strategy.max_spread(self.card.symbol) * self.card.symbol.point
        account = terminal.account()
        self.account, self.label = (account.server, account.login), label or str(account.login)
        self.orders = Orders(terminal, strategy.magic, self.state, self.now, self._spread_allows, self.log)
        self._log, self._last_message, self._utc = log, "", utc or time.time
        self._seen_bar = self._next_work = self._next_halt_check = self._last_tick = self._clock_error = 0
        self._pause, self._next_reconnect = 1, 0.0

    def log(self, text: str) -> None:
        if text != self._last_message:
            self._log(text)
        self._last_message = text

    def now(self) -> int:
        return max(self._installed_time() + self._clock_error, self._last_tick)

    def work(self) -> None:
        try:
            self._watch_clock()
            bar = int(self.terminal.rates(self.card.timeframe, 0, 1)["time"].max(initial=0))
            if bar != self._seen_bar or self._just_reached_daily_loss(bar):
                self._seen_bar, self._pause = bar, 1
            elif self.now() < self._next_work:
                return
            finished = self._advance(bar)
        except TerminalError as error:
            self.log(str(error))
            if isinstance(error, NoAnswerError):
                self._reconnect()
            return
        self._next_work = self.now() + (IDLE_SECONDS if finished else self._pause)
        self._pause = 1 if finished else min(2 * self._pause, MAX_PAUSE)

    def _reconnect(self) -> None:
        if self._utc() >= self._next_reconnect:
            self.terminal.reconnect()
            # The first tick after a restart may be an old one, which says nothing about the broker's clock.
            self._next_reconnect, self._last_tick, self._seen_bar = self._utc() + IDLE_SECONDS, 0, 0

    def _installed_time(self) -> int:
        return time_on(self.clock, int(self._utc()))

    def _watch_clock(self) -> None:
        """The MetaTrader5 package does not report the broker's clock, but a new tick's time shows it."""
        ticked = self.terminal.tick().time
        apart = ticked - self._installed_time()
        if ticked != self._last_tick and (self._last_tick or apart > 0):
            self._clock_error = apart if abs(apart) >= CLOCK_TOLERANCE else 0
        self._last_tick = ticked

    def _advance(self, bar: int) -> bool:
        """False if something is left to try again."""
        account, length = self.terminal.account(), timeframe_seconds(self.card.timeframe)
        if (account.server, account.login) != self.account:
            raise BarsmithError("The terminal has been logged in to another account, so trading stops.")
        if not (bar and self.terminal.ask("terminal_info").connected):
            raise TerminalError("Waiting for the broker.")
        if self._just_reached_daily_loss(bar):
            self.state.stopped = True
            self._flatten(DAY_ENDED)
            self.state.save()
        if not self.orders.settled():
            self.log("Waiting to learn what became of the last order.")
            return False
        if self.terminal.someone_else_holds(self.strategy.magic):
            self.log("Not trading: someone else holds this symbol on this netting account.")
            return False
        if self.now() >= bar + length + MAX_PAUSE and self.card.timeframe != "MN1":
            self.log("Waiting for the market to open.")
            return True
        if not account.equity:
            self.log("Waiting for an account with money in it.")
        elif bar > self.state.bar:
            self._begin_bar(bar, length, account.equity)
        # After the daily loss, closing must not wait for the server.
        answered = self.state.stopped or self._get_decision()
        reached = self.dry_run or self.orders.reach_goals()
        if reached and self.state.stage == "trading":
            self.state.stage = "idle"
            self.state.save()
        return answered and reached

    def _trading_day(self, bar: int) -> int:
        return int(self.clock.convert(np.array([bar]), BROKER)[0]) // DAY

    def _just_reached_daily_loss(self, bar: int) -> bool:
        """An equity of exactly 0 is an account that the terminal has not loaded yet."""
        state, equity = self.state, self.terminal.account().equity
        floor = state.day_equity * (1 - self.strategy.guards.daily_loss / 100)
        return not state.stopped and equity != 0 and equity <= floor and state.day == self._trading_day(bar)

    def _begin_bar(self, bar: int, length: int, equity: float) -> None:
        """The steps that need no model, and so work while the server is down."""
        state = self.state
        if state.day != (day := self._trading_day(bar)):
            state.day, state.day_equity, state.stopped = day, equity, equity < 0
        state.deadline = self.terminal.first_tick(bar, self.now()) + min(self.strategy.deadline, length // 2)
        state.bar, state.stage = bar, "deciding"
        if state.stopped:
            self._flatten(DAY_ENDED)
        elif rollover.must_hold(np.array([bar]), self.clock, length)[0]:
            self._stay_idle(HOLDING)
        state.save()

    def _get_decision(self) -> bool:
        try:
            if self.state.stage == "deciding" or self.now() >= self._next_halt_check:
                self._apply_halt(self.source.halt())
                self._next_halt_check = self.now() + HALT_SECONDS
            if self.state.stage == "deciding":
                decision = self.source.decide(self._question(self.source.card().window))
                if decision.halt:
                    self._apply_halt(decision.halt)
                elif decision.hold:
                    self._stay_idle(HOLDING)
                else:
                    self._set_goals(decision)
                self.state.save()
        except (BarsmithError, OSError) as error:
            self.log(f"No decision; positions keep their stops. {error}")
            return False
        return True

    def _question(self, window: int) -> Question:
        card, terminal = self.card, self.terminal
        rates = terminal.rates(card.timeframe, 0, window + 1)
        if len(rates) <= window or rates["time"][-1] != self.state.bar:
            raise TerminalError(f"Waiting for the terminal to load {window} closed bars.")
        closed, now = rates[:-1], terminal.tick().time
        buy, sell = (terminal.holding(self.strategy.magic, side, now) for side in (BUY, SELL))
        return Question.of(
            self.source.reference,
            np.column_stack([closed[name] for name in ("open", "high", "low", "close", "tick_volume")]),
            closed["time"],
            [terminal.account().equity, *buy, *sell],
            terminal.limits(self.strategy.guards.max_lots),
            symbol=card.symbol.name,
            timeframe=card.timeframe,
            clock=self.clock.name,
            opening_time=self.state.bar,
            now=self.now(),
            label=self.label,
        )

    def _set_goals(self, decision: Decision) -> None:
        terminal, magic = self.terminal, self.strategy.magic
        tick, info, time_fault = terminal.tick(), terminal.specification(), self._time_fault()
        if min(tick.bid, tick.ask) <= 0:
            raise TerminalError("Waiting for a quote.")
        point, _, min_lot, max_lot, lot_step, stops_level = terminal.limits(self.strategy.guards.max_lots)
        step = max(info.trade_tick_size, point)  # levels must be whole ticks
        limits = (step, min_lot, max_lot, lot_step, stops_level * (point / step))
        buy, sell = (terminal.holding(magic, side, tick.time) for side in (BUY, SELL))
        *plans, guard = plan_bar(
            (decision.buy[:], decision.sell[:]),
            ((buy.lots, buy.take, buy.stop), (sell.lots, sell.take, sell.stop)),
            (len(terminal.positions(magic, BUY)), len(terminal.positions(magic, SELL))),
            limits,
            netted=self.orders.netted(),
            bid=tick.bid,
            spread=tick.ask - tick.bid,
            max_spread=self._max_spread,
            support=decision.support[0],
            min_support=self.strategy.guards.min_support,
            blocked=bool(time_fault or decision.blocked),
            equity=terminal.account().equity,
            margin_per_lot=terminal.margin_per_lot(tick.bid),
        )
        goals = [
            Goal(
                lots=round(held.lots + change, 8),
                to_open=max(change, 0.0),
                take=round(take, info.digits),
                stop=round(stop, info.digits),
            )
            for held, (change, take, stop) in zip((buy, sell), plans, strict=True)
        ]
        self.state.goals, self.state.stage = goals, "trading"
        reason = time_fault or GUARD_REASONS.get(guard)
        remarks = [f"Nothing opens: {reason}."] * bool(reason) + decision.notes
        remarks += ["Dry run: nothing is sent."] * self.dry_run
        aim = f"{iso(self.state.bar)}: long {goals[BUY].lots:g}, short {goals[SELL].lots:g}."
        self.log(" ".join([aim, *remarks]))

    def _time_fault(self) -> str:
        """Why the time forbids opening, or ""."""
        if self._clock_error:
            return f"the broker's clock is not {self.clock}; pass its --timezone"
        return "the bar is stale" if self.now() > self.state.deadline else ""

    def _spread_allows(self) -> bool:
        tick = self.terminal.tick()
        quoted = min(tick.bid, tick.ask) > 0
        return quoted and spread_allows(tick.ask - tick.bid, self._max_spread, self.card.symbol.point)

    def _apply_halt(self, halt: Halt) -> None:
        if halt == Halt.FLATTEN:
            self._flatten("The model is halted: closing its positions.")
        elif halt:
            self._stay_idle("The model is halted: positions and stops are kept.")

    def _flatten(self, why: str) -> None:
        self.state.goals, self.state.stage = [Goal(), Goal()], "trading"
        self.log(why)

    def _stay_idle(self, why: str) -> None:
        self.state.stage = "idle"
        self.log(why)
