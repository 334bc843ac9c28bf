import numpy as np
import pytest

from barsmith import InputError, open_market, simulated_bars
from barsmith.market.symbols import find_symbol
from barsmith.signature import ACCOUNT_COLUMNS
from barsmith.sim import Outcome, Simulator
from barsmith.sim.rewards import EquityReward
from barsmith.sim.settings import EquityRewardConfig
from tests.markets import FREE, frame_of, market_of

FLAT = [0] * 6


def buy(lots, take=0.0, stop=0.0):
    return [lots, take, stop, 0, 0, 0]


def sell(lots, take=0.0, stop=0.0):
    return [0, 0, 0, lots, take, stop]


def run(market, *orders):
    simulator = Simulator(market, log=True)
    for row in orders:
        simulator.step(np.array([row]))
    return simulator


def deals(simulator, *columns):
    return [tuple(row) for row in simulator.deals()[list(columns)].itertuples(index=False)]


def held(simulator):
    return dict(zip(ACCOUNT_COLUMNS, simulator.accounts[0].round(8), strict=True))


def test_a_buy_opens_at_the_ask_and_a_sell_closes_there():
    market = market_of([1.1, 1.101, 1.1005, 1.1], spread=10, commission=7, slippage=2)
    simulator = run(market, buy(1), sell(1), FLAT)
    assert deals(simulator, "type", "direction", "price", "commission", "profit") == [
        ("buy", "in", 1.10012, -7, 0),
        ("sell", "out", 1.10098, 0, 86),
        ("sell", "in", 1.10098, -7, 0),
        ("buy", "out", 1.10062, 0, 36),
    ]
    assert held(simulator)["equity"] == 10_108


@pytest.mark.parametrize(
    ("order", "rows", "price", "reason"),
    [
        (buy(0.1, 0.002, 0.001), [(1.1, 1.105, 1.095, 1.1)], 1.0991, "stop_loss"),  # both touched: the loss
        (buy(0.1, 0.002, 0.001), [(1.1, 1.1021, 1.0995, 1.1)], 1.1021, "take_profit"),
        (buy(0.1, 0.002, 0.001), [1.1, 1.09], 1.09, "stop_loss"),  # a gap fills at the open
        (buy(0.1, 0.002, 0.001), [1.1, 1.11], 1.11, "take_profit"),
        (
            sell(0.1, 0.002, 0.001),
            [(1.1, 1.1009, 1.1, 1.1)],
            1.101,
            "stop_loss",
        ),  # a sell's stops watch the ask
        (sell(0.1, 0.002, 0.001), [(1.1, 1.1, 1.0979, 1.1)], 1.098, "take_profit"),
        (sell(0.1, 0.002, 0.001), [1.1, 1.11], 1.1101, "stop_loss"),
    ],
)
def test_stops(order, rows, price, reason):
    assert deals(run(market_of([*rows, 1.1], spread=10), order), "price", "reason")[1:] == [(price, reason)]


def test_a_sells_take_profit_is_not_reached_by_the_bid_alone():
    assert len(run(market_of([(1.1, 1.1, 1.09795, 1.1), 1.1], spread=10), sell(0.1, 0.002)).deals()) == 1


def test_a_stop_only_tightens_and_a_take_profit_moves_both_ways():
    simulator = run(market_of([1.1] * 4), buy(0.1, 0.005, 0.005), buy(0.1, 0.009, 0.009))
    assert (held(simulator)["buy_take_profit"], held(simulator)["buy_stop_loss"]) == (1.109, 1.095)
    simulator.step(np.array([buy(0.1, 0.001, 0.002)]))
    assert (held(simulator)["buy_take_profit"], held(simulator)["buy_stop_loss"]) == (1.101, 1.098)


def test_nothing_opens_without_the_stop_that_it_asked_for():
    strict = find_symbol("EURUSD").model_copy(update={"stops_level": 50.0})
    assert run(market_of([1.1] * 3, symbol=strict), buy(0.1, 0, 0.0004)).deals().empty
    assert len(run(market_of([1.1] * 3, symbol=strict), buy(0.1, 0, 0.0005)).deals()) == 1


@pytest.mark.parametrize(
    ("asked", "terms", "lots"),
    [(0.129, {}, 0.12), (0.29, {}, 0.29), (0.009, {}, 0), (3, {"max_lots": 2}, 2), (50, {}, 9.09)],
)
def test_lots_obey_the_step_the_limits_and_the_margin(asked, terms, lots):
    assert held(run(market_of([1.1] * 3, **terms), buy(asked)))["buy_lots"] == lots


def test_hedging_closes_the_oldest_first_and_netting_averages():
    rows, orders = [1.1, 1.102, 1.104, 1.104], [buy(0.1), buy(0.2), buy(0.05)]
    assert deals(run(market_of(rows), *orders), "position", "lots", "profit")[2:] == [
        (1, 0.1, 40),
        (2, 0.05, 10),
    ]
    assert deals(run(market_of(rows, account="netting"), *orders), "position", "lots", "profit")[2:] == [
        (1, 0.15, 45)
    ]


def test_both_sides_at_once_need_a_hedging_account():
    for account, expected in [("hedging", (0.3, 0.1)), ("netting", (0.2, 0))]:
        now = held(run(market_of([1.1] * 3, account=account), [0.3, 0, 0, 0.1, 0, 0]))
        assert (now["buy_lots"], now["sell_lots"]) == expected


def test_aged_profit_falls_by_a_tenth_an_hour():
    now = held(run(market_of([1.1, 1.1, 1.101, 1.1]), buy(1), buy(1)))
    assert (now["buy_profit"], now["buy_aged_profit"]) == (100, 80)


def test_stop_out_closes_at_half_the_margin():
    simulator = run(market_of([(1.1, 1.1, 1.0, 1.05), 1.05], daily_loss=80), buy(5))
    assert deals(simulator, "reason", "balance")[1] == ("stop_out", 2750)


def test_a_strategy_holds_through_the_rollover_and_pays_wednesdays_triple_swap():
    simulator = run(market_of([1.1] * 5, "2024-01-10 23:00", swap=5), buy(1), FLAT, FLAT, FLAT)
    assert [(time.hour, swap) for time, swap in deals(simulator, "time", "swap")] == [(23, 0), (2, -15)]


def test_the_daily_loss_limit_counts_floating_loss_and_ends_the_day():
    simulator = run(market_of([1.1, 1.094] + [1.094] * 6, "2024-01-09 20:00"), *[buy(1)] * 7)
    assert [(time.hour, why) for time, why in deals(simulator, "time", "reason")] == [
        (20, "signal"),
        (21, "daily_loss"),
        (2, "signal"),
    ]


@pytest.mark.parametrize(
    ("order", "bar", "expected"),
    [
        (buy(1), (1.1, 1.1, 1.09, 1.1), [("daily_loss", 1.0951, 9500)]),  # although the bar recovers
        (sell(1), (1.1, 1.11, 1.1, 1.1), [("daily_loss", 1.105, 9500)]),
        (buy(0.7), (1.1, 1.1, 1.09, 1.1), [("daily_loss", 1.09295, 9499.5)]),  # at a whole point
        (buy(1, 0.001), (1.1, 1.11, 1.09, 1.1), [("daily_loss", 1.0951, 9500)]),  # the loss comes first
        (buy(1, 0, 0.006), (1.1, 1.1, 1.09, 1.1), [("daily_loss", 1.0951, 9500)]),
        (buy(1, 0, 0.005), (1.1, 1.1, 1.09, 1.1), [("stop_loss", 1.0951, 9500)]),
        (
            [2, 0, 0, 1, 0, 0],
            (1.1, 1.1, 1.09, 1.1),
            [("daily_loss", 1.0953, 9040), ("daily_loss", 1.0954, 9500)],
        ),
    ],
)
def test_the_daily_loss_limit_acts_inside_the_bar(order, bar, expected):
    simulator = run(market_of([bar, 1.1, 1.1], spread=10), order, order)
    made = deals(simulator, "reason", "price", "balance")
    assert [deal for deal in made if deal[0] != "signal"] == expected
    assert len(made) == 2 * len(expected)  # nothing opens again that day


def test_the_daily_loss_limit_acts_on_daily_bars():
    days = frame_of([(1.1, 1.1, 1.08, 1.1)] * 3, "2024-01-09", freq="D", timeframe="D1")
    simulator = run(open_market(days, symbol="EURUSD", **FREE), buy(1), buy(1))
    assert deals(simulator, "reason", "balance")[1::2] == [("daily_loss", 9500), ("daily_loss", 9025)]


def test_the_daily_loss_limit_acts_in_the_rollover():
    simulator = run(market_of([1.1, 1.1, 1.09, 1.09], "2024-01-09 23:00"), *[buy(1)] * 3)
    assert [(time.hour, why) for time, why in deals(simulator, "time", "reason")][1:] == [(1, "daily_loss")]


@pytest.mark.parametrize("seed", range(6))
def test_no_day_loses_more_than_its_limit_but_for_gaps(seed):
    rng, bars = np.random.default_rng(seed), simulated_bars(600, seed=seed)
    orders = random_orders(rng, 600)
    orders[np.arange(600), 3 * rng.integers(2, size=600)] = 0
    simulator = Simulator(open_market(bars, daily_loss=1, **FREE), log=True)
    ended = 0
    for time, day, row in zip(bars.index, bars.index.day.to_series().diff(), orders, strict=True):
        if day != 0:
            floor = 0.99 * simulator.accounts[0, 0]
        began_above = simulator.accounts[0, 0] > floor
        equity = simulator.step(row[None])[0]
        if began_above and 2 <= time.hour < 23:  # the spread jumps at the rollover
            assert equity > floor - 2  # one point of two lots
            ended += equity <= floor
    assert ended > 5


def test_guards_stop_opening_but_not_closing():
    simulator = Simulator(market_of([1.1] * 4, min_support=0.5), log=True)
    for order, support in [(buy(1), 0.9), (buy(2), 0.1), (sell(1), 0.1)]:
        simulator.step(np.array([order]), np.array([support]))
    assert deals(simulator, "direction", "lots") == [("in", 1), ("out", 1)]
    assert run(market_of([1.1] * 3, spread=30, max_spread=20), buy(1)).deals().empty


def test_an_order_that_is_not_a_number_is_refused():
    with pytest.raises(InputError, match="finite"):
        run(market_of([1.1] * 3), buy(np.nan))


def test_the_reward_is_the_change_of_equity_in_units_of_risk():
    before, after = np.zeros((2, 2, len(ACCOUNT_COLUMNS)))
    before[:, 0], after[:, 0] = 10_000, [10_050, 10_000]
    assert EquityReward(EquityRewardConfig(idle_penalty=0.1))(Outcome(before, after, 0.01)).tolist() == [
        0.5,
        -0.1,
    ]


def random_orders(rng, count):
    orders = rng.uniform(0, [2, 0.004, 0.004] * 2, (count, 6)) * (rng.random((count, 6)) < 0.7)
    return np.repeat(orders, rng.integers(1, 4, count), axis=0)[:count]


@pytest.mark.parametrize("seed", range(12))
def test_the_books_balance_under_random_orders(seed):
    rng = np.random.default_rng(seed)
    terms = {
        "account": ["hedging", "netting"][seed % 2],
        "commission": 7,
        "slippage": seed % 3,
        "deposit": rng.choice([2e3, 1e5]),
    }
    market = open_market(simulated_bars(400, seed=seed), **terms)
    orders, simulator = random_orders(rng, 400), Simulator(market, log=True)
    priced, equity = [], []
    for row in orders:
        priced.append(simulator.until_next_decision(row[None], keep=False))
        equity.append(simulator.step(row[None])[0])
        if priced[-1][1] == simulator.bar:  # pricing an order equals sending it
            assert (priced[-1][0] == simulator.accounts).all()
    log = simulator.deals()
    assert len(log) > 50
    money = log[["profit", "swap", "commission"]].sum(axis=1)
    assert log["balance"].to_numpy() == pytest.approx(
        market.terms.deposit + money.cumsum().to_numpy(), abs=1e-6
    )
    assert equity[-1] == pytest.approx(log["balance"].iloc[-1])
    signed = log["lots"].where(log["direction"] == "in", -log["lots"])
    assert signed.groupby(log["position"]).sum().abs().max() < 1e-6
    assert (log["lots"] >= 0.01).all() and np.allclose(log["lots"], log["lots"].round(2))
    bars = simulated_bars(400, seed=seed).loc[log["time"]]
    assert (log["price"].to_numpy() >= bars["low"] - 3e-5).all() and (
        log["price"].to_numpy() <= bars["high"] + 63e-5
    ).all()
    assert not log["time"][log["reason"] == "signal"].dt.hour.isin([0, 1]).any()
    side_by_side = Simulator(market, [0, 0, 0]).replay(np.stack([orders, random_orders(rng, 400), orders]))
    assert side_by_side[0].tolist() == side_by_side[2].tolist() == equity
