import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import barsmith
from barsmith.sim.dataset import ACTION_COLUMNS
from barsmith.sim.histories import STILL_OPEN, read_trades

HEADING = "Time;Type;Volume;Symbol;Price;Volume;Time;Price;Commission;Swap;Profit"
DEALS = """Time,Deal,Symbol,Type,Direction,Volume,Price,Order,Commission,Swap,Profit,Balance,Comment
2020.01.01 00:00:00,1,,balance,,,,,0,0,10000,10000,
2020.01.02 01:00:00,2,EURUSD,buy,in,0.3,1.1,2,0,0,0,10000,"a, b"
2020.01.02 02:00:00,3,EURUSD,sell,out,0.1,1.2,3,0,0,0,10000,
2020.01.02 03:00:00,4,EURUSD,sell,in/out,0.7,1.3,4,0,0,0,10000,
"""


def signal(bars, trades, symbol="EURUSD.m", hours=0, exit_price=1.0):
    """Each trade is its type, its lots, and its opening and closing as (bar, minutes into it)."""

    def time(bar, minutes):
        return f"{bars.index[bar] + pd.Timedelta(hours=hours, minutes=minutes):%Y.%m.%d %H:%M:%S}"

    rows = [
        f"{time(*opened)};{kind};{lots};{symbol};{bars['open'].iloc[opened[0]]};{lots};{time(*closed)};{exit_price};;;1"
        for kind, lots, opened, closed in reversed(trades)
    ]
    return "\n".join([HEADING, "2020.03.01 10:00:00;Balance;;;;;;;;;-25.63", *rows])


@pytest.fixture
def replay(bars, tmp_path):
    """The actions by bar number."""

    def run(text, **settings):
        (file := tmp_path / "signal.csv").write_text(text)
        dataset = barsmith.collect(
            "history", bars[:900], out=tmp_path / "d.parquet", settings={"histories": file} | settings
        )
        at = dataset.locate(barsmith.open_market(bars), dataset.header.sizing)
        return pd.DataFrame(dataset.columns(ACTION_COLUMNS), at).dropna()

    return run


def test_a_trade_is_held_from_the_first_open_at_which_it_is_known(replay, bars):
    trades = [
        ("Buy", 0.2, (290, 30), (293, 10)),
        ("Buy", 9.0, (295, 10), (295, 50)),  # never seen at an open
        ("Sell", 0.1, (297, 0), (297, 0.05)),  # stopped at once, which its entry did not know
        ("Buy", 0.4, (300, 0.03), (302, 0.03)),
    ]
    sizes = replay(signal(bars, trades))[0]
    assert sizes[sizes != 0].to_dict() == {291: 1, 292: 1, 293: 1, 297: -0.5, 300: 1, 301: 1}
    assert list(sizes.index) == list(range(291, 303))


def test_a_trade_still_open_is_not_held_beyond_the_history(replay, bars):
    text = signal(bars, [("Buy", 0.2, (290, 30), (293, 10))])
    text += f"\n{bars.index[292]:%Y.%m.%d %H:%M:%S};Buy;0.1;EURUSD;{bars['open'].iloc[292]};;;;;;"
    assert replay(text).index.max() == 295


def test_no_action_depends_on_what_came_later(replay, bars):
    early = ("Buy", 0.2, (290, 30), (296, 10))
    one = replay(signal(bars, [early]))
    other = replay(signal(bars, [(*early[:3], (305, 0)), ("Sell", 5, (296, 1), (320, 0))], exit_price=1.5))
    pd.testing.assert_frame_equal(one.loc[:296], other.loc[:296])


def test_a_history_that_does_not_belong_to_the_bars_is_refused(replay, bars):
    trades = [("Buy", 0.1, (bar, 0), (bar + 3, 0)) for bar in range(300, 800, 12)]
    cases = {
        "has trades in USDJPY, but these bars are EURUSD": signal(bars, trades, "USDJPY"),
        "open from 2021": signal(bars, trades, hours=9000),
        r"do at \+[23] hours": signal(bars, trades, hours=-3),
        "another market or feed": signal(bars * 1.05, trades),
        "holds no trades": HEADING,
        "a spreadsheet may have rewritten": signal(bars, trades).replace("2020.02.0", "2/2020/0"),
        "lasts until a bar opens": signal(bars, [("Buy", 1, (300, 5), (300, 9))]),
    }
    for cause, text in cases.items():
        with pytest.raises(barsmith.InputError, match=cause):
            replay(text)
    pd.testing.assert_frame_equal(
        replay(signal(bars, trades, hours=-3), timezone="NY+4"), replay(signal(bars, trades))
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_deals_close_in_part_and_reverse(tmp_path, encoding):
    (file := tmp_path / "deals.csv").write_text(DEALS, encoding, newline="\r\n")
    trades = read_trades(file)
    assert [(trade.side, round(trade.lots, 8)) for trade in trades] == [(0, 0.1), (0, 0.2), (1, 0.5)]
    assert [trade.closed - trades[0].opened for trade in trades[:2]] == [3600, 7200]
    assert trades[2].closed == STILL_OPEN


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, len(DEALS)), st.integers(0, 12), st.binary(max_size=6), st.sampled_from([b"", b"<tr><td>"])
)
def test_any_damage_gives_trades_or_a_sentence(tmp_path_factory, at, removed, added, start):
    file = tmp_path_factory.getbasetemp() / "damaged.csv"
    file.write_bytes(start + DEALS[:at].encode() + added + DEALS[at + removed :].encode())
    try:
        assert all(trade.lots > 0 and trade.opened <= trade.closed for trade in read_trades(file))
    except barsmith.InputError as error:
        assert "damaged.csv" in str(error)


@pytest.mark.parametrize("name", ["EURUSD_H1", "USDJPY_H1", "XAUUSD_H4"])
def test_a_testers_report_reads_like_its_table_of_deals(shared, name):
    folder = shared / "data" / "metatrader"
    assert read_trades(folder / f"tester_{name}.html") == read_trades(folder / f"tester_{name}_deals.csv")


def test_a_real_signal_is_read(shared):
    trades = read_trades(shared / "data" / "metatrader" / "mql5_signal_positions_excerpt.csv")
    assert np.unique([trade.symbol for trade in trades], return_counts=True)[1].tolist() == [9, 14]


def test_spot_trains_from_a_real_history(shared, cli, tmp_path):
    bars, out = (
        ["--bars", shared / "data" / "bars" / "XAUUSD_H1_2015_2025_mt5.csv.gz"],
        tmp_path / "d.parquet",
    )
    history = shared / "data" / "metatrader" / "tester_XAUUSD_H1_metaquotes_deals.csv"
    collected = cli("collect", "history", *bars, "--from", "2025-09-01", "--history", history, "--out", out)
    assert "of 1,351 trades are replayed" in collected.stdout
    trained = cli(
        "train", "spot", *bars, "--dataset", out, "--name", "gold", "--steps", 20, "--set", "members=1"
    )
    assert trained.exit_code == 0 and "Registered gold@1" in trained.stdout
