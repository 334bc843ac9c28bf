"""Back-adjusting prices for dividends and splits, so that the drop on an ex-date is not a short's profit.

Earlier prices are scaled and the latest stay as written. A `step` is the factor by which one bar's event
multiplies all earlier prices. Vendors list events even if their prices are already adjusted, so an event is
applied only if the prices show its drop.
"""

from dataclasses import dataclass

import numpy as np

from barsmith.core.arrays import Array
from barsmith.core.formatting import counted
from barsmith.market.clocks import iso
from barsmith.market.timeframes import DAY
from barsmith.readers.numbers import point_size
from barsmith.readers.repairs import usual_step
from barsmith.readers.rows import ParsedRows
from barsmith.readers.table import ACTIONS, OHLC

LARGE = np.log(1.2)  # a move large enough to detect from a single gap
FLOAT_NOISE = 2e-6  # Yahoo works in 32 bits
UNCLEAR, LIKELY, PROOF = 2.5, 6, 20  # log-odds
ADVICE = "use a file with a valid adjusted close, which yfinance writes with auto_adjust=False"


@dataclass
class Basis:
    """How a file's prices are already adjusted, which depends on the day when it was downloaded."""

    ratios: tuple[float, float] | None = None
    """The adjusted close over the close, in the first and the last bar."""
    first_step: float = 1.0
    applied_splits: float = 1.0
    applied_dividends: float = 1.0
    """The product of the steps that the vendor has already applied."""


def adjust(rows: ParsedRows) -> Basis:
    """Adjusts the rows. The event columns become `scale` and `shares`: the factors for price and volume."""
    events = {role: rows.values.pop(role) for role in ACTIONS if role in rows.values}
    basis, closes = Basis(), rows.values["close"]
    gaps, noise = _gaps(rows), overnight_noise(rows)
    steps = np.ones(len(closes))
    if "adj_close" in events and (ratios := _ratios(rows, events["adj_close"])) is not None:
        basis.ratios, steps = (ratios[0], ratios[-1]), _steps_in(ratios, gaps)
    splits = events.get("split", np.zeros(len(closes)))
    if 0 < np.isinf(splits).mean() < 0.05:  # more would be a column of words, such as train and test
        rows.doubts.append(f"{rows.source} lists a split that cannot be read: write it as 1.5 or 3:2.")
    shares = _apply_splits(rows, _drop_copies(rows, splits), steps, gaps, noise, basis)
    if "dividend" in events or "gains" in events:
        _apply_dividends(rows, events, steps, gaps, noise, basis)
    if _is_weekly_or_longer(rows):
        _adjust_within_bars(rows, steps)
    scale = _product_of_later(steps)
    rescale(rows, scale, _product_of_later(shares))
    if (dates := rows.seconds[steps != 1]).size:
        rows.notes.append(
            f"Adjusted the prices before {iso(dates[-1])[:10]} for dividends and splits on "
            f"{counted(len(dates), 'date')}, the first bar's by a factor of {scale[0]:.4g}."
        )
    if basis.applied_dividends != 1:
        rows.notes.append("The prices are already adjusted for the dividends that are listed.")
    return basis


def rescale(rows: ParsedRows, prices: Array | float, volumes: Array | float) -> None:
    ones = np.ones(len(rows.micros))
    for roles, factor in (((*OHLC, "spread", "scale"), prices), (("volume", "shares"), volumes)):
        for role in roles:
            rows.values[role] = rows.values.get(role, ones) * factor


def overnight_noise(rows: ParsedRows) -> float:
    """The usual size of a gap between two days."""
    gaps = np.abs(_gaps(rows)[1:])[np.diff(rows.seconds // DAY) > 0]
    return max(float(np.percentile(gaps, 80)), 1e-4) if gaps.size else 0.01


def _gaps(rows: ParsedRows) -> Array:
    """The log return from each close to the next open; to the next close for weekly or longer bars."""
    closes = rows.values["close"]
    return np.r_[0, np.log(rows.values["close" if _is_weekly_or_longer(rows) else "open"][1:] / closes[:-1])]


def _is_weekly_or_longer(rows: ParsedRows) -> bool:
    return len(rows.micros) > 1 and usual_step(rows.seconds) > DAY


def _adjust_within_bars(rows: ParsedRows, steps: Array) -> None:
    """A weekly or monthly bar may open before its event and close after it."""
    opens, highs, lows, closes = (rows.values[role] for role in OHLC)
    gaps = np.r_[0, np.log(opens[1:] / closes[:-1])]
    steps = np.where(np.abs(gaps) < np.abs(gaps - np.log(steps)), steps, 1)
    rows.values["open"] = opens = opens * steps
    highs = np.where(steps < 1, np.maximum(highs * steps, closes), highs)
    lows = np.where(steps > 1, np.minimum(lows * steps, closes), lows)
    rows.values["high"] = np.where(steps > 1, np.maximum(highs, opens), highs)
    rows.values["low"] = np.where(steps < 1, np.minimum(lows, opens), lows)


def _product_of_later(steps: Array) -> Array:
    return np.r_[steps[:0:-1].cumprod()[::-1], 1]


def _ratios(rows: ParsedRows, adjusted: Array) -> Array | None:
    """The adjusted close over the close, held constant between events so that rounding adds no noise."""
    closes, known = rows.values["close"], np.flatnonzero(~np.isnan(adjusted))
    adjusted, closes = adjusted[known], closes[known]
    if len(np.unique(adjusted)) < min(2, len(rows.micros)):  # empty, or a flag such as `adjusted: True`
        return None
    if not ((adjusted > 0) & (adjusted < np.inf)).all():
        rows.doubts.append(f"The adjusted close of {rows.source} has cells that are not prices: {ADVICE}.")
        return None
    logs = np.log(adjusted / closes)
    if len(logs) > 2:  # one bad cell is no event
        logs[1:-1] = np.median([logs[:-2], logs[1:-1], logs[2:]], axis=0)
    error = point_size(adjusted) / adjusted + FLOAT_NOISE
    moves = np.diff(logs) / (error[1:] + error[:-1]) * 2
    if np.count_nonzero(moves < -1) > max(3, len(logs) / 10):
        rows.doubts.append(f"The adjusted close of {rows.source} does not follow its close: {ADVICE}.")
        return None
    level = np.r_[0, (np.abs(moves) > 1).cumsum()]
    logs = (np.bincount(level, logs) / np.bincount(level))[level].clip(logs - error, logs + error)
    return np.exp(logs[known.searchsorted(np.arange(len(rows.micros))).clip(max=len(known) - 1)])


def _steps_in(ratios: Array, gaps: Array) -> Array:
    steps = np.r_[1, ratios[:-1] / ratios[1:]]
    logs = np.log(steps)
    # Where two downloads were pasted together, the ratio moves although the price does not.
    steps[((logs > 1e-3) | (logs < -LARGE)) & (np.abs(gaps - logs) > np.abs(gaps))] = 1
    return steps


def _drop_copies(rows: ParsedRows, events: Array) -> Array:
    """An event that was copied to every bar of its day counts on the first."""
    copies = np.r_[False, (events[1:] == events[:-1]) & (np.diff(rows.seconds) <= DAY)]
    return np.where(copies | ~(np.isfinite(events) & (events > 0)), 0, events)


def _apply_splits(
    rows: ParsedRows, splits: Array, steps: Array, gaps: Array, noise: float, basis: Basis
) -> Array:
    """Adds the splits that the prices show to `steps`, and returns the steps of the volume."""
    shares = np.ones(len(steps))
    for row in np.flatnonzero((splits > 0) & (splits != 1)):
        ratio = splits[row]
        size, step = abs(np.log(ratio)), np.log(steps[row])
        if abs(step) > size / 2:
            shares[row] = np.exp(-np.copysign(size, step))
            continue
        if size > min(LARGE, 8 * noise):  # some vendors write 2 for 1 as 0.5
            seen = min((1, 1 / ratio, ratio), key=lambda option: abs(gaps[row] - step - np.log(option)))
        else:
            seen = 1 if rows.from_yahoo or basis.ratios or not row else 1 / ratio
        steps[row] *= seen
        shares[row] = 1 / seen
        basis.applied_splits /= ratio if seen == 1 else 1
    # Beside an adjusted close alone, some vendors give the volume in today's shares and some do not.
    volume = rows.values["volume"]
    for row in np.flatnonzero((np.abs(np.log(steps)) > LARGE) & (shares == 1)):
        before, since = np.median(volume[max(0, row - 20) : row]), np.median(volume[row : row + 20])
        if before and since and np.log(before / since) / np.log(steps[row]) > 0.5:
            shares[row] = 1 / steps[row]
    return shares


def _apply_dividends(
    rows: ParsedRows, events: dict[str, Array], steps: Array, gaps: Array, noise: float, basis: Basis
) -> None:
    """Adds the dividends that `steps` lacks, if the prices show their drops."""
    listed = [events.get(role, np.zeros(len(steps))) for role in ("dividend", "gains")]
    before = np.r_[rows.values["open"][0], rows.values["close"][:-1]] * steps
    dividends, gains = (_drop_copies(rows, cash) / before for cash in listed)
    left = gaps - np.log(steps)
    # Yahoo counts a fund's capital gains among its dividends too, on some dates.
    twice = (dividends >= gains) & (-np.expm1(left) < dividends + gains / 2)
    yields = dividends + np.where(twice, 0, gains)
    # An adjusted close may show an event a day or two from where it is listed.
    nearby = np.convolve(np.log(steps).clip(max=0), np.ones(5))[2:-2]
    lacking = (yields > 0) & (-nearby < yields / 2)
    if any((np.isinf(cash) | (cash < 0)).any() for cash in listed) or (yields[lacking] >= 1).any():
        if not basis.ratios:
            rows.doubts.append(f"{rows.source} lists dividends that cannot be right: {ADVICE}.")
        return
    if not (dates := np.flatnonzero(lacking)).size:
        return
    drops = np.log1p(-yields[dates])
    # The log-odds that the prices show the drops. Gaps have fat tails, so they follow Student's t.
    without, within = (np.log1p(((left[dates] - drop) / noise) ** 2 / 4) for drop in (0, drops))
    odds = 2.5 * (without - within)[dates > 0].sum() + _odds_from_rounding(rows, dates[-1], basis)
    if odds > 0:
        steps[dates] *= np.exp(drops)
        basis.first_step, steps[0] = steps[0], 1
    else:
        for part in yields[dates][::-1]:  # of a price that this dividend and the later ones have lowered
            basis.applied_dividends /= 1 + part * basis.applied_dividends
    if abs(odds) < UNCLEAR and dates[-1]:
        rows.doubts.append(f"It is not clear whether {rows.source} is adjusted for its dividends: {ADVICE}.")


def _odds_from_rounding(rows: ParsedRows, last: int, basis: Basis) -> float:
    """Log-odds that prices are unadjusted, since those are whole ticks. `last` is the last ex-date's bar."""

    def in_ticks(start: int, stop: int, error: float = 1e-7) -> bool:
        prices = np.concatenate([rows.values[role][max(start, 0) : stop] for role in OHLC])
        return bool(prices.size and np.mean(np.abs(prices.round(3) / prices - 1) < error) > 0.8)

    if basis.ratios and basis.ratios[0] != basis.ratios[1]:
        return PROOF  # the adjusted close differs from these prices, so they are the real ones
    if in_ticks(last - 10, last, 1e-12):  # adjusted prices too may have been rounded
        return 0 if rows.from_yahoo else LIKELY
    if in_ticks(last - 10, last):  # whole ticks stored as float32, so not rounded afterwards
        return PROOF
    if last and in_ticks(last, last + 10):
        return -PROOF
    return -LIKELY if rows.from_yahoo else LIKELY  # yfinance adjusts by default
