"""However a file is written, it gives the same bars or a message that names the cause."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from barsmith import read_bars
from barsmith.core.errors import InputError
from tests.readers.markets import PRICES, assert_same, export_lines, market, refusal

BARS = market()
LINES = export_lines(BARS)
QUICK = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
STAMPS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S.%f",
    "%Y.%m.%d %H:%M",
    "%Y/%m/%d %H:%M",
    "%d.%m.%Y %H:%M:%S.000",
    "%d/%m/%Y %H:%M",
    "%m/%d/%Y %I:%M:%S %p",
    "%m/%d/%y %H:%M",
    "%d-%b-%Y %H:%M",
    "%d %B %Y %H:%M",
    "%a, %b %d, %Y %I:%M %p",
    "%Y-%m-%d %I-%p",
    "%Y%m%d %H%M%S",
    "%Y%m%d-%H:%M:%S",
    "%Y%m%d%H%M%S",
    "%Y%m%d%H%M",
    "%d%m%Y %H%M",
]


def with_times(bars, **columns):
    return pd.DataFrame({name: list(cells) for name, cells in columns.items()}).join(
        bars.reset_index(drop=True)
    )


def test_a_metatrader_export(save):
    bars = read_bars(save(LINES))
    assert_same(bars, BARS)
    assert bars.index.dtype == "datetime64[s]"
    assert bars.attrs.items() >= {"clock": "NY+7", "timeframe": "H1", "source": "bars.csv"}.items()
    bars.iloc[0] = 1.0  # the caller owns the result


@settings(QUICK, max_examples=120)
@given(
    stamp=st.sampled_from(STAMPS),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", ",,"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "EUR/USD, café rates\n\n", "sep=;\n", "Exported,2024-02-01\n"]),
    case=st.sampled_from([str.upper, str.lower, str.title]),
    order=st.permutations(["time", *BARS]),
    newest_first=st.booleans(),
    quoting=st.sampled_from([0, 1]),
)
def test_any_mix_of_spellings(
    save, stamp, marks, encoding, line_end, title, case, order, newest_first, quoting
):
    table = with_times(BARS, time=BARS.index.strftime(stamp))[order].rename(columns=case)
    text = table[:: -1 if newest_first else 1].to_csv(
        sep=marks[0], decimal=marks[1], index=False, quoting=quoting, lineterminator="\n"
    )
    assert_same(read_bars(save((title + text + "\n").replace("\n", line_end), encoding=encoding)), BARS)


SECONDS = BARS.index.to_numpy().view(np.int64)
TIMES = {
    "seconds": {"time": SECONDS},
    "milliseconds": {"timestamp": SECONDS * 1000},
    "nanoseconds": {"": SECONDS * 10**9},
    "units that change": {"unix": SECONDS * np.where(np.arange(300) < 150, 1000, 10**6)},
    "spreadsheet days": {"date": (SECONDS / 86400 + 25569).round(6)},
    "unpadded": {"date": [f"{t.day}/{t.month}/{t.year} {t.hour}:00" for t in BARS.index]},
    "midnight left out": {"date": BARS.index.strftime("%Y-%m-%d %H:%M").str.removesuffix(" 00:00")},
    "a millisecond short": {"date": BARS.index - pd.Timedelta(milliseconds=1)},
    "hours as numbers": {"date": BARS.index.strftime("%y%m%d"), "time": BARS.index.hour * 10000},
    "hour before date": {"time": BARS.index.hour * 100, "date": BARS.index.strftime("%Y%m%d")},
    "date at midnight": {"date": BARS.index.strftime("%Y-%m-%d 00:00:00"), "time": BARS.index.time},
    "closing time first": {"close_time": SECONDS + 3599, "open_time": SECONDS},
    "row numbers first": {"": np.arange(300) + 30000, "when": BARS.index},
    "in the name of its format": {
        "<TIME>": BARS.index.strftime("%H%M%S"),
        "<DTYYYYMMDD>": BARS.index.strftime("%Y%m%d"),
    },
    "after another number": {"period": [60] * 300, "window": SECONDS},
    "a no-break space before PM": {"date": BARS.index.strftime("%m/%d/%Y %I:%M\u202f%p")},
    "p. m.": {"date": [f"{t:%d/%m/%Y %I:%M} {'ap'[t.hour // 12]}. m." for t in BARS.index]},
    "hours with points": {"data": BARS.index.strftime("%d/%m/%Y"), "ora": BARS.index.strftime("%H.%M.%S")},
    "an abbreviated zone": {"date": BARS.index.strftime("%Y-%m-%d %H:%M CST")},
    "after an id": {"bar_id": 440_000_000 + np.arange(300), "window": SECONDS},
    "chinese": {"日期": [f"{t.year}年{t.month}月{t.day}日 {t:%H:%M}" for t in BARS.index]},
}


@pytest.mark.parametrize("columns", TIMES.values(), ids=TIMES)
def test_other_ways_to_write_a_time(save, columns):
    table = with_times(BARS, **columns)
    assert_same(read_bars(save(table.to_csv(index=False))), BARS)
    assert_same(read_bars(table), BARS)


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Gmt time,Open Price,High Price,Low Price,Last Price,Volume (lots)", "utf-8"),
        ("timestamp,1. open,2. high,3. low,4. close,5. volume", "utf-8"),
        ("t,o,h,l,c,v", "utf-8"),
        ("time,mid_o,mid_h,mid_l,mid_c,volume", "utf-8"),
        ("EURUSD.Open,EURUSD.High,EURUSD.Low,EURUSD.Close,EURUSD.Volume", "utf-8"),
        ("Datum,Eröffnung,Hoch,Tief,Schluss,Volumen", "cp1252"),
        ("Data,Otwarcie,Najwyższy,Najniższy,Zamknięcie,Wolumen", "cp1250"),
        ("Дата,Откр.,Макс.,Мин.,Цена,Объём", "cp1251"),
        ("日期,开盘,最高,最低,收盘,成交量", "gbk"),
        ("Datum,Open,Hoog,Laag,Slot,Volume", "utf-8"),
        ("Time,Open,High,Low,Latest,Volume", "utf-8"),
        ("날짜,시가,고가,저가,종가,거래량", "utf-8"),
        ("0,1,2,3,4,5", "utf-8"),
    ],
)
def test_other_names(save, header, encoding):
    text = header + "\n" + BARS.drop(columns="spread").to_csv(header=False)
    assert_same(read_bars(save(text, encoding=encoding)), BARS, [*PRICES, "volume"])


@pytest.mark.parametrize("header", [False, ["alku", "ylin", "alin", "loppu"]])
@pytest.mark.parametrize("order", ["open high low close", "low high open close", "close open high low"])
def test_prices_without_known_names_are_told_by_their_values(save, order, header):
    assert_same(read_bars(save(BARS[order.split()][::-1].to_csv(header=header))), BARS, PRICES)


def test_columns_that_do_not_behave_as_bars_are_refused(save):
    noise = pd.DataFrame(np.random.default_rng(0).uniform(1, 1.2, (300, 4)), BARS.index)
    assert "--columns" in refusal(save(noise.to_csv(header=False)))
    assert "outside their high and low" in refusal(BARS.rename(columns={"high": "low", "low": "high"}))


def test_columns_can_be_named(save):
    path = save(LINES[1:])
    assert not read_bars(path).spread.any()
    assert_same(read_bars(path, columns="date,time,open,high,low,close,volume,-,spread"), BARS)
    assert "Unknown column 'hgih'" in refusal(path, columns="date,time,open,hgih")


@pytest.mark.parametrize("column", [{"Timeframe": 1440}, {"Timezone": 2}, {"Time of high": "10:15"}])
def test_other_columns_are_not_taken_for_the_time_of_day(save, column):
    days = market(freq="D")
    assert_same(read_bars(save(days.assign(**column).to_csv())), days)


def test_the_am_of_america_is_not_the_morning(save):
    bars = read_bars(save(BARS[:100].to_csv(date_format="%Y%m%d %H:%M:%S America/Argentina/Buenos_Aires")))
    assert_same(bars, BARS[:100])
    assert bars.attrs["clock"] == "America/Argentina/Buenos_Aires"


def test_a_zone_in_the_columns_name(save):
    assert read_bars(save(BARS[:100].to_csv(index_label="Time (Asia/Tokyo)"))).attrs["clock"] == "Asia/Tokyo"


def test_a_ticker_that_begins_like_a_zip_file(save):
    assert_same(read_bars(save([f"PKG\t{line}" for line in LINES[1:]])), BARS, PRICES)


def test_bars_stamped_at_their_close(save):
    minutes = market(periods=1200, freq="min")
    path = save(minutes.shift(freq="min").to_csv())
    assert_same(read_bars(path, stamped="close"), minutes)
    assert_same(read_bars(path, stamped="close", timeframe="H1"), read_bars(minutes, timeframe="H1"))
    assert "leave out --stamped" in refusal(market(freq="D"), stamped="close")


def test_ticks_with_the_fraction_after_a_space(save):
    path = save([f"{time:%Y%m%d %H%M%S} 1230000;{price};1" for time, price in BARS.close.items()])
    assert "time,bid,ask for ticks" in refusal(path)
    assert read_bars(path, columns="time,bid", timeframe="H1").close.equals(BARS.close[:-1])


def test_times_that_another_program_spoilt_are_refused(save):
    days = market(freq="D")
    swapped = [format(day, "%Y-%d-%m" if day.day <= 12 else "%Y-%m-%d") for day in days.index]
    assert "day and month are swapped" in refusal(save(days.set_axis(swapped).to_csv()))
    rounded = [f"{day.timestamp() * 1000:.5E}" for day in days.index]
    assert "has rounded the times" in refusal(save(days.set_axis(rounded).to_csv()))


def test_a_bonds_thirty_seconds_are_not_taken_for_thousands(save):
    bonds = market(price=110).map(lambda price: f"{int(price)}'{int(price % 1 * 32):02}")
    assert "line 2, column open" in refusal(save(bonds[PRICES].assign(volume=7).to_csv()))


def test_volumes_show_that_whole_prices_have_thousands_points(save):
    bars = market(price=38000, digits=0)
    table = (bars[PRICES] / 1000).map("{:.3f}".format).assign(volume="12,5K")
    assert_same(read_bars(save(table.to_csv(sep=";"))), bars, PRICES)


def test_spreads_that_may_not_be_points_are_noted():
    assert "pips or prices" in read_bars(BARS.assign(spread=1.2)).attrs["notes"][0]


def test_a_missing_column_is_named(save):
    assert "has no high column" in refusal(save(BARS.drop(columns="high").to_csv()))
    assert "no column of dates" in refusal(BARS.reset_index(drop=True))


UNTIDY = {
    "empty rows": [*LINES[:50], "", "\t" * 8, "   ", *LINES[50:], "", ""],
    "header repeated": [*LINES[:200], LINES[0], *LINES[200:]],
    "null row": [*LINES[:9], "2024.01.08\t07:30:00" + "\tnull" * 7, *LINES[9:]],
    "footer": [*LINES, "Downloaded on 2024-02-01 at 10:15"],
    "totals": [*LINES, "Total\t\t330\t331\t329\t330\t9\t0\t9"],
    "some trailing separators": [line + "\t" * (index % 3 == 0) for index, line in enumerate(LINES)],
    "aligned with spaces": ["  " + line.expandtabs(12) for line in LINES],
    "each line quoted whole": [f'"{line}"' for line in LINES],
    "spaces after separators": [line.replace("\t", ", ") for line in LINES],
}


@pytest.mark.parametrize("lines", UNTIDY.values(), ids=UNTIDY)
def test_untidy_rows(save, lines):
    assert_same(read_bars(save(lines)), BARS)


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "\u00a0,", "'."])
def test_thousands(save, marks):
    bars = market(price=27000, digits=1)
    table = bars.map(lambda value: f"{value:,}".translate(str.maketrans(",.", marks)))
    assert_same(read_bars(save(table.to_csv())), bars)


def test_volumes_with_a_suffix(save):
    table = BARS[:4].assign(volume=["65.59K", "1.2M", "-", "-1"])
    assert read_bars(save(table.to_csv())).volume.tolist() == [65590, 1200000, 0, 0]


def test_a_comma_before_three_digits_is_not_guessed(save):
    bars = market(price=150, digits=3)
    path = save(bars[PRICES].to_csv(sep="\t", decimal=",", float_format="%.3f"))
    assert "--decimal comma" in refusal(path)
    assert_same(read_bars(path, decimal="comma"), bars, PRICES)
    assert_same(read_bars(path, decimal="point") / 1000, bars, PRICES)
    # A volume of 3464 shows that thousands are not grouped.
    text = bars.astype({"volume": int}).to_csv(sep="\t", decimal=",", float_format="%.3f")
    assert_same(read_bars(save(text)), bars)


def test_day_and_month_are_not_guessed(save):
    path = save(BARS[:100].to_csv(date_format="%d/%m/%Y %H:%M"))
    assert "line 2" in refusal(path) and "--date-order dmy" in refusal(path)
    assert_same(read_bars(path, date_order="dmy"), BARS[:100])
    assert read_bars(path, date_order="mdy").index[0] == pd.Timestamp("2024-08-01")
    path = save(BARS.to_csv(date_format="%d/%m/%Y %H:%M"))
    assert "line 122, column time: '15/01/2024 00:00'" in refusal(path, date_order="mdy")


@pytest.mark.parametrize("line", [2, 250, 301])
@pytest.mark.parametrize("cell", ["", "NaN", "inf", "0", "-1.1", "#DIV/0!", "1,1005", "1.1.0"])
def test_a_bad_price_is_refused_with_its_place(save, line, cell):
    lines = ["A title", "", *LINES[: line - 1], "", *LINES[line - 1 :]]
    cells = lines[line + 2].split("\t")
    lines[line + 2] = "\t".join([*cells[:3], cell, *cells[4:]])
    assert f"bars.csv, line {line + 3}, column <HIGH>:" in refusal(save(lines))


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: line[:30],
        lambda line: line + "\t7",
        lambda line: line.replace("\t", ","),
        lambda line: "2024.02.30" + line[10:],
        lambda line: line[:11] + "25" + line[13:],
        lambda line: line[10:],
        lambda line: line.replace("\t0\t", '\t"0\t'),
    ],
)
def test_a_damaged_row_is_refused_with_its_line(save, damage):
    assert "line 201" in refusal(save([*LINES[:200], damage(LINES[200]), *LINES[201:]]))


def test_a_file_of_many_blocks(save):
    bars = market(periods=70_000, freq="min")
    lines = bars.to_csv().splitlines()
    assert_same(read_bars(save(lines)), bars)
    lines[-2] = lines[-2].replace(",", ",x", 1)
    assert "line 70000, column open" in refusal(save(lines))


@settings(QUICK, max_examples=300)
@given(
    st.sampled_from(["\n".join(LINES[:8]), "\n".join(LINES[1:4]), BARS[:5].to_csv(), ""]),
    st.lists(
        st.tuples(st.integers(0, 400), st.integers(0, 30), st.text('019.,;:-+"\t\n\r\0 eKZé', max_size=6))
    ),
)
def test_any_damage_gives_sound_bars_or_a_refusal(save, text, edits):
    for start, length, patch in edits:
        text = text[:start] + patch + text[start + length :]
    with contextlib.suppress(InputError):
        bars = read_bars(save(text))
        assert (
            bars.index.is_monotonic_increasing and bars.index.is_unique and np.isfinite(bars).all(axis=None)
        )
        assert (bars.high == bars[PRICES].max(axis=1)).all() and (bars.low > 0).all()
