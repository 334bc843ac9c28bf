"""Given the Strategy Tester's fills, the books must agree with it to the cent."""

import numpy as np
import pandas as pd
import pytest

from barsmith.account import ledger, records
from barsmith.market import rollover
from barsmith.market.clocks import BROKER
from barsmith.market.timeframes import DAY
from tests.markets import market_of

CASES = {  # commission per lot, and the swap per night in points where the report had one rate
    "EURUSD_H1": (0, (0, 0)),
    "EURUSD_H1_swap": (0, (-5.46, 3.07)),
    "USDJPY_H1": (0, (0, 0)),
    "XAUUSD_H1_costs": (5, None),
    "XAUUSD_H1_metaquotes": (0, None),
    "XAUUSD_H4": (5, None),
}


@pytest.mark.parametrize("case", CASES)
def test_every_deal_to_the_cent(shared, case):
    theirs = pd.read_csv(shared / f"data/metatrader/tester_{case}_deals.csv").rename(columns=str.lower)
    theirs = theirs.rename(columns={"deal_type": "type"}).dropna(subset="price")
    times = pd.to_datetime(theirs["time"]).to_numpy("datetime64[s]").astype(np.int64)
    commission, swap = CASES[case]
    market = market_of([theirs["price"].iloc[0]] * 2, symbol=case[:6], commission=commission)
    bar, rules = records.tape(market)[0], records.rules(market)[0]
    account, ours = np.zeros(1, records.ACCOUNT)[0], np.zeros(len(theirs), records.DEAL)
    for row, deal in enumerate(theirs.itertuples()):
        side = int(deal.type.lower() == "sell")
        if row % 2 == 0:
            ledger.open_lots(account, rules, bar, side, deal.volume, deal.price, ours)
            continue
        days = np.arange(times[row - 1] // DAY, times[row] // DAY + 1) * DAY
        for nights in rollover.swap_nights(days, BROKER, market.symbol):
            bar["swap"] = np.multiply(swap or 0, nights * market.symbol.point)
            ledger.charge_swap(account, rules, bar)
        ledger.close_lots(account, rules, bar, 1 - side, deal.volume, deal.price, records.SIGNAL, ours)

    assert len(theirs) >= 60
    assert ours["profit"].tolist() == theirs["profit"].tolist()
    assert ours["commission"].tolist() == theirs["commission"].tolist()
    if swap:
        assert ours["swap"].tolist() == theirs["swap"].tolist()
