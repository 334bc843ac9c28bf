"""What a column's name means, in the languages that trading sites export."""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

from barsmith.readers.table import OHLC

SPELLINGS = {
    "open": "o open opening first apertura abertura ouv ouverture eroffnung eroffn erster otwarcie acilis "
    "oppen pembukaan 시가 "
    "откр открытие 开盘 开盘价 開盤 始値",
    "high": "h hi high highest max maximum maximo maxima massimo haut plushaut hoch najwyzszy yuksek "
    "hoog hogst tertinggi 고가 "
    "макс максимум 最高 最高价 高値",
    "low": "l lo low lowest min minimum minimo minima bas plusbas tief najnizszy dusuk "
    "laag lagst terendah 저가 "
    "мин минимум 最低 最低价 安値",
    "close": "c close closing closelast cierre fechamento chiusura cloture schluss schlusskurs zamkniecie "
    "kapanis slot 종가 закр закрытие 收盘 收盘价 收盤 終値",
    "last": "last latest price settle ultimo dernier zuletzt letzter laatste senaste terakhir ostatnio "
    "simdi цена",
    "ticks": "tickvol tickvolume tickqty ticks tickcount",
    "volume": "v vol volume volumen volumi realvolume totalvolume volumefrom wol wolumen "
    "объем 成交量 出来高 거래량",
    "spread": "spread",
    "bid": "bid",
    "ask": "ask offer",
    "symbol": "symbol ticker instrument pair",
    "adj_close": "adj adjusted adjclose cierreajustado fechamentoajustado fechajustado "
    "clotureajustee coursdeclotureajuste "
    "chiusuraaggiustata bereinigterschlusskurs berschluss adjschluss 調整後終値 复权收盘价 수정종가",
    "dividend": "dividend dividends div divs divcash divamount dividendamount dividendcash cashdividend "
    "exdividend dividendpershare distribution distributions dividende dividenden dividendo dividendos",
    "gains": "capitalgain capitalgains",
    "split": "split splits stocksplit stocksplits splitfactor splitratio splitcoefficient splitcoef",
}
ROLES = {
    unicodedata.normalize("NFKD", word): role for role, words in SPELLINGS.items() for word in words.split()
}
BAR_ROLES = {*OHLC, "volume", "spread"}
FILLERS = {"price", "px", "bar", "candle", "value", "rate"}
SIDES = {"bid": "", "b": "", "mid": "mid_", "ask": "ask_", "a": "ask_", "adj": "adj_", "adjusted": "adj_"}
TIME = re.compile(
    "time|dat[ae]|yy|stamp|epoch|unix|zeit|fecha|hora|heure|czas|дата|время|^(t|ts|dt|day|ora|start|begin)$"
)
HOUR = re.compile("time|hour|zeit|hora|heure|время|^ora$")
OTHER_TIME = re.compile(
    "clos|^end|end$|endtime|expir|updat|creat|ingest|download|export|import|high|low|frame"
)


@lru_cache(maxsize=1024)
def role_of(name: str) -> str | None:
    """`<OPEN>`, `Open price`, `1. open` and `BidOpen` are all `open`; `AskOpen` is `ask_open`."""
    words = _words(name)
    joined = "".join([word for word in words if word not in FILLERS] or words)
    if joined in ROLES:
        return ROLES[joined]
    for side, prefix in SIDES.items():
        if len(side) > 1 or side in words:
            for rest in (joined.removeprefix(side), joined.removesuffix(side)):
                if ROLES.get(rest) in OHLC:
                    return prefix + ROLES[rest]
    return None


def loose_role_of(name: str) -> str | None:
    """For names with a unit or a symbol attached, as in `Volume BTC` or `EURUSD.Open`."""
    words = _words(name)
    parts = {ROLES.get(word) for word in [*words, *map("".join, pairwise(words))] if len(word) > 2}
    if "adj_close" in parts and (
        {"close", "adjclose"} & {*words} or (words[-1] == "adjusted" and not parts & BAR_ROLES)
    ):
        return "adj_close"  # as in `Adj Close_SPY` and R's `SPY.Adjusted`
    if len(words) > 1 and (event := {*words} & {"dividends", "splits"}):
        return ROLES[event.pop()]
    if {"interest", "time", "change", "chg", "prev", "previous", "ma", *SIDES} & {*words}:
        return None
    roles = (ROLES.get(word) for word in words if len(word) > 2)
    return next((role for role in roles if role in BAR_ROLES), None)


def names_a_time(name: str) -> bool:
    return bool(TIME.search("".join(_words(name))))


def names_an_hour(name: str) -> bool:
    word = "".join(_words(name))
    return bool(HOUR.search(word)) and not word.endswith(("zone", "offset"))


def names_another_time(name: str) -> bool:
    """Such as when the bar closed, or when the row was saved."""
    return bool(OTHER_TIME.search("".join(_words(name))))


def _words(name: str) -> list[str]:
    letters = unicodedata.normalize("NFKD", name.casefold().replace("\u0131", "i"))
    return re.findall(r"[^\W\d_]+", "".join(item for item in letters if not unicodedata.combining(item)))
