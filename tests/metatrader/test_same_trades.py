"""The EA and the bridge make the backtest's deals, at a broker that keeps its own books."""

import numpy as np
import pandas as pd
import pytest

import barsmith
from barsmith.account import feed
from barsmith.account.orders import plan_side
from barsmith.market.clocks import clock
from barsmith.market.symbols import find_symbol
from barsmith.policy import SizingConfig
from tests.markets import with_frozen
from tests.metatrader.conftest import COSTS
from tests.metatrader.policies import Clockwork, Steady
from tests.metatrader.standin.broker import Broker
from tests.policies import Reversion

ROUTES = {
    "ea through the server": ("ea", True, False),
    "ea in the tester": ("ea", False, True),
    "ea by itself": ("ea", False, False),
    "bridge through the server": ("bridge", True, False),
    "bridge by itself": ("bridge", False, False),
}


def assert_same_deals(broker, model, least):
    """Time, side, lots, price, reason and the balance after each deal, to the cent."""
    deals = barsmith.backtest(model, broker.market).deals.query("reason != 'end'")
    as_a_broker_sees_them = deals.replace({"reason": {"daily_loss": "signal"}})
    expected = [
        (
            int(deal.time.timestamp()),
            deal.type,
            deal.direction,
            deal.lots,
            deal.price,
            deal.reason,
            deal.balance,
        )
        for deal in as_a_broker_sees_them.itertuples()
    ]
    made = [
        (
            one.time,
            ("buy", "sell")[one.type],
            ("in", "out")[one.entry],
            one.lots,
            one.price,
            one.reason,
            one.balance,
        )
        for one in broker.deals
    ]
    assert made == expected
    assert (deals["direction"] == "out").sum() >= least
    return deals


@pytest.mark.parametrize("route", ROUTES)
def test_august_2023(route, shared, server, launch, record_property):
    kind, served, tester = ROUTES[route]
    file = shared / "data/bars/EURUSD_H1_2021_2025_mt5.csv.gz"
    broker = Broker(barsmith.open_market(file, start="2023-08-01", end="2023-09-01", **COSTS), tester=tester)
    broker.play(launch(broker, kind=kind, port=server.port if served else None))
    deals = assert_same_deals(broker, "rule@1", least=50)
    assert {"signal", "stop_loss", "take_profit"} <= set(deals["reason"])
    record_property("trades", int((deals["direction"] == "out").sum()))


@pytest.mark.parametrize(
    ("terms", "guards"),
    [
        ({}, {}),
        ({"account": "netting"}, {}),
        ({"symbol": find_symbol("EURUSD").model_copy(update={"stops_level": 120.0})}, {}),
        ({"leverage": 2}, {}),
        ({}, {"max_lots": 0.1}),
        ({}, {"daily_loss": 0.4}),
    ],
    ids=["hedging", "netting", "stops level", "little margin", "max lots", "daily loss"],
)
def test_accounts_and_guards(terms, guards, server, new_broker, start):
    broker = new_broker(end="2020-03-24", **terms, **guards)
    broker.point_by_point = "daily_loss" in guards
    broker.play(start(broker, port=server.port, **guards))
    deals = assert_same_deals(broker, "rule@1", least=15)
    assert ("daily_loss" in set(deals["reason"])) == ("daily_loss" in guards)


@pytest.mark.parametrize("account", ["hedging", "netting"])
def test_both_sides_at_once(account, bars, new_broker, start):
    sizing = SizingConfig(both_sides=True, min_stop=8, max_stop=9, min_take=8, max_take=9)
    barsmith.publish(Reversion(), bars[:1000], name="rule", sizing=sizing)
    broker = new_broker(end="2020-03-20", account=account, deposit=100_000)
    broker.play(start(broker))
    assert_same_deals(broker, "rule@1", least=15)
    assert len({position.type for position in broker.positions}) == (2 if account == "hedging" else 1)


def test_a_model_on_utc_at_a_european_broker_across_both_changes_of_clock(bars, launch):
    """America changes on 8 March and Europe on the 29th, so the broker sees the rollover move twice."""

    def on(name):
        times = clock("NY+7").convert(bars.index.to_numpy().astype(np.int64), clock(name))
        frame = bars.set_axis(times.astype("datetime64[s]")).rename_axis("time")
        frame.attrs["clock"] = name
        return frame

    barsmith.publish(Clockwork(), on("UTC")[:1000], name="hours")
    market = barsmith.open_market(on("Europe/Athens"), start="2020-03-05", end="2020-04-01", **COSTS)
    broker = Broker(market, tester=True)
    broker.play(launch(broker, "hours@1", kind="ea"))
    assert_same_deals(broker, "hours@1", least=50)


def test_daily_bars_trade_although_they_open_in_the_rollover(bars, start):
    days = barsmith.read_bars(bars, timeframe="D1")
    barsmith.publish(Reversion(), days[:70], name="days", window=32)
    broker = Broker(barsmith.open_market(days, start=days.index[70], deposit=100_000, **COSTS))
    broker.play(start(broker, "days@1"))
    assert_same_deals(broker, "days@1", least=15)


def test_the_daily_loss_acts_inside_a_daily_bar(bars, start):
    days = barsmith.read_bars(bars, timeframe="D1")
    barsmith.publish(Reversion(), days[:70], name="days", window=32)
    terms = {"start": days.index[70], "end": days.index[82], "deposit": 100_000, "daily_loss": 0.1}
    broker = Broker(barsmith.open_market(days, **terms, **COSTS))
    broker.point_by_point = True
    broker.play(start(broker, "days@1", daily_loss=0.1))
    assert (assert_same_deals(broker, "days@1", least=5)["reason"] == "daily_loss").sum() >= 2


@pytest.mark.parametrize("served", [False, True])
@pytest.mark.parametrize(("count", "points"), [(50, 3), (300, 1)])
def test_frozen_bars_make_no_larger_position(count, points, served, bars, server, start):
    barsmith.publish(Clockwork(), bars[:1000], name="hours")
    terms = {"start": bars.index[1445], "end": bars.index[1545], "spread": 0, "leverage": 500}
    broker = Broker(barsmith.open_market(with_frozen(bars, 1500, count, points), **terms, **COSTS))
    robot = start(broker, "hours@1", port=server.port if served else None)
    broker.play(robot)
    assert assert_same_deals(broker, "hours@1", least=5)["lots"].max() < 0.3
    assert "Nothing opens: the bars are frozen" in robot.said


@pytest.mark.parametrize("served", [False, True])
@pytest.mark.parametrize(("days", "opens"), [(5, True), (9, True), (13, False), (40, False)])
def test_a_holiday_is_traded_after_and_a_hole_is_not(days, opens, served, bars, server, start):
    after = bars.index[1500] + pd.Timedelta(days=days)
    barsmith.publish(Clockwork(), bars[:1000], name="hours")
    rows = (bars.index < bars.index[1500]) | (bars.index >= after)
    market = barsmith.open_market(bars[rows][:1510], start=after, **COSTS)
    broker = Broker(market)
    robot = start(broker, "hours@1", port=server.port if served else None)
    broker.play(robot, 1)
    assert (bool(broker.deals), "bars are missing" in robot.said) == (opens, not opens)
    broker.play(robot)
    assert_same_deals(broker, "hours@1", least=1)


def test_gold_risks_one_percent_although_its_tick_value_is_wrong(bars, start):
    gold = bars.assign(**(bars[["open", "high", "low", "close"]] * 2000).round(2))
    gold.attrs["source"] = "simulated XAUUSD"
    barsmith.publish(Steady(), gold[:1000], name="gold")
    broker = Broker(barsmith.open_market(gold, start="2020-03-17 09:00", deposit=100_000, **COSTS))
    broker.open_bar(start(broker, "gold@1"))
    [position] = broker.positions
    assert broker.symbol.trade_tick_value == pytest.approx(0.1)
    assert 950 < position.volume * 100 * (broker.ask - position.sl) <= 1001


@pytest.mark.parametrize("admits_it", [True, False])
def test_both_sides_are_netted_where_a_hedging_account_forbids_them(admits_it, bars, new_broker, start):
    sizing = SizingConfig(both_sides=True, min_stop=8, max_stop=9, min_take=8, max_take=9)
    barsmith.publish(Reversion(), bars[:1000], name="both", sizing=sizing)
    broker, netting = (
        new_broker(end="2020-03-19", account=account, deposit=100_000) for account in ("hedging", "netting")
    )
    broker.hedge_allowed, broker.says_hedge_allowed = False, not admits_it
    robot, held = start(broker, "both@1"), []
    expected = barsmith.backtest("both@1", netting.market).bars["position"][:-1]
    for _ in expected:
        broker.play(robot, 1)
        held.append(sum(one.volume * (-1 if one.type else 1) for one in broker.positions))
    assert held == pytest.approx(expected.tolist(), abs=0.011)
    assert min(held) < 0 < max(held)
    assert robot.said.count("10046") <= 1


def test_profit_in_another_currency(bars, start):
    yen = bars.assign(**(bars[["open", "high", "low", "close"]] * 100).round(3))
    yen.attrs["source"] = "simulated USDJPY"
    barsmith.publish(Reversion(), yen[:1000], name="yen")
    broker = Broker(barsmith.open_market(yen, start="2020-03-17", end="2020-03-24", **COSTS))
    broker.play(start(broker, "yen@1"))
    assert_same_deals(broker, "yen@1", least=15)


def test_the_mql5_plan_is_the_simulators(probe):
    rng, count = np.random.default_rng(0), 20_000

    def either(*choices):
        return np.choose(rng.integers(len(choices), size=count), choices)

    side, point, step = either(0, 1), either(1e-5, 1e-3, 0.25), either(0.01, 0.1, 1.0)
    bid = rng.integers(100, 200_000, count) * point
    sign = 1 - 2 * side

    def distance():
        return either(0, rng.integers(0, 60, count) * point, rng.uniform(0, 400, count) * point)

    held = either(0, rng.integers(1, 50, count) * step)
    take, stop = (
        either(0, bid + way * sign * rng.integers(1, 99, count) * point) * (held > 0) for way in (1, -1)
    )
    wanted = either(0, held, rng.integers(0, 60, count) * step, rng.uniform(0, 60, count) * step)
    room = either(0, -1, 1e9, rng.uniform(0, 20, count) * step)
    limits = [point, step * either(1, 1, 10), step * either(30, 5000), step, either(0, 1, 25)]
    ask = bid + rng.integers(0, 30, count) * point
    cases = np.column_stack([side, wanted, distance(), distance(), held, take, stop, bid, ask, room, *limits])
    program = probe()
    program.given.append(cases)
    program.event("OnPlan")
    expected = np.array(
        [plan_side(int(c[0]), c[1:4], c[4:7], *c[7:10], c[10:]) for c in map(tuple, cases.tolist())]
    )
    np.testing.assert_array_equal(program.gave[0].reshape(-1, 3), expected)
    assert min(np.mean(np.sign(expected[:, 0]) == way) for way in (-1, 0, 1)) > 0.05


def test_the_mql5_rule_for_frozen_bars_is_pythons(probe):
    rng, program, found = np.random.default_rng(0), probe(), []
    for _ in range(400):
        count, period, seconds = rng.integers(3, 80), rng.integers(1, 60), rng.choice([60, 900, 3600, 86400])
        sizes = rng.choice([1e-5, 1e-4, 1e-3]) * np.where(np.arange(count) < rng.integers(2 * count), 1, 0.1)
        close = 1.1 + (sizes * rng.normal(size=count)).cumsum()
        bars = close[:, None] + np.outer(sizes * rng.random(count), [0, 1, -1, 0, 0])
        program.given += [bars, np.array([seconds, period], float)]
        found.append(program.event("OnFrozen"))
        assert found[-1] == feed.frozen(bars[None], seconds, SizingConfig(atr_period=period))[0]
    assert 0.2 < np.mean(found) < 0.8
