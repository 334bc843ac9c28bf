"""A search for settings, which says how likely it is to have overfitted and keeps a final period unseen."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from barsmith.core.errors import BarsmithError, InputError, TrainingError
from barsmith.evaluation.backtest import Backtest, assess
from barsmith.evaluation.statistics import overfitting_probability
from barsmith.evaluation.trading import Array, decisions_of, trade
from barsmith.learn.recipe import RecipeOptions, flattened, nested
from barsmith.market.clocks import iso
from barsmith.market.market import Market
from barsmith.readers.markets import open_market
from barsmith.registry.deflated_sharpe import sharpe
from barsmith.registry.trials import Trial
from barsmith.registry.versions import Registry
from barsmith.runtime.card import Period
from barsmith.workflows.folds import FEWEST_TEST_BARS, Fold, FoldPlan
from barsmith.workflows.jobs import JobRunner, PortableRecipe, Trained, job_runner
from barsmith.workflows.search_space import USUAL, Choices, Range, Search, parse_space
from barsmith.workflows.walkforward import joined, strategy_of
from barsmith.workflows.workers import Workers

ROUND = 8
"""Trials that are drawn together. It is fixed, so that the number of workers cannot change a search."""


@dataclass(frozen=True)
class TrialResult:
    values: dict[str, Any]
    method: PortableRecipe | None = None
    returns: Array | None = None
    sharpe: float | None = None
    failure: str | None = None

    @property
    def traded(self) -> bool:
        return self.returns is not None and bool(self.returns.any())


def tune(
    algorithm: str, bars: Any, *, name: str, search: Mapping[str, Any] | None = None, **options: Any
) -> Backtest:
    """Score settings by walk-forward, register the best, and judge it on the final period.

    `search` maps a setting to `"LOW:HIGH"`, `"LOW:HIGH:log"` or a list of choices. `options` are those of
    `walkforward`, and the fields of `Search`. After an interruption, it trains only what is missing.
    """
    Registry().check_name(name)
    budget, plan, where = Search.take(options), FoldPlan.take(options, folds=2), Workers.take(options)
    asked = RecipeOptions.take(options)
    fixed, method_of = asked.settings, partial(PortableRecipe.of, algorithm, asked)
    defaults = dict(flattened(method_of(settings=fixed).recipe["settings"]))
    usual = {key: USUAL[key] for key in USUAL if key in defaults and key not in dict(flattened(fixed))}
    space = parse_space(dict(flattened(search or usual)), defaults)
    if not space:
        raise InputError("There is nothing to search: name a setting with --search KEY=LOW:HIGH.")
    window = max(  # a wrong name or range is refused here, before anything is trained
        method_of(settings=nested(fixed, {key: value})).resolve().trainer.config.bars_needed
        for key, dimension in space.items()
        for value in dimension.extremes
    )
    market = open_market(bars, **options).warmed_up(window)
    split = len(market.bars) - max(round(len(market) * budget.holdout), FEWEST_TEST_BARS)
    searched = market.between(market.first, max(split, market.first)).warmed_up(window)
    plan = plan.sized_for(searched)
    cut = plan.cut(searched)
    optimizer = _optimizer(asked.seed)
    with job_runner(where) as runner:
        attempts: list[TrialResult] = []
        while len(attempts) < budget.trials:
            trials = [optimizer.ask() for _ in range(min(ROUND, budget.trials - len(attempts)))]
            numbers = f"{len(attempts) + 1} to {len(attempts) + len(trials)} of {budget.trials}"
            runner.progress.say(f"Trials {numbers}, on {runner.device}.")
            drawn = [_draw(space, trial) for trial in trials]
            scored = _score(
                runner, searched, cut, drawn, lambda values: method_of(settings=nested(fixed, values))
            )
            for trial, attempt in zip(trials, scored, strict=True):
                _tell(optimizer, trial, attempt.sharpe)
            attempts += scored
        best = max(attempts, key=lambda attempt: -np.inf if attempt.sharpe is None else attempt.sharpe)
        if best.method is None:
            raise TrainingError(f"Every trial failed. The first: {attempts[0].failure}")
        # Staying flat scores 0 whatever the settings are, so it is no reason to choose any.
        method = best.method if best.traded else method_of(settings=fixed)
        # Its settings were chosen on all the searched bars, so it has seen them all.
        job = runner.job(method, searched, plan.final(searched), (Period.of(searched.period),))
        model = job.publish(trained := runner.train([job])[0], name)
        final = market.between(split, len(market.bars))
        details = _search_details(
            attempts, best, final, [f"{model.version}: {note}" for note in trained.origin.notes]
        )
        return assess(model, trade(final, decisions_of(model, final)), "tune", **details)


def _optimizer(seed: int) -> Any:
    try:
        import optuna
    except ImportError:
        raise InputError("`tune` needs Optuna: pip install optuna") from None
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=ROUND)
    return optuna.create_study(direction="maximize", sampler=sampler)


def _draw(space: Mapping[str, Choices | Range], trial: Any) -> dict[str, Any]:
    return {key: dimension.draw(trial, key) for key, dimension in space.items()}


def _tell(optimizer: Any, trial: Any, score: float | None) -> None:
    from optuna.trial import TrialState

    optimizer.tell(trial, score, TrialState.FAIL if score is None else TrialState.COMPLETE)


def _score(
    runner: JobRunner, market: Market, folds: list[Fold], drawn: list[dict[str, Any]], method_of: Any
) -> list[TrialResult]:
    """A walk-forward for each set of values. Each that trades is a trial on the searched bars."""
    attempts, work = {}, {}
    for index, values in enumerate(drawn):
        try:
            method = method_of(values)
            work[index] = [runner.job(method, market, fold) for fold in folds]
        except InputError as error:  # values that are each allowed, but not together
            attempts[index] = TrialResult(values, failure=str(error))
    results = dict(runner.attempt([job for jobs in work.values() for job in jobs]))
    for place, (index, jobs) in enumerate(work.items()):
        mine = [results[place * len(folds) + fold] for fold in range(len(folds))]
        if failures := [str(result) for result in mine if isinstance(result, BarsmithError)]:
            attempts[index] = TrialResult(drawn[index], failure=failures[0])
            continue
        record = joined(market, folds, [result for result in mine if isinstance(result, Trained)])
        if not record.deals.empty:
            Trial.of(strategy_of(jobs[0].method, market, folds), record.market).record()
        score = float(sharpe(record.returns) * np.sqrt(market.bars_a_year))
        attempts[index] = TrialResult(drawn[index], jobs[0].method, record.returns, score)
    return [attempts[index] for index in range(len(drawn))]


def _search_details(
    attempts: list[TrialResult], best: TrialResult, final: Market, notes: list[str]
) -> dict[str, Any]:
    """What the result says of the search behind it."""
    distinct = {each.method.digest(): each.returns for each in attempts if each.method}
    returns = np.array(list(distinct.values()))
    chance = overfitting_probability(returns) if len(returns) > 1 and returns.any() else None
    typed = " ".join(f"--set {key}={_typed(value)}" for key, value in best.values.items())
    flat = sum(each.method is not None and not each.traded for each in attempts)
    outcome = (
        f"The best of {len(attempts)} trials was {typed}, with a Sharpe ratio of {best.sharpe:z.2f}."
        if best.traded
        else f"The search found nothing: {flat} of {len(attempts)} trials stayed flat and none made a "
        "profit, so this version has none of their settings."
    )
    remarks = [
        f"{outcome} The figures here are from {iso(final.bars.times[final.first])} on, "
        "which the search never saw.",
        "The probability of backtest overfitting needs two different trials, and one that trades."
        if chance is None
        else f"The probability of backtest overfitting is {chance:.0%}; choosing at random would give 50%.",
        *(
            f"Trial {number} failed: {each.failure}"
            for number, each in enumerate(attempts, 1)
            if each.failure
        ),
        *notes,
    ]
    rows = [
        {"trial": number, **{key: _typed(value) for key, value in each.values.items()}, "sharpe": each.sharpe}
        for number, each in enumerate(attempts, 1)
    ]
    winner = best if best.traded else TrialResult({})
    extras = {
        "best_settings": winner.values,
        "search_sharpe": winner.sharpe,
        "overfitting_probability": chance,
    }
    return {"tables": {"search": pd.DataFrame(rows)}, "extras": extras, "remarks": tuple(remarks)}


def _typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
