"""A result as one HTML page that needs no network. The charts are drawn by `report.js`."""

import base64
import gzip
import json
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from plotly.offline import get_plotlyjs

from barsmith.evaluation import formatting
from barsmith.evaluation.result import Result
from barsmith.evaluation.trading import Record
from barsmith.signature import HIGH, OPEN, PRICES

CURVE_BUCKETS = 1500
MOST_BARS, MOST_DEALS = 100_000, 200_000  # on the price chart, the latest


def page(result: Result) -> str:
    here, market = files(__package__), result.record.market
    figures = formatting.figure_rows(result.figures, formatting.OTHERS)
    half = (len(figures) + 1) // 2
    studies = formatting.study_tables(result).items()
    data = json.dumps(chart_data(result), separators=(",", ":"))
    return Template((here / "report.html").read_text("utf-8")).substitute(
        title=escape(f"{result.title} on {market.symbol.name} {result.model.card.timeframe}"),
        verdict=result.verdict,
        meaning=result.headline,
        reason=escape(result.reason),
        notes=_items(result.notes),
        main=_table(formatting.figure_rows(result.figures, formatting.MAIN)),
        comparison=_table(formatting.comparison_rows(result), headed=True),
        studies="".join(f"<h2>{name.capitalize()}</h2>{_table(rows, headed=True)}" for name, rows in studies),
        figures=_table(figures[:half]) + _table(figures[half:]),
        conditions=_items(formatting.conditions(result)),
        clock=escape(market.bars.clock.name),
        # Packed, the data is small and nothing in it can end its script element.
        data=base64.b64encode(gzip.compress(data.encode(), mtime=0)).decode(),
        plotly=get_plotlyjs(),
        script=(here / "report.js").read_text("utf-8"),
    )


def chart_data(result: Result) -> dict[str, Any]:
    """Times are seconds on the bars' clock."""
    record, random = result.record, result.baselines.random
    market, equity = record.market, record.equity
    times = market.bars.times[market.first :]
    profit = record.bars["equity"] - equity[:-1]
    # By deals, as the tester does: in equity, the rollover's spread would read as a loss and then a profit.
    by_hour = _money(record.deals).groupby(record.deals["time"].dt.hour).sum()
    by_month = profit.groupby(times.astype("datetime64[s]").astype("datetime64[M]").astype(str)).sum()
    folds = result.tables.get("folds")
    return {
        "currency": market.terms.currency,
        "deposit": market.terms.deposit,
        "equity": _curve(times, equity[1:]),
        "held": _curve(times, result.baselines.buy_and_hold[1:]),
        "drawdown": _curve(times, 100 * (equity / np.maximum.accumulate(equity) - 1)[1:]),
        "random": [
            times[random.rows].tolist(),
            *np.quantile(random.equity, [0.05, 0.5, 0.95], 0).round(2).tolist(),
        ],
        "folds": [] if folds is None else folds["tested_from"].tolist()[1:],
        "hours": [by_hour.index.tolist(), by_hour.round(2).tolist()],
        "months": [by_month.index.tolist(), by_month.round(2).tolist()],
        "prices": _prices(record),
        "training": _training(result),
    }


def _curve(times: NDArray[np.int64], values: NDArray[np.float64]) -> list[list[float]]:
    """Thinned to each stretch's lowest and highest point, so that no drawdown is smoothed away."""
    size = max(1, len(values) // CURVE_BUCKETS)
    stretches = values[: len(values) // size * size].reshape(-1, size)
    starts = np.arange(len(stretches)) * size
    rest = np.arange(stretches.size - 1, len(values))
    kept = np.unique(np.concatenate([[0], starts + stretches.argmin(1), starts + stretches.argmax(1), rest]))
    return [times[kept].tolist(), values[kept].round(2).tolist()]


def _prices(record: Record) -> dict[str, Any]:
    """Whole numbers of points, as differences, which pack to a few bytes a bar."""
    market, point = record.market, record.market.symbol.point
    first = max(market.first, len(market.bars) - MOST_BARS)
    times = market.bars.times[first:]
    points = (market.bars.values[first:, PRICES] / point).round().astype(np.int64)
    deals = record.deals[record.deals["time"] >= np.datetime64(int(times[0]), "s")][-MOST_DEALS:]
    bar = times.searchsorted(deals["time"].to_numpy("datetime64[s]").astype(np.int64))
    return {
        "digits": market.symbol.digits,
        "whole": first == market.first and len(deals) == len(record.deals),
        "time": np.diff(times, prepend=0).tolist(),
        "open": np.diff(points[:, OPEN], prepend=0).tolist(),
        "above_open": (points[:, HIGH:] - points[:, [OPEN]]).T.tolist(),
        "deals": {
            "bar": np.diff(bar, prepend=0).tolist(),
            "above_open": (
                (deals["price"].to_numpy() / point).round().astype(np.int64) - points[bar, OPEN]
            ).tolist(),
            "buys": (deals["type"] == "buy").astype(int).tolist(),
            "closes": (deals["direction"] == "out").astype(int).tolist(),
            "lots": deals["lots"].tolist(),
            "money": _money(deals).round(2).tolist(),
        },
    }


def _money(deals: pd.DataFrame) -> "pd.Series[float]":
    return deals["profit"] + deals["swap"] + deals["commission"]


def _training(result: Result) -> list[dict[str, Any]]:
    """Each stage's validation scores, a series for each member, and its losses."""
    version, stages = result.model.version, []
    for name, stage in (version.manifest.provenance.training if version else {}).items():
        if curve := isinstance(stage, dict) and stage.get("curve"):
            losses = dict.fromkeys(loss for point in curve for loss in point["losses"])
            stages.append(
                {
                    "name": name,
                    "steps": [point["step"] for point in curve],
                    "scores": list(zip(*(map(_finite, point["scores"]) for point in curve), strict=True)),
                    "chosen": stage.get("chosen", []),
                    "losses": {
                        loss: [_finite(point["losses"].get(loss)) for point in curve] for loss in losses
                    },
                }
            )
    return stages


def _finite(value: float | None) -> float | None:
    return value if value is not None and np.isfinite(value) else None


def _items(sentences: list[str]) -> str:
    return "".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)


def _table(rows: formatting.Table, headed: bool = False) -> str:
    lines = []
    for number, row in enumerate(rows):
        tag = "th" if headed and number == 0 else "td"
        lines.append("<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>")
    return f'<div class="table"><table>{"".join(lines)}</table></div>'
