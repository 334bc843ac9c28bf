import csv
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import barsmith
from barsmith.evaluation.report import chart_data

HOSTILE = "=1+1</title><img src=x onerror=alert(1)>$data"


@pytest.fixture
def result(fader, bars):
    market = barsmith.open_market(bars)
    market = replace(market, symbol=market.symbol.model_copy(update={"name": HOSTILE}))
    return barsmith.walkforward("fader", market, name="wf", folds=1, plugins=[fader], jobs=1, progress=False)


def test_names_stay_text_in_the_page_and_the_csv(result, tmp_path):
    result.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<img src=x" not in page and "&lt;img src=x onerror=alert(1)&gt;$data" in page
    assert page.index(result.reason) < page.index("Equity against")
    result.write_trades(tmp_path / "trades.csv")
    with (tmp_path / "trades.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(result.deals) and {row["symbol"] for row in rows} == {f"'{HOSTILE}"}
    money = sum(float(row[name]) for row in rows for name in ("profit", "swap", "commission"))
    assert money == pytest.approx(result.figures["net_profit"])


def test_the_charts_agree_with_the_figures(rule, bars, monkeypatch):
    monkeypatch.setattr("barsmith.evaluation.report.CURVE_BUCKETS", 50)
    result = barsmith.backtest(rule, bars, start=bars.index[2000])
    data, figures = chart_data(result), result.figures
    assert len(data["drawdown"][1]) < 110
    assert -min(data["drawdown"][1]) == pytest.approx(figures["max_drawdown_percent"], abs=0.005)
    for series in ("hours", "months"):
        assert sum(data[series][1]) == pytest.approx(figures["net_profit"])
    prices = data["prices"]
    points = np.cumsum(prices["open"])[np.cumsum(prices["deals"]["bar"])] + prices["deals"]["above_open"]
    assert points / 1e5 == pytest.approx(result.deals["price"].to_numpy())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_a_browser_draws_every_chart(result, tmp_path):
    result.write_report(page := tmp_path / "report.html")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom virtual-time-budget=20000 timeout=120000"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    shown = subprocess.run([*command, page.as_uri()], capture_output=True, timeout=300).stdout.decode()
    shown = re.sub(r"<script.*?</script>", "", shown, flags=re.S)
    assert 'data-drawn="yes"' in shown and "<img" not in shown
    assert shown.count('class="js-plotly-plot"') == 8
    assert "&lt;/script&gt;: losses" in shown and "Closed at a profit" in shown
