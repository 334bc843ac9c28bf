"""Each fold's forecast of the next move: a lasso, and a network for what a line cannot express.

A reward is a little skill and much luck. Agents learn from the profit that the forecast expects, so the luck
is averaged out once, here, and they only have to learn what to hold at the market's costs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn

from barsmith.learn.forecast_network import NewEncoder, Prediction, network_stage
from barsmith.learn.lasso import LinearForecast, fit_linear, load_linear
from barsmith.learn.states import table_of
from barsmith.learn.training_data import TrainingData
from barsmith.learn.validation import select_members
from barsmith.runtime.card import Period

STAGE, CHOICE = "forecast", "forecast-choice"
NETWORK_EVIDENCE = 4.0  # what a network must add on held-out rows, as a t-statistic; noise reaches 3.5
USUAL_REWARD = 0.15  # of a usual forecast at full exposure, in units of `reward_unit`


class Forecast(nn.Module):
    """From a state to [batch, 1]: the expected move of the next bar, in ATRs."""

    def __init__(self, linear: LinearForecast, networks: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.linear, self.networks = linear, nn.ModuleList(networks)

    def forward(self, state: Tensor) -> Tensor:
        forecast: Tensor = self.linear(state)
        for network in self.networks:
            forecast = forecast + network(state) / len(self.networks)
        return forecast


@dataclass(frozen=True)
class Forecasts:
    modules: Sequence[nn.Module]
    table: Tensor
    """[folds, rows], on the CPU."""
    data: TrainingData

    @cached_property
    def usual(self) -> float:
        """The size of a usual forecast, or of the cost if that is more: a smaller forecast is not traded."""
        rows = self.data.folds.training[-1]
        size, cost = self.table[:, rows].square().mean().sqrt(), self.data.holds.cost[rows].median() / 2
        return max(float(size), float(cost), 1e-6)

    @property
    def reward_unit(self) -> float:
        per_atr = self.data.reward_per_atr[: self.data.training_rows].median()
        return max(self.usual * float(per_atr) / USUAL_REWARD, 1e-9)

    @property
    def luck(self) -> Tensor:
        """[folds, rows, 1]: what full exposure gained, beyond the forecast, until the next decision."""
        holds = self.data.holds
        return ((holds.move - self.table) * holds.bars * self.data.reward_per_atr)[..., None]


def fit_lasso(session: Any, states: Tensor, ages: Tensor, restoring: bool = False) -> list[LinearForecast]:
    """Each fold's lasso, which the version stores. It starts from that of `--init`, where that is allowed."""
    fits = []
    if restoring or _may_inherit(session):
        stored, source = session.parent.weights(STAGE), str(session.parent.version)
        fits = load_linear(stored, states.shape[2], len(session.folds), source)
    if not restoring:
        fits = fit_linear(states, session.targets, ages, fits)[0]
    stacked = {name: torch.stack([each.state_dict()[name] for each in fits]) for name in ("weight", "bias")}
    session.store(STAGE, stacked)
    return fits


def fit_forecasts(
    session: Any, states: Tensor, ages: Tensor, encoder: NewEncoder, restoring: bool
) -> Forecasts:
    """When `restoring` a version, nothing is fitted or chosen again."""
    linear = fit_lasso(session, states, ages, restoring)
    stage = network_stage(session, states, table_of(linear, states.cpu())[..., 0], encoder)
    fitted = session.fit(replace(stage, inherits=restoring or _may_inherit(session)))
    kept = torch.zeros(stage.members, dtype=torch.bool)
    kept[select_members(fitted.scores, NETWORK_EVIDENCE)] = True
    if restoring:
        kept = session.parent.weights(CHOICE)["kept"]
    session.store(CHOICE, {"kept": kept})
    modules = [
        Forecast(each, [*map(Prediction, compress(fitted.population.members[fold * len(kept) :], kept))])
        for fold, each in enumerate(linear)
    ]
    table = table_of([each.to(states.device).requires_grad_(False) for each in modules], states)[..., 0].cpu()
    session.record(STAGE, evidence=session.targets.evidence_of(table), networks=int(kept.sum()))
    return Forecasts(modules, table, session.data)


def _may_inherit(session: Any) -> bool:
    """Weights that have seen these bars would pass for a skill on the held-out ones."""
    parent, period = session.parent, Period.of(session.data.market.period)
    return bool(parent and parent.weights(STAGE) and not parent.version.manifest.card.has_seen(period))
