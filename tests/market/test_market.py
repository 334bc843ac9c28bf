import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from barsmith import InputError, open_market
from barsmith.account import records
from barsmith.market.symbols import same_symbol
from barsmith.market.terms import Terms
from barsmith.sim import Simulator
from tests.markets import frame_of, market_of

INDEX = (
    'name = "US500"\ndigits = 1\ncontract_size = 10\nprofit_currency = "USD"\nspread = 5\nswap_long = -20\n'
)


def test_the_end_is_exclusive_and_earlier_bars_are_warm_up(bars):
    market = open_market(bars, start="2020.02.03", end="2020-02-04")
    assert (len(market), market.first, len(market.bars)) == (24, 480, 504)
    assert market.bars_a_year == pytest.approx(24 * 5 * 365.25 / 7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "2030-01-01"}, "No bars lie between"),
        ({"start": "2020-03-01", "end": "2020-02-01"}, "No bars lie between"),
        ({"start": "01/02/2020"}, "year first"),
        ({"symbol": "NOPE"}, "Unknown symbol 'NOPE'"),
        ({"symbol": "USDJPY"}, "5 digits but USDJPY has 3"),
        ({"symbol": "missing.toml"}, "missing.toml"),
        ({"spread": -1}, "'spread' cannot be -1"),
        ({"deposit": "nan"}, "'deposit' cannot be"),
        ({"sprad": 1}, "did you mean 'spread'"),
    ],
)
def test_bad_terms_name_their_cause(bars, options, message):
    with pytest.raises(InputError, match=message):
        open_market(bars, **options)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.dictionaries(st.sampled_from(list(Terms.model_fields)), st.text(max_size=12) | st.floats()))
def test_any_terms_are_taken_or_refused_with_a_sentence(values):
    try:
        assert Terms.parse(values).deposit > 0
    except InputError as error:
        assert str(error).endswith((".", "?"))


def test_a_feed_with_another_digit_has_its_spread_converted(bars):
    gold = (bars[:200] * 2000 + 0.001).round(3).assign(spread=450.0)
    gold.attrs = bars.attrs
    assert set(open_market(gold, symbol="XAUUSD").bars.spread) == {45}


def test_prices_that_were_once_float32_are_not_held_against_their_symbol(bars):
    yen = (bars[:200] * 130).round(3).astype("float32").astype(float).round(6)
    yen.attrs = bars.attrs
    assert open_market(yen, symbol="USDJPY").notes == ()


def test_gold_is_not_taken_for_yen():
    with pytest.raises(InputError, match="cannot be USDJPY"):
        market_of([2650.15, 2651.2], symbol="USDJPY")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_symbol_file_as_notepad_saves_it(tmp_path, encoding):
    (file := tmp_path / "index.toml").write_text(INDEX, encoding, newline="\r\n")
    market = open_market(frame_of([5000.5, 5001.0]), symbol=file)
    assert market.limits().tolist() == [0.1, 1.0, 0.01, 500, 0.01, 0]
    assert "swap -20.00 long" in market.describe()[1]


def test_broker_spellings():
    assert all(
        same_symbol("EURUSD", name) for name in ("EURUSD.m", "EURUSDm", "#eurusd", "EUR/USD", "m.EURUSD")
    )
    assert not any(
        same_symbol(*pair)
        for pair in [("EURUSD", "GBPUSD"), ("GOOG", "GOOGL"), ("US500", "US5000"), ("EURUSD", "")]
    )


def test_the_files_spread_has_a_floor_and_the_rollover_is_wider_even_with_a_given_spread():
    frame = frame_of([1.1] * 6, "2024-01-09 21:00").assign(spread=[0.0, 40, 0, 0, 90, 0])
    for terms, at_open, for_stops in [
        ({}, [12, 40, 12, 60, 90, 12], [12, 40, 60, 60, 90, 12]),
        ({"spread": 0}, [0, 0, 0, 60, 90, 0], [0, 0, 60, 60, 90, 0]),
    ]:
        tape = records.tape(open_market(frame, symbol="EURUSD", **terms))
        assert (tape["spread"] * 1e5).round().tolist() == at_open
        assert (tape["stop_spread"] * 1e5).round().tolist() == for_stops
        assert tape["hold"].tolist() == [0, 0, 0, 1, 1, 0]


def test_daily_bars_trade_and_pay_the_rollover_spread():
    tape = records.tape(
        open_market(frame_of([1.1] * 3, "2024-01-09", freq="D", timeframe="D1"), symbol="EURUSD")
    )
    assert not tape["hold"].any()
    assert tape["spread"] == pytest.approx([60e-5] * 3)


@pytest.mark.parametrize("typed", [5, -5])
def test_a_typed_swap_is_a_charge_whatever_its_sign(typed):
    assert market_of([1.1, 1.1], swap=typed).costs.nightly_swap(np.ones(1)).tolist() == [[-5, -5]]


def test_a_cross_converts_by_a_second_series_or_a_labelled_constant(tmp_path):
    frame_of([(1.25, 1.4, 1.2, 1.3), (1.3, 1.6, 1.2, 1.5)], "2024-01-09 10:00").to_csv(
        file := tmp_path / "GBPUSD.csv"
    )
    for terms, profit, label in [
        ({"conversion_bars": file}, 130.0, "by GBPUSD.csv"),  # the rate at the open, not that bar's close
        ({"conversion_rate": 2}, 200.0, "a constant 2 USD"),
        ({}, 130.0, "assumed constant"),
    ]:
        market = market_of([0.85, 0.851], symbol="EURGBP", **terms)
        simulator = Simulator(market, log=True)
        for lots in (1, 0):
            simulator.step(np.array([[lots, 0, 0, 0, 0, 0]]))
        assert simulator.deals()["profit"].sum() == profit
        assert label in " ".join(market.describe())
    with pytest.raises(InputError, match="no rate for 2023"):
        market_of([0.85, 0.851], "2023-01-10 10:00", "EURGBP", conversion_bars=file).describe()


def test_an_archives_name_says_the_symbol(bars, tmp_path):
    bars.to_csv(file := tmp_path / "EURUSD_H1.zip", compression={"method": "zip", "archive_name": "2020.csv"})
    assert open_market(file).symbol.name == "EURUSD"
