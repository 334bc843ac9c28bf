"""Dividends and splits, as each vendor writes them."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest

from barsmith import open_market, read_bars
from barsmith.market.symbols import Symbol
from tests.readers.markets import PRICES, refusal

DAYS, SPLIT_AT = 700, 400
SHARE = Symbol(name="FUND", digits=2, contract_size=1, profit_currency="USD", spread=1)


def share(split=4.0, payout=0.01, noise=0.004, seed=0):
    """Prices as they were traded, with a dividend every quarter and one split."""
    rng = np.random.default_rng(seed)
    yields = np.where(np.arange(DAYS) % 63 == 30, payout, 0)
    splits = np.where(np.arange(DAYS) == SPLIT_AT, split, 1)
    bodies = rng.normal(0, 0.008, DAYS)
    closes = 200 * np.exp((bodies + rng.normal(0, noise, DAYS) + np.log((1 - yields) / splits)).cumsum())
    opens = closes / np.exp(bodies)
    prices = [opens, np.maximum(opens, closes) * 1.002, np.minimum(opens, closes) / 1.002, closes]
    bars = pd.DataFrame(dict(zip(PRICES, prices, strict=True)), pd.bdate_range("2020-01-06", periods=DAYS))
    bars = bars.round(2).rename_axis("date")
    volume = (rng.uniform(900, 1100, DAYS) * splits.cumprod()).round()
    return bars.assign(volume=volume, dividend=(yields * bars.close.shift().bfill()).round(2), split=splits)


def later(steps):
    return steps[::-1].cumprod().shift(fill_value=1)[::-1]


def in_todays_shares(raw):
    factor = later(raw.split)
    bars = raw.assign(volume=raw.volume * factor)
    bars[[*PRICES, "dividend"]] = bars[[*PRICES, "dividend"]].div(factor, axis=0)
    return bars


def adjusted(raw):
    bars = in_todays_shares(raw)
    bars[PRICES] = bars[PRICES].mul(later((1 - bars.dividend / bars.close.shift()).fillna(1)), axis=0)
    return bars


def yahoo(bars):
    bars = bars.assign(split=bars.split.replace(1, 0)).astype(dict.fromkeys(PRICES, "float32"))
    names = {"dividend": "Dividends", "split": "Stock Splits"}
    return bars.astype(float).rename(columns=lambda name: names.get(name, name.title()))


def whole_set(raw, form, dividend, split):
    both = raw.join(adjusted(raw)[[*PRICES, "volume"]].rename(columns=lambda name: form + name.title()))
    return both.rename(columns={"dividend": dividend, "split": split})


def plain(bars):
    return bars[[*PRICES, "volume"]]


VENDORS = {
    "yahoo": lambda raw: plain(in_todays_shares(raw)).assign(**{"Adj Close": adjusted(raw).close}),
    "old yahoo": lambda raw: raw[PRICES].assign(volume=adjusted(raw).volume, adjclose=adjusted(raw).close),
    "raw volume": lambda raw: plain(raw).assign(adjclose=adjusted(raw).close),
    "yfinance": lambda raw: yahoo(adjusted(raw)),
    "yfinance, no actions": lambda raw: plain(adjusted(raw)),
    "yfinance, copied close": lambda raw: yahoo(adjusted(raw)).assign(AdjClose=lambda bars: bars.Close),
    "yfinance, both": lambda raw: yahoo(in_todays_shares(raw).assign(adj_close=adjusted(raw).close)),
    "yfinance, real prices": lambda raw: yahoo(in_todays_shares(raw)),
    "alpha vantage": lambda raw: raw.assign(adjusted_close=adjusted(raw).close.round(6)).rename(
        columns={"dividend": "dividend_amount", "split": "split_coefficient"}
    )[::-1],
    "tiingo": lambda raw: whole_set(raw, "adj", "divCash", "splitFactor"),
    "quandl": lambda raw: whole_set(raw, "Adj. ", "Ex-Dividend", "Split Ratio"),
    "events alone": lambda raw: raw.rename(columns={"dividend": "divCash", "split": "splitFactor"}),
    "inverse splits": lambda raw: raw.assign(split=1 / raw.split),
    "splits as text": lambda raw: raw.assign(split=raw.split.map({1: "", 4: "4:1", 1.5: "3/2", 0.1: "1:10"})),
    "adjusted for splits only": lambda raw: raw.assign(adj_close=in_todays_shares(raw).close),
}


def assert_adjusted(bars, raw, rtol=2e-5):
    np.testing.assert_allclose(bars[PRICES], adjusted(raw)[PRICES], rtol=rtol)
    np.testing.assert_allclose(bars.volume, adjusted(raw).volume, rtol=0.02)
    assert not bars.attrs["doubts"]


@pytest.mark.parametrize("split", [4, 1.5, 0.1])
@pytest.mark.parametrize("vendor", VENDORS)
def test_every_vendor_gives_the_same_bars(vendor, split, save):
    raw = share(split)
    frame = VENDORS[vendor](raw)
    for source in (frame, save(frame.to_csv()), save(frame.to_csv(sep=";", decimal=","), "europe.csv")):
        bars = read_bars(source)
        assert_adjusted(bars, raw)
        assert_adjusted(read_bars(bars, timezone="UTC"), raw)
        written = frame.sort_index().rename(columns=str.lower)[PRICES][-20:]
        np.testing.assert_allclose(bars[PRICES][-20:], written, rtol=1e-15)
        assert "djusted" in " ".join(bars.attrs["notes"]) or vendor == "yfinance, no actions"


SPELLINGS = ["AdjClose", "adj_close", "Adj Close**", "5. adjusted close", "Adjusted", "closeadj"]
SPELLINGS += ["SPY.Adjusted", "Adj Close_SPY", "SPY_adjclose", "Close (adjusted)", "Cierre ajustado"]


@pytest.mark.parametrize("name", SPELLINGS)
def test_names_of_the_adjusted_close(name):
    assert_adjusted(read_bars(plain(share()).assign(**{name: adjusted(share()).close})), share())


def test_two_levels_of_names_and_none(save):
    raw = share(split=1)
    frame = raw[PRICES].assign(**{"Adj Close": adjusted(raw).close, "volume": raw.volume})
    levels = pd.concat({"SPY": frame}, axis=1).swaplevel(axis=1)
    for source in (levels, save(levels.to_csv(), "levels.csv"), save(frame.to_csv(header=False))):
        assert_adjusted(read_bars(source), raw)
    columns = "date,open,high,low,close,{},volume"
    assert_adjusted(read_bars(source, columns=columns.format("adj_close")), raw)
    assert (read_bars(source, columns=columns.format("-")).close.to_numpy() == raw.close).all()


@pytest.mark.parametrize("counted_twice", [False, True])
def test_capital_gains(counted_twice):
    raw = share(split=1, payout=0.05)
    frame = yahoo(raw).assign(**{"Capital Gains": raw.dividend * 0.45})
    frame["Dividends"] *= 1 if counted_twice else 0.55
    assert_adjusted(read_bars(frame), raw)


def test_the_rounding_of_an_adjusted_close_does_not_become_price_moves():
    raw = share(split=20)
    bars = read_bars(plain(raw).assign(adj_close=adjusted(raw).close.round(2)))
    assert np.count_nonzero(np.abs(np.diff(np.log(bars.close.to_numpy() / raw.close))) > 1e-9) < 30
    assert_adjusted(bars, raw, rtol=0.005)


def test_holes_in_an_adjusted_close_and_a_dividend_that_it_lacks():
    raw = share()
    frame = raw.assign(
        adj_close=adjusted(raw.assign(dividend=raw.dividend.mask(raw.index > "2022-06", 0))).close
    )
    frame.iloc[[0, 50, -1], -1] = np.nan
    frame.iloc[200, -1] *= 2
    assert_adjusted(read_bars(frame), raw)


@pytest.mark.parametrize("vendor", ["yahoo", "yfinance, both", "yfinance", "alpha vantage", "events alone"])
@pytest.mark.parametrize("overlap", [0, 1, 100])
@pytest.mark.parametrize("older", [False, True], ids=["one download", "two downloads"])
def test_several_files(vendor, overlap, older, save):
    raw, cut = share(), 250
    whole = VENDORS[vendor](raw).sort_index()
    first = VENDORS[vendor](raw[: cut + overlap]) if older else whole[: cut + overlap]
    bars = read_bars([save(whole[cut:].to_csv(), "new.csv"), save(first.to_csv(), "old.csv")])
    if (vendor, overlap, older) == ("yahoo", 0, True):  # nothing in these files states the split
        assert "download the whole history at once" in " ".join(bars.attrs["doubts"])
    else:
        assert_adjusted(bars, raw, rtol=1e-3)


def test_adjusted_downloads_without_events_are_matched_where_they_overlap(save):
    raw = share()
    old, new = plain(adjusted(raw[:300])), plain(adjusted(raw))[280:]
    assert_adjusted(read_bars([save(old.to_csv(), "old.csv"), save(new.to_csv(), "new.csv")]), raw)


def test_two_downloads_pasted_into_one_file():
    raw = share(split=1)
    pasted = pd.concat([VENDORS["yahoo"](raw[:300]), VENDORS["yahoo"](raw)[280:]])
    assert_adjusted(read_bars(pasted), raw)


def test_files_of_two_shares_still_clash(save):
    paths = [save(VENDORS["yahoo"](share(seed=seed)).to_csv(), f"{seed}.csv") for seed in (1, 2)]
    assert "mixes symbols" in refusal(paths)


def test_longer_bars():
    raw = share()
    folds = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    expected = adjusted(raw).resample("W").agg(folds)
    built = read_bars(VENDORS["tiingo"](raw), timeframe="W1")
    np.testing.assert_allclose(built[list(folds)], expected, rtol=1e-5)
    late = raw.set_axis(raw.index + pd.offsets.BDay(2))  # so that the split falls within its week
    weeks = late.assign(adj_close=adjusted(late).close).resample("W").agg(folds | {"adj_close": "last"})
    expected = adjusted(late).resample("W").agg(folds)
    np.testing.assert_allclose(read_bars(weeks)[PRICES], expected[PRICES], rtol=0.03)


def test_hourly_bars_with_the_days_dividend_on_each():
    raw = share(split=1)
    hours = pd.concat([raw.set_axis(raw.index + pd.Timedelta(hours=hour)) for hour in (10, 11, 12)])
    np.testing.assert_allclose(read_bars(hours).close[::3], adjusted(raw).close, rtol=1e-9)


def test_adjusted_digits_do_not_count_against_the_symbol():
    market = open_market(share(payout=0), symbol=SHARE, end="2021-01-01")
    assert not any("digits" in note for note in market.notes)
    with pytest.raises(Exception, match="have 2 digits"):
        open_market(share(payout=0), symbol=SHARE.model_copy(update={"digits": 5}))


DOUBTFUL = {
    "seems to hold a split": lambda raw: plain(raw),
    "not prices": lambda raw: plain(raw).assign(adj_close=adjusted(raw).close - 45),
    "does not follow": lambda raw: plain(raw).assign(adj_close=raw.close + 30),
    "cannot be read": lambda raw: raw.assign(split=raw.split.map({1: "", 4: "four"})),
    "cannot be right": lambda raw: raw.assign(dividend=raw.dividend * 1000),
}


@pytest.mark.parametrize("cause", DOUBTFUL)
def test_what_cannot_be_mended_is_doubted(cause):
    assert cause in " ".join(open_market(DOUBTFUL[cause](share()), symbol=SHARE).doubts)


def test_dividends_that_rounded_prices_may_or_may_not_hold_are_doubted():
    rounded = yahoo(adjusted(share(split=1, payout=0.001, noise=0.01))).round(2)
    assert "not clear whether" in " ".join(read_bars(rounded).attrs["doubts"])


def test_columns_that_only_look_like_events_change_nothing():
    raw = plain(share(split=1))
    bars = read_bars(raw.assign(adjusted=True, split=["train"] * 600 + ["test"] * 100, dividend_yield=0.02))
    assert (bars[PRICES].to_numpy() == raw[PRICES].to_numpy()).all() and not bars.attrs["doubts"]


def test_inspect_says_so(save, cli):
    path = save(VENDORS["tiingo"](share()).to_csv())
    found = json.loads(cli("data", "inspect", path, "--json").stdout)
    assert found["first_open"] == share().open.iloc[0] and found["adjusted_until"] == "2022-07-15T00:00:00"
    assert "dividends and splits on 12 dates" in cli("data", "inspect", path).stdout


@pytest.mark.parametrize("name", ["EFA", "GLD", "HYG", "SPY", "TLT", "VNQ"])
def test_real_funds(shared, name):
    frame = pd.read_csv(shared / f"data/funds/{name}.csv.gz", index_col="Date")
    prices = [price.title() for price in PRICES]
    for years in (frame, *(frame[start : start + 750] for start in range(0, 4500, 500))):
        expected = years.AdjClose * years.Close.iloc[-1] / years.AdjClose.iloc[-1]
        real = years.drop(columns="AdjClose")
        automatic = real.assign(**real[prices].mul(expected / years.Close, axis=0))
        for source, rtol in ((years, 1e-5), (real, 2e-3), (automatic, 1e-12)):
            bars = read_bars(source)
            np.testing.assert_allclose(bars.close, expected, rtol=rtol)
            assert not bars.attrs["doubts"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("vendor", VENDORS)
def test_short_pieces_around_an_event_keep_their_last_price(vendor, save):
    whole = VENDORS[vendor](share()).sort_index()
    closes = whole.rename(columns=str.lower).close
    for start, length in product((28, 29, 30, SPLIT_AT - 2, SPLIT_AT - 1, SPLIT_AT), (1, 2, 4)):
        end = start + length
        files = [save(whole[start:end].to_csv(), "a.csv"), save(whole[end : end + 5].to_csv(), "b.csv")]
        assert read_bars(files).close.iloc[-1] == closes.iloc[end + 4]
        assert read_bars(whole[start : start + 6]).close.iloc[-1] == closes.iloc[start + 5]
