"""What is served is what was backtested."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import barsmith
from barsmith.core.errors import InputError
from barsmith.evaluation.trading import trade
from barsmith.market.clocks import clock
from barsmith.market.rollover import must_hold


@pytest.mark.parametrize(("zone", "symbol"), [("NY+7", "EURUSD"), ("UTC", "EURUSD.m")])
def test_bars_replayed_through_the_server_give_the_backtests_deals(client, rule, bars, zone, symbol):
    month = {"start": "2020-03-04", "end": "2020-03-25"}  # America's clocks change on the 8th
    expected = barsmith.backtest(rule, bars, **month)
    market = expected.record.market
    times, holds = market.bars.clock.convert(market.bars.times, clock(zone)), []

    def decide(bar, accounts, limits):
        window = slice(bar - 300, bar)
        fields = {"symbol": symbol, "timeframe": "H1", "clock": zone, "opening_time": times[bar]}
        fields["now"] = times[bar] + 1
        decision = client.decide(
            "rule@1", market.bars.values[window], times[window], accounts[0], limits[0], extras=True, **fields
        )
        holds.append(decision.hold)
        return decision.outputs

    served = trade(market, decide)
    assert (served.deals["direction"] == "out").sum() >= 50
    pd.testing.assert_frame_equal(served.deals, expected.deals)
    assert holds == must_hold(market.bars.times[market.first :], market.bars.clock, 3600).tolist()


def test_a_model_that_reads_the_clock_gets_times_on_its_own(client, bars, ask):
    from tests.server.policies import ByTheHour

    barsmith.publish(ByTheHour(), bars[:400], name="hour")
    on_broker = ask.arguments(model="hour@1")
    in_utc = clock("NY+7").to_utc(on_broker["times"])
    same, converted, mislabelled = client.decide_many(
        ask(model="hour@1", **changes)
        for changes in ({}, {"times": in_utc, "clock": "UTC"}, {"times": in_utc})
    )
    assert np.array_equal(same.orders, converted.orders)
    assert not np.array_equal(same.orders, mislabelled.orders)


def test_predict_says_the_same_here_and_through_a_server(cli, server, bars_file):
    words = [
        "predict",
        "rule@1",
        "--bars",
        bars_file,
        "--timezone",
        "NY+7",
        "--to",
        "2020-03-04 12:00",
        "--json",
    ]
    local = json.loads(cli(*words).stdout)
    served = json.loads(cli(*words, "--server", server.address).stdout)
    assert served.pop("id") and not local.pop("id")
    assert local == served
    assert (local["name"], local["version"], local["support"], local["hold"]) == ("rule", 1, 1, False)
    assert set(local["buy"]) == {"lots", "take_profit_distance", "stop_loss_distance"}
    assert local["buy"]["lots"] + local["sell"]["lots"] > 0


def test_predict_says_why_it_holds_or_stays_flat(cli, rule, bars_file):
    words = ["predict", "rule", "--bars", bars_file, "--timezone", "NY+7"]
    assert "rollover" in cli(*words, "--to", "2020-03-04").stdout
    assert "smallest lot would risk more" in cli(*words, "--to", "2020-03-04 12:00", "--deposit", 20).stdout
    assert re.search(
        r"(buy|sell) 0\.0000\d+ lots", cli(*words, "--to", "2020-03-04 12:00", "--deposit", 1).stdout
    )


def test_predict_names_the_account_and_the_bar_that_it_answers_for(cli, rule, bars_file):
    words = ["predict", "rule", "--bars", bars_file, "--timezone", "NY+7", "--to", "2020-03-04 12:00"]
    assert cli(*words).stdout.startswith(
        "rule@1, for a flat account of 10,000.00 USD, after the bar of 2020-03-04T11:00:00 (NY+7):"
    )
    assert "assumed" in cli(*words, "--currency", "JPY").stderr.lower()


def test_pandas_times_serve_and_other_objects_are_refused_by_name(client, rule, bars, ask):
    assert ask(opening_time=bars.index[1500]) == ask(opening_time=bars.index.to_numpy()[1500])
    with pytest.raises(InputError, match="no time zone"):
        ask(opening_time=bars.index[1500].tz_localize("UTC"))
    with pytest.raises(InputError, match="rows of numbers: equity"):
        rule.predict(bars, account={"equity": 1})
    with pytest.raises(InputError, match="by name"):
        client.predict(rule, bars)


def test_python_predicts_from_a_dataframe(client, rule, bars):
    local, served = rule.predict(bars, deposit=50_000), client.predict("rule@1", bars, deposit=50_000)
    pd.testing.assert_frame_equal(local.to_frame(), served.to_frame())
    assert local.buy.lots + local.sell.lots > rule.predict(bars).buy.lots + rule.predict(bars).sell.lots


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["rule"], "ask for rule@live, rule@latest or rule@1"),
        (["rule@live"], "no version with the alias 'live'"),
        (["rule.onnx"], "needs a registered model"),
        (["rules@1"], "did you mean 'rule'"),
        (["rule@1", "--timeframe", "H4"], "trades H1 bars"),
        (["rule@1", "--symbol", "GBPUSD"], "trades EURUSD"),
        (["rule@1", "--to", "2020-01-08"], "needs 256 closed bars, not 48"),
    ],
)
def test_predict_refuses_in_one_sentence(cli, server, bars_file, words, reason):
    result = cli("predict", *words, "--bars", bars_file, "--timezone", "NY+7", "--server", server.address)
    assert result.exit_code == 1 and not result.stdout
    assert reason in result.stderr.splitlines()[-1]
