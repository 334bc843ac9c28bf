"""Walk-forward: train on the past, trade what follows, move on, and judge the joined result."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from barsmith.core.errors import InputError
from barsmith.core.storage import sha256
from barsmith.evaluation.backtest import Backtest, WalkForward, assess
from barsmith.evaluation.trading import Array, Decide, Record, decisions_of, trade
from barsmith.learn.recipe import RecipeOptions, upgraded
from barsmith.market.clocks import iso
from barsmith.market.market import Market
from barsmith.readers.markets import open_market
from barsmith.readers.options import ReadOptions
from barsmith.registry.deflated_sharpe import sharpe
from barsmith.registry.evaluations import WALKFORWARD_KEY, walkforward_of
from barsmith.registry.model import Model, load
from barsmith.registry.versions import Registry
from barsmith.signature import ORDER_COLUMNS, Outputs
from barsmith.workflows.folds import Fold, FoldPlan
from barsmith.workflows.jobs import Job, PortableRecipe, Trained, job_runner
from barsmith.workflows.train import paths_of
from barsmith.workflows.walkforward_record import WalkForwardFacts, WalkForwardRecord
from barsmith.workflows.workers import Workers

Files = Iterable[str | PathLike[str]]
DECISION_COLUMNS = [*ORDER_COLUMNS, "support", "wanted_lots"]


def walkforward(algorithm: str, bars: Any, *, name: str, **options: Any) -> Backtest:
    """Test a recipe fold by fold, and register a final model that carries the verdict.

    `options` are the fields of `FoldPlan`, `Workers`, `RecipeOptions`, `Terms` and `ReadOptions`. After an
    interruption, it trains only the folds that are missing.
    """
    Registry().check_name(name)
    plan, where = FoldPlan.take(options), Workers.take(options)
    method = PortableRecipe.of(algorithm, RecipeOptions.take(options))
    market = open_market(bars, **options).warmed_up(method.resolve().trainer.config.bars_needed)
    plan = plan.sized_for(market)
    cut = plan.cut(market)
    with job_runner(where) as runner:
        work = [runner.job(method, market, fold) for fold in [*cut, plan.final(market)]]
        runner.progress.say(
            f"Training {algorithm} for {len(cut)} folds and the final model, on {runner.device}."
        )
        *tested, final = runner.train(work)
        facts = WalkForwardFacts(
            strategy=strategy_of(method, market, cut),
            recipe=method.recipe,
            plugins=method.plugin_hashes,
            plan=plan,
            folds=tuple(cut),
            **_sources(bars, options),
        )
        identity = sha256(f"{facts.strategy} {market.symbol.name} {market.fingerprint}".encode())
        walk = WalkForward(identity, facts.strategy, lambda costlier: joined(costlier, cut, tested))
        return _register_and_judge(name, walk, facts, market, joined(market, cut, tested), work[-1], final)


def retrain(
    name: str,
    bars: Any = None,
    *,
    end: Any = None,
    conversion_bars: Any = None,
    device: str = "auto",
    plugins: Files = (),
    progress: bool = True,
    **reading: Any,
) -> Backtest:
    """Add new bars to a walk-forward's record, and register a model that has learned from them.

    The version that `name` means trades the new bars before anything is trained on them, so the longer
    record is still out of sample, and still one trial. `bars` defaults to the files that were last used.
    """
    version, history = WalkForwardRecord.named(name)
    facts, model, terms = history.facts, load(version), history.market.terms.model_dump()
    given = {key: value for key, value in reading.items() if value is not None}
    if unknown := given.keys() - ReadOptions.model_fields.keys():
        raise InputError(
            f"A walk-forward keeps the terms that it began with, so '{min(unknown)}' cannot be set."
        )
    method = _same_method(facts, list(plugins))
    if bars is None or (isinstance(bars, list | tuple) and not bars):
        if not facts.files:
            raise InputError(f"The walk-forward of '{version.name}' knows no bar file here: pass --bars.")
        bars = facts.files
    same_files = tuple(paths_of(bars)) == facts.files  # others may have another clock or layout
    given = {key: value for key, value in facts.reading.items() if same_files or key == "timeframe"} | given
    terms |= {"symbol": None, "start": None, "end": end}  # the model knows its symbol
    terms["conversion_bars"] = conversion_bars or terms["conversion_bars"]
    market = history.followed_by(model.open_market(bars, **terms | given))
    fold = facts.plan.fold(market, len(history.market.bars), len(market.bars))
    first = facts.folds[0].test_first
    deciders = [_as_recorded(history.decisions, first), _decisions_in(model, market, fold)]
    record = _trade_in_turn(market, [first, fold.test_first], deciders)
    walk = WalkForward(
        str(walkforward_of(version)),
        facts.strategy,
        lambda costlier: _trade_in_turn(costlier, [fold.test_first], [_decisions_in(model, costlier, fold)]),
    )
    here = {"plugins": method.plugin_hashes, "unpacked": False, **_sources(bars, given)}
    facts = facts.model_copy(update={"folds": (*facts.folds, fold), **here})
    with job_runner(Workers(device=device, jobs=1, progress=progress)) as runner:
        runner.progress.say(
            f"{version} has traded {fold.test_stop - fold.test_first:,} new bars; training the next."
        )
        job = runner.job(method, market, facts.plan.final(market))
        return _register_and_judge(version.name, walk, facts, market, record, job, runner.train([job])[0])


def joined(market: Market, folds: Sequence[Fold], trained: Sequence[Trained]) -> Record:
    """One account through every test. Each model starts with the position of the one before."""
    deciders = [
        _decisions_in(Model(each.content), market, fold) for fold, each in zip(folds, trained, strict=True)
    ]
    return _trade_in_turn(market, [fold.test_first for fold in folds], deciders)


def strategy_of(method: PortableRecipe, market: Market, folds: Sequence[Fold]) -> str:
    """The same recipe on the same folds and terms is the same trial."""
    edges = [market.bars.utc[[bar - 1 for bar in fold]].tolist() for fold in folds]
    return method.digest(edges, market.terms.model_dump(exclude={"symbol", "start", "end"}))


def fold_table(record: Record, folds: Sequence[Fold]) -> pd.DataFrame:
    market, times = record.market, record.market.bars.times
    exits = record.bars.index.searchsorted(record.deals["time"][record.deals["direction"] == "out"])
    rows = []
    for number, fold in enumerate(folds, 1):
        first, stop = fold.test_first - market.first, fold.test_stop - market.first
        rows.append(
            {
                "fold": number,
                "trained_from": iso(times[fold.train_first]),
                "tested_from": iso(times[fold.test_first]),
                "tested_to": iso(times[fold.test_stop - 1]),
                "trades": int(np.sum((first <= exits) & (exits < stop))),
                "net_profit": round(float(record.equity[stop] - record.equity[first]), 2),
                "sharpe": float(sharpe(record.returns[first:stop]) * np.sqrt(market.bars_a_year)),
            }
        )
    return pd.DataFrame(rows)


def _register_and_judge(
    name: str,
    walk: WalkForward,
    facts: WalkForwardFacts,
    market: Market,
    record: Record,
    job: Job,
    final: Trained,
) -> Backtest:
    model = job.publish(final, name, **{WALKFORWARD_KEY: walk.name})
    assert model.version is not None
    WalkForwardRecord(facts, market, record.bars[DECISION_COLUMNS].to_numpy()).save(model.version)
    remarks = (
        f"These are the joined tests of {len(facts.folds)} earlier models. {model.version} follows the same "
        "recipe on the latest bars, and carries their verdict.",
        *(f"{model.version}: {note}" for note in final.origin.notes),
    )
    tables = {"folds": fold_table(record, facts.folds)}
    return assess(model, record, "walkforward", walk, tables=tables, remarks=remarks)


def _decisions_in(model: Model, market: Market, fold: Fold) -> Decide:
    return decisions_of(model, market.between(fold.test_first, fold.test_stop))


def _as_recorded(decisions: Array, first: int) -> Decide:
    def decide(bar: int, accounts: Array, limits: Array) -> Outputs:
        rows = decisions[bar - first :][: len(accounts)]
        return Outputs(rows[:, :-2], rows[:, -2], rows[:, -1:])

    return decide


def _trade_in_turn(market: Market, firsts: list[int], deciders: Sequence[Decide]) -> Record:
    def decide(bar: int, accounts: Array, limits: Array) -> Outputs:
        return deciders[bisect_right(firsts, bar) - 1](bar, accounts, limits)

    return trade(market.between(firsts[0], len(market.bars)), decide)


def _same_method(facts: WalkForwardFacts, moved: list[str | PathLike[str]]) -> PortableRecipe:
    """A record is evidence only for the code that made it, so its plugins must be unchanged."""
    files = [Path(file) for file in (moved if moved or facts.unpacked else facts.plugins)]
    found = {sha256(file.read_bytes()) for file in files if file.is_file()}
    for path, digest in facts.plugins.items():
        if digest not in found:
            raise InputError(
                f"The plugin {path} has moved or changed since the walk-forward: pass the same file "
                "with --plugin, or test the new code with `barsmith walkforward`."
            )
    return PortableRecipe.of(options=RecipeOptions(plugins=tuple(files)), **upgraded(facts.recipe))


def _sources(bars: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    reading = {key: options[key] for key in ReadOptions.model_fields if options.get(key)}
    return {"files": tuple(paths_of(bars)), "reading": reading}
