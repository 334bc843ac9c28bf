"""The costs and the account that a test takes from the model's training, and the least costs that count."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from barsmith.core.storage import sha256
from barsmith.market.costs import Costs
from barsmith.market.market import Market
from barsmith.market.symbols import DOLLARS
from barsmith.market.terms import Terms
from barsmith.registry.evaluations import stated_costs, versions_with
from barsmith.registry.model import Model
from barsmith.signature import CLOSE

ACCOUNT = ("deposit", "currency", "leverage", "account", "stop_out", "conversion_rate")


def training_terms(model: Model) -> dict[str, Any]:
    """An exported file has those of the version that it came from, if that is in this registry."""
    versions = [model.version] if model.version else versions_with(sha256(model.content))
    return max(versions, key=lambda each: each.manifest.created).manifest.provenance.terms if versions else {}


def open_as_trained(model: Model, bars: Any, options: Mapping[str, Any]) -> Market:
    """The market under `options`, and with the training's costs and account for those not given."""
    if isinstance(bars, Market):
        return bars
    trained = training_terms(model)
    given = {key: value for key, value in options.items() if value is not None}
    account = {key: trained[key] for key in ACCOUNT if key in trained and key not in given}
    if "currency" in given and str(given["currency"]).upper() != trained.get("currency"):
        account = {key: value for key, value in account.items() if key not in ("deposit", "conversion_rate")}
    market = model.open_market(bars, **account | given)
    costs = {name: cost for name, cost in _restated(model, trained, market).items() if name not in given}
    if market.symbol != model.card.symbol:  # the user has described another broker, so the higher cost counts
        costs = {name: cost for name, cost in costs.items() if name in _lower(market, {name: cost})}
    taken = [
        f"--{key.replace('_', '-')} {value if isinstance(value, str) else format(value, '.12g')}"
        for key, value in (costs | account).items()
        if value != Terms.model_fields[key].default
    ]
    notes = (f"Taken from the model's training: {' '.join(taken)}.",) if taken else ()
    return replace(market, terms=market.terms.model_copy(update=costs), notes=market.notes + notes)


def lowered_costs(market: Market, floor: Market) -> list[str]:
    """The costs that are lower in `market` than in `floor`, on any bar of the range."""
    ours, theirs = _charges(market), _charges(floor)
    return [name for name in ours if np.any(ours[name] < theirs[name] * (1 - 1e-9) - 1e-9)]


def at_cautious_costs(market: Market, model: Model, trained: Mapping[str, Any]) -> Market:
    """The market with each cost at the highest of its own, the symbol's and the training's."""
    symbol, terms, stated = market.symbol, market.terms, _restated(model, trained, market)
    own = model.card.symbol
    points = own.point / symbol.point
    price = market.bars.values[-1:, CLOSE]
    least_spread = max(symbol.spread, own.spread * points)
    spread = max(least_spread, market.costs.spread, stated.get("spread", 0))
    rollover = max(market.costs.rollover_spread, Costs(own, Terms()).rollover_spread * points, 2 * spread)
    commission = max(symbol.commission, own.commission * _rate(trained, terms), market.costs.commission)
    swaps = {}
    for side, name in enumerate(("swap_long", "swap_short")):
        options = [getattr(symbol, name), None if getattr(own, name) is None else getattr(own, name) * points]
        options += [-abs(swap) for swap in (terms.swap, stated.get("swap")) if swap is not None]
        nightly = [
            Costs(symbol.model_copy(update={name: option}), Terms()).nightly_swap(price)[0, side]
            for option in options
        ]
        swaps[name] = options[int(np.argmin(nightly))]
    # A file's own spreads count, unless the training too overruled them: some brokers write a placeholder.
    overruled = terms.spread is not None and stated.get("spread", 0) >= least_spread
    highest = {"spread": spread, "rollover_spread": rollover, **swaps}
    highest["commission"] = max(commission, stated.get("commission", 0))
    changes = {"spread": spread if overruled else None, "commission": None, "swap": None}
    changes["slippage"] = max(terms.slippage, stated.get("slippage", 0))
    if spread > market.costs.spread:
        changes["max_spread"] = None  # or the guard would refuse every order
    return replace(
        market,
        symbol=symbol.model_copy(update=highest),
        terms=terms.model_copy(update=changes),
        cost_scale=max(market.cost_scale, 1),
    )


def _restated(model: Model, trained: Mapping[str, Any], market: Market) -> dict[str, float]:
    """The training's costs in this market's points and currency."""
    points = round(model.card.symbol.point / market.symbol.point, 12)
    money = _rate(trained, market.terms)
    return {
        name: cost * (money if name == "commission" else points)
        for name, cost in stated_costs(trained).items()
    }


def _rate(trained: Mapping[str, Any], terms: Terms) -> float:
    """Roughly, the training's currency in this account's."""
    theirs = trained.get("currency", terms.currency)
    return DOLLARS[theirs] / DOLLARS[terms.currency] if {theirs, terms.currency} <= DOLLARS.keys() else 1.0


def _lower(market: Market, costs: Mapping[str, float]) -> list[str]:
    return lowered_costs(market, replace(market, terms=market.terms.model_copy(update=costs)))


def _charges(market: Market) -> dict[str, Any]:
    bars, costs, rows = market.bars, market.costs, slice(market.first, None)
    charges: dict[str, Any] = {
        "spread": np.array(costs.spreads(bars.spread[rows], bars.times[rows], bars.clock, bars.timeframe)),
        "commission": costs.commission,
        "swap": -costs.nightly_swap(bars.values[-1:, CLOSE]),
        "slippage": market.terms.slippage,
    }
    return {name: charge * market.cost_scale for name, charge in charges.items()}
