"""A broker and its terminal, with the MetaTrader5 package's interface. Its books are its own, in decimals."""

from decimal import ROUND_HALF_UP, Decimal
from types import SimpleNamespace as Record

import numpy as np

from barsmith.market.clocks import BROKER
from barsmith.market.timeframes import DAY
from tests.metatrader.standin.constants import ENUMS, RETCODES

RATES = [("time", "<i8"), *((name, "<f8") for name in ("open", "high", "low", "close"))]
RATES += [("tick_volume", "<u8"), ("spread", "<i4"), ("real_volume", "<u8")]
TICKS = [("time", "<i8"), ("bid", "<f8"), ("ask", "<f8")]
CODES = {name.removeprefix("TRADE_RETCODE_"): code for name, code in RETCODES.items()}
BUY, SELL = 0, 1


def exact(number):
    return Decimal(repr(round(float(number), 10)))


def cents(money):
    return money.quantize(Decimal("0.01"), ROUND_HALF_UP)


def result(name, volume=0.0):
    return Record(retcode=CODES[name], volume=volume, comment=name.lower())


class Broker:
    """It trades `market`'s bars at the costs that the market states. `faults` answer the next requests.

    Like some real brokers, it states a tenth of the true tick value.
    """

    def __init__(self, market, *, tester=False, **symbol):
        vars(self).update({name: value for values in ENUMS.values() for name, value in values.items()})
        self.TIMEFRAME_M1, self.TIMEFRAME_H1, self.TIMEFRAME_D1, self.COPY_TICKS_INFO = 1, 16385, 16408, 1
        bars, spec, terms = market.bars, market.symbol, market.terms
        self.market, self.tester, self.clock = market, tester, bars.clock
        self.period = {3600: 16385, DAY: 16408}[bars.timeframe]
        self.rates = np.zeros(len(bars), RATES)
        for name, column in zip(
            self.rates.dtype.names, [bars.times, *bars.values.T, bars.spread], strict=False
        ):
            self.rates[name] = column
        self.spreads = market.costs.spreads(bars.spread, bars.times, bars.clock, bars.timeframe)
        self.symbol = Record(
            **{"name": spec.name, "digits": spec.digits, "point": spec.point, "trade_tick_size": spec.point}
            | {"currency_base": spec.base_currency, "currency_profit": spec.profit_currency}
            | {"trade_contract_size": spec.contract_size, "trade_stops_level": int(spec.stops_level)}
            | {"volume_min": spec.min_lot, "volume_max": spec.max_lot, "volume_step": spec.lot_step}
            | {
                "volume_limit": 0.0,
                "filling_mode": 2,
                "trade_exemode": 2,
                "swap_mode": 1,
                "swap_rollover3days": 3,
            }
            | {"swap_long": -terms.swap, "swap_short": -terms.swap}
            | symbol
        )
        self.account = Record(
            login=7, server="Demo", trade_mode=0, margin_mode=2 * (terms.account == "hedging")
        )
        self.balance, self.connected, self.synchronized, self.maxbars = (
            exact(terms.deposit),
            True,
            True,
            100_000,
        )
        self.hedge_allowed = self.says_hedge_allowed = self.calculates = True
        self.point_by_point, self.onnx_flags = False, {2: "ONNX_NO_CONVERSION", 64: "ONNX_USE_CPU_ONLY"}
        self.positions, self.orders, self.deals, self.requests = [], [], [], []
        self.faults, self.later, self.open_files, self._ticks = [], [], set(), []
        self.bar, self.now, self.session_delay = market.first - 1, int(bars.times[market.first - 1]), 0
        self.quote(self.rates["close"][self.bar], self.spreads[0][self.bar])

    # Time and prices

    def utc(self):
        return int(self.clock.to_utc(np.array([self.now]))[0])

    def quote(self, bid, spread, gap=True):
        """A stop fills at its level if the price came there step by step, and at the price after a gap."""
        self.bid, self.ask = (round(float(bid + points * self.symbol.point), 10) for points in (0, spread))
        self.tick_time = self.now
        self._ticks.append((self.now, self.bid, self.ask))
        for position in self.positions[::-1]:
            price, sign = (self.bid, 1) if position.type == BUY else (self.ask, -1)
            for level, hit, reason in ((position.sl, -sign, "stop_loss"), (position.tp, sign, "take_profit")):
                if level and position.symbol == self.symbol.name and hit * (price - level) >= 0:
                    self._close(position, position.lots, price if gap else level, position.magic, reason)
                    break
        self._value()

    def open_bar(self, robot=None, shift=0.0, spread=None):
        """The next bar's first tick."""
        before, self.bar = self.now, self.bar + 1
        self.now = int(self.rates["time"][self.bar]) + self.session_delay
        first, last = self.clock.convert(np.array([before, self.now]), BROKER) // DAY
        nights = sum([3, 1, 1, 0, 0, 1, 1][(day + 1) % 7] for day in range(first, last))  # from Wednesday
        opening = self.rates["open"][self.bar] + shift
        for position in self.positions:
            points = exact(self.symbol.swap_short if position.type else self.symbol.swap_long) * nights
            position.swap += self._money(points * exact(self.symbol.point), position.lots, opening)
        self._arrive()
        self.quote(opening, self.spreads[0][self.bar] if spread is None else spread)
        if robot:
            robot.tick()

    def finish_bar(self, robot=None):
        """The price goes against the open position first."""
        bar, selling = self.rates[self.bar], any(position.type == SELL for position in self.positions)
        for third, name in enumerate(("high", "low", "close") if selling else ("low", "high", "close"), 1):
            self.now = max(self.now, int(bar["time"]) + third * self.market.bars.timeframe // 3 - 1)
            self._arrive()
            if self.point_by_point and third == 1:
                self._walk_to(bar[name], robot)
            self.quote(bar[name], self.spreads[1][self.bar], gap=False)
            if robot and not self.tester:
                robot.tick()

    def _walk_to(self, bid, robot):
        start, points = self.bid, round((bid - self.bid) / self.symbol.point)
        for step in range(abs(points)):
            if self.positions:
                self.quote(
                    start + np.sign(points) * step * self.symbol.point, self.spreads[1][self.bar], gap=False
                )
                robot.tick()

    def play(self, robot, bars=None):
        for _ in range(bars or len(self.rates) - 1 - self.bar):
            self.open_bar(robot)
            self.finish_bar(robot)

    def wait(self, robot, seconds):
        """Time passes with no tick."""
        for _ in range(seconds):
            self.now += 1
            self._arrive()
            robot.timer()

    def _arrive(self):
        due, self.later = (
            [one for one in self.later if one[0] <= self.now],
            [x for x in self.later if x[0] > self.now],
        )
        for _, action in due:
            action()

    # The books

    def _money(self, move, lots, price):
        money = move * lots * exact(self.symbol.trade_contract_size)
        return cents(money if self.symbol.currency_profit == "USD" else money / exact(price))

    def _gain(self, position, lots, price):
        return self._money((exact(price) - position.price) * (-1 if position.type else 1), lots, price)

    def _value(self):
        equity = self.balance
        for position in self.positions:
            gain = self._gain(position, position.lots, self.ask if position.type else self.bid)
            position.profit, position.volume = float(gain), float(position.lots)
            equity += gain + position.swap
        self.account.equity = float(equity)
        size = self.symbol.trade_tick_size * self.symbol.trade_contract_size / 10
        self.symbol.trade_tick_value = size if self.symbol.currency_profit == "USD" else size / self.bid

    def _book(self, position, entry, lots, price, magic, reason, money):
        self.balance += money
        self.deals.append(
            Record(time=int(self.rates["time"][self.bar]), position=position.ticket, entry=entry, magic=magic)
        )
        vars(self.deals[-1]).update(type=position.type ^ entry, lots=float(lots), price=price, reason=reason)
        self.deals[-1].balance = float(self.balance)

    def _close(self, position, lots, price, magic, reason="signal"):
        swap = cents(position.swap * lots / position.lots)
        self._book(position, 1, lots, price, magic, reason, self._gain(position, lots, price) + swap)
        position.lots, position.swap = position.lots - lots, position.swap - swap
        if not position.lots:
            self.positions.remove(position)

    def open(self, side, volume, magic, sl=0.0, tp=0.0, symbol=None):
        lots, price, symbol = exact(volume), self.bid if side else self.ask, symbol or self.symbol.name
        position = None if self.account.margin_mode else next(iter(self.positions_get(symbol=symbol)), None)
        if position is None:
            ticket = len(self.deals) + 1
            position = Record(ticket=ticket, identifier=ticket, symbol=symbol, type=side, magic=magic, lots=0)
            vars(position).update(time=self.now, time_msc=1000 * self.now, price=Decimal(0), swap=Decimal(0))
            self.positions.insert(0, position)  # the terminal promises no order
        assert position.type == side, "an order reversed a netted position"
        position.price = (position.price * position.lots + exact(price) * lots) / (position.lots + lots)
        position.lots, position.sl, position.tp = position.lots + lots, sl, tp
        self._book(
            position, 0, lots, price, magic, "signal", -cents(exact(self.market.costs.commission) * lots)
        )
        self._value()

    def execute(self, request):
        """What a strict trade server does."""
        order = Record(**{"position": 0, "sl": 0.0, "tp": 0.0} | request)
        assert order.symbol == self.symbol.name
        assert not any(isinstance(value, np.generic) for value in request.values()), (
            "the package refuses numpy"
        )
        position = next((one for one in self.positions if one.ticket == order.position), None)
        if order.position and position is None:
            return result("POSITION_CLOSED")
        assert position is None or position.magic == order.magic, "an order touched someone else's position"
        if order.action == self.TRADE_ACTION_SLTP:
            if (order.sl, order.tp) == (position.sl, position.tp):
                return result("NO_CHANGES")
            if not self._levels_allowed(position.type, order.sl * (order.sl != position.sl), order.tp):
                return result("INVALID_STOPS")
            position.sl, position.tp = order.sl, order.tp
            return result("DONE")
        if refusal := self._refusal(order, position):
            return result(refusal)
        if position is None:
            self.open(order.type, order.volume, order.magic, order.sl, order.tp)
        else:
            self._close(position, exact(order.volume), self.ask if position.type else self.bid, order.magic)
            if not self.account.margin_mode:
                position.sl, position.tp = order.sl, order.tp
            self._value()
        return result("DONE", order.volume)

    def _refusal(self, order, position):
        symbol, lots = self.symbol, exact(order.volume)
        by_mask = {0: symbol.filling_mode & 1, 1: symbol.filling_mode & 2, 2: symbol.trade_exemode != 2}
        if symbol.trade_exemode > 1 and not by_mask[order.type_filling]:
            return "INVALID_FILL"
        if lots % exact(symbol.volume_step) or not symbol.volume_min <= order.volume <= symbol.volume_max:
            return "INVALID_VOLUME"
        if position:
            return "INVALID" if lots > position.lots or order.type == position.type else None
        if not self.hedge_allowed and any(
            one.type != order.type for one in self.positions_get(symbol=symbol.name)
        ):
            return "HEDGE_PROHIBITED"
        if not self._levels_allowed(order.type, order.sl, order.tp):
            return "INVALID_STOPS"
        held = sum(one.volume for one in self.positions if one.type == order.type)
        needed = self.order_calc_margin(order.type, symbol.name, held + order.volume, self.bid)
        return "NO_MONEY" if needed > self.account.equity else None

    def _levels_allowed(self, side, stop, take):
        price, sign = (exact(self.ask), -1) if side else (exact(self.bid), 1)
        least = max(self.symbol.trade_stops_level, 1) * exact(self.symbol.point)
        on_a_tick = not any(exact(level) % exact(self.symbol.trade_tick_size) for level in (stop, take))
        far_enough = (
            sign * way * (exact(level) - price) >= least for level, way in ((stop, -1), (take, 1)) if level
        )
        return on_a_tick and all(far_enough)

    # The MetaTrader5 package

    def initialize(self):
        return self.connected

    def shutdown(self):
        pass

    def last_error(self):
        return -10005, "IPC timeout"

    def terminal_info(self):
        return self

    def account_info(self):
        return self.account

    def symbol_select(self, symbol, enable):
        return symbol == self.symbol.name

    def symbol_info(self, symbol):
        return {self.symbol.name: self.symbol}[symbol]

    def symbol_info_tick(self, symbol):
        return Record(time=self.tick_time, bid=self.bid, ask=self.ask)

    def ticks(self, symbol):
        return np.array(self._ticks[-50:], TICKS)

    def copy_ticks_range(self, symbol, start, stop, flags):
        return self.ticks(symbol)

    def copy_rates_from_pos(self, symbol, period, start, count, /):
        assert (symbol, period) == (self.symbol.name, self.period)
        if start + count > self.maxbars:
            return None
        rates = self.rates[max(self.bar + 1 - start - count, 0) : self.bar + 1 - start].copy()
        if start == 0:  # the forming bar shows nothing of its future
            rates["high"][-1] = rates["low"][-1] = rates["close"][-1] = self.bid
        return rates

    def copy_rates_range(self, symbol, period, start, stop, /):
        assert (period, start) == (1, self.rates["time"][self.bar])
        minutes = self.rates[self.bar : self.bar + 1].copy()
        minutes["time"] += self.session_delay // 60 * 60
        return minutes

    def positions_get(self, *, symbol=None):
        return tuple(one for one in self.positions if symbol in (None, one.symbol))

    def orders_get(self, *, symbol):
        return tuple(order for order in self.orders if order.symbol == symbol)

    def history_deals_get(self, *, position):
        return tuple(deal for deal in self.deals if deal.position == position)

    def order_calc_margin(self, side, symbol, volume, price):
        worth = (
            volume * self.symbol.trade_contract_size * (price if self.symbol.currency_profit == "USD" else 1)
        )
        return round(worth / self.market.terms.leverage, 2)

    def order_calc_profit(self, side, symbol, volume, opened, closed):
        if not (self.calculates and self.symbol.volume_min <= volume <= self.symbol.volume_max):
            return None
        return float(
            self._money((exact(closed) - exact(opened)) * (-1 if side else 1), exact(volume), closed)
        )

    def order_send(self, request, /):
        self.requests.append(request)
        fault = self.faults.pop(0) if self.faults else None
        return result(fault) if isinstance(fault, str) else (fault or Broker.execute)(self, request)


class Package:
    """The MetaTrader5 package. Once its terminal has restarted, it answers None until it is started again."""

    def __init__(self, broker):
        self._broker, self._link, self.running, self.selected, self.starts = broker, "open", True, True, 0

    def lose_terminal(self):
        self._link, self.running, self.selected = "broken", False, False

    def shutdown(self):
        self._link = "closed"

    def initialize(self):
        self.starts += 1
        if self._link == "closed" and self.running:
            self._link = "open"
        return self._link == "open"

    def symbol_select(self, symbol, enable):
        self.selected = self._link == "open" and self._broker.symbol_select(symbol, enable)
        return self.selected

    def last_error(self):
        return -10001, "IPC send failed"

    def __getattr__(self, name):
        found = getattr(self._broker, name)
        deaf = self._link != "open" or (name.startswith("symbol_info") and not self.selected)
        return (lambda *_, **__: None) if deaf and callable(found) else found
