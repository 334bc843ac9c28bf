import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import barsmith
from barsmith.readers.trades import STILL_OPEN, read_trades
from barsmith.sim.dataset import ACTION_COLUMNS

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
        r"do at \+3 hours, .*timezone=UTC-1\.": signal(bars, trades, hours=-3),
        r"do at \+1 hours": signal(bars, trades, hours=-1),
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


def trades_in(folder, text):
    (file := folder / "history.csv").write_text(text, "utf-8")
    return read_trades(file)


POSITION = f"{HEADING}\n2020.01.02 01:00:00;Sell;0.02;US30;52939.5;0.02;2020.01.02 03:00:00;52953.9;;;1\n"
STATEMENT = """<table>
<tr><td>Ticket<td>Open Time<td>Type<td>Size<td>Item<td>Price<td>S / L<td>T / P<td>Close Time
<tr><td>7<td>2020.01.02 00:30:00<td>sell limit<td>0.50<td>US30<td>53 000.0<td>0<td>0<td>2020.01.02 00:40:00
<tr><td>8<td>2020.01.02 01:00:00<td>sell<td>0.02<td>US30<td>52 939.5<td>0<td>0<td>2020.01.02 03:00:00
</table>"""
ACCOUNT_REPORT = """<table>
<tr><td>2020.01.02 01:00:00<td>4<td>US30<td>sell<td class="hidden" colspan="8">my EA<td>0.02<td>52 939.5
<tr><td>2020.01.02 01:00:00<td>4<td>US30<td>sell<td>0.02 / 0.02<td>market
<tr><td>2020.01.02 01:00:00<td>9<td>US30<td>sell<td>in<td>0.02<td>52 939.5
<tr><td>2020.01.02 03:00:00<td>10<td>US30<td>buy<td>out<td>0.02<td>52 953.9</table>"""
SPELLINGS = {
    "thousands": POSITION.replace("52939.5", "52,939.5"),
    "decimal commas": POSITION.replace("52939.5", "52.939,5").replace("0.02", "0,02"),
    "a title": "Account 1, EUR\n\n" + POSITION,
    "a column in front": POSITION.replace("Time;Type", "Order;Time;Type").replace("\n2", "\n77;2"),
    "a MetaTrader 5 account's report": ACCOUNT_REPORT,
    "a MetaTrader 4 statement": STATEMENT,
    "deals with more columns": "Deals\n2020.01.02 03:00:00,10,5,5,US30,BUY,OUT,0.02,52953.9\n"
    "2020.01.02 01:00:00,9,4,4,US30,SELL,IN,0.02,52939.5",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_other_spellings_of_one_trade(tmp_path, text):
    assert trades_in(tmp_path, text) == [("US30", 1, 0.02, 52939.5, 1577926800, 1577934000)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (DEALS.replace("sell,out", "sel,out"), "line 4, column 4: 'sel' is not buy or sell"),
        (DEALS.replace("sell,out", "sell,aus"), "line 4, column 5: 'aus' is not in or out"),
        (DEALS.replace("0.1,1.2", ",1.2"), "line 4, column 6: '' is not a volume"),
        (POSITION + POSITION.replace("Sell", "Sel"), "line 4, column 2: 'Sel' is not buy or sell"),
        (POSITION.replace("2020.01.02 03:00:00", "########"), "line 2, column 7: '########' is not a time"),
        (POSITION.replace("03:00:00", "03:00:00 PM"), "line 2, column 7: .* is not a time"),
        (POSITION[:-35], "line 2: the row is cut short"),
        ("1,2020.01.02 01:00,buy,1,0.10,1.1,0,0\n2,2020.01.02 03:00,close,1,0.10,1.2,0,0", "holds no trades"),
    ],
)
def test_a_damaged_trade_is_not_passed_over(tmp_path, text, cause):
    with pytest.raises(barsmith.InputError, match=cause):
        trades_in(tmp_path, text)


def test_a_workbook_is_named(tmp_path):
    with zipfile.ZipFile(file := tmp_path / "report.xlsx", "w") as workbook:
        workbook.writestr("[Content_Types].xml", "")
    with pytest.raises(barsmith.InputError, match=r"is a workbook.*saved as HTML"):
        read_trades(file)
