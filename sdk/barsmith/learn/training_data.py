"""A market made ready for training: its feature tables, and environments on its two parts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from barsmith.account.records import tape
from barsmith.core.errors import InputError
from barsmith.learn.folds import Folds
from barsmith.learn.recipe import Recipe
from barsmith.learn.run import section
from barsmith.learn.torch_setup import seeded
from barsmith.market.market import Market
from barsmith.market.timeframes import DAY, WEEK
from barsmith.policy.columns import ATR, only
from barsmith.policy.features import Feature
from barsmith.policy.observer import Observer
from barsmith.policy.sizing import Sizing
from barsmith.policy.window import Window
from barsmith.registry.versions import Version
from barsmith.signature import CLOSE, OPEN
from barsmith.sim import tables
from barsmith.sim.environment import VectorEnvironment, full_position, with_ample_deposit

FEWEST_BARS = 200


class Parent(NamedTuple):
    """A registered version that a run builds on, with its stored tensors as `group/name`."""

    version: Version
    tensors: Mapping[str, Tensor]

    def weights(self, group: str) -> dict[str, Tensor]:
        """Those of one stage or part. Empty if the version has none."""
        return section(self.tensors, group)


class Holds(NamedTuple):
    """What follows a decision at each row, until the next one. Each is [rows], on the CPU."""

    decides: Tensor
    """False in the rollover, where a strategy holds what it has."""
    bars: Tensor
    move: Tensor
    """In ATRs a bar."""
    cost: Tensor
    """Half the spread, in ATRs."""


@dataclass(frozen=True)
class TrainingData:
    """Tables have one row per bar of the range: row 0 is what is known as the range's first bar opens.

    Every table is computed on first use, from these fields alone.
    """

    recipe: Recipe
    market: Market
    device: torch.device
    scaled_as: Parent | None = None
    """Features are computed and standardised as in this version, so that its weights keep their meaning."""
    old_calendar: bool = False

    @property
    def config(self) -> Any:
        return self.recipe.trainer.config

    @property
    def window(self) -> int:
        return int(self.config.bars_needed)

    @cached_property
    def sizing(self) -> Sizing:
        return Sizing(self.config.sizing)

    @property
    def training_rows(self) -> int:
        """How many rows come before the validation rows."""
        return len(self.market) - round(len(self.market) * float(self.config.validation))

    @cached_property
    def folds(self) -> Folds:
        """An encoder that is fitted once has seen all blocks but the last, so it leaves one fold."""
        choice = self.recipe.parts.get("encoder")
        encoder = choice.part.load() if choice else None
        fitted_once = hasattr(encoder, "pretrain") and not getattr(encoder, "per_fold", False)
        count = 1 if fitted_once or not self.config.validation else self.config.validation_folds
        return Folds.of(len(self.market), self.training_rows, count, self.window)

    @property
    def held_out_period(self) -> tuple[int, int]:
        first = self.market.first + min(self.folds.blocks[0].start, len(self.market) - 1)
        return self.market.between(first, len(self.market.bars)).period

    def part(self, validation: bool = False) -> Market:
        """The market of the training rows, or of the validation rows."""
        market, split = self.market, self.market.first + self.training_rows
        return market.between(split, len(market.bars)) if validation else market.between(market.first, split)

    def environment(self, validation: bool = False, *, folds: Folds | None = None) -> VectorEnvironment:
        """A new environment on the training rows, or on the validation rows: those of any of `folds`."""
        scales, market = self.scales[: self.training_rows], self.part(validation)
        terms = with_ample_deposit(self.market, self.sizing, scales, near_own=validation).terms
        market = replace(self.market if folds and len(folds) > 1 else market, terms=terms)
        return VectorEnvironment(market, self.sizing, self.scales, self.market.first)

    @property
    def observer(self) -> Observer:
        """The module that makes an observation from a window, for use in a policy."""
        return self._observed[0]

    @property
    def observations(self) -> Tensor:
        """[rows, layout.width], on the device, standardised by the training rows alone."""
        return self._observed[1]

    def observer_weights(self) -> dict[str, Mapping[str, Tensor]]:
        """What a version stores of the observer: nothing, if the trainer never used it."""
        return {"observer": self.observer.state_dict()} if "_observed" in vars(self) else {}

    @cached_property
    def _observed(self) -> tuple[Observer, Tensor]:
        recipe, stored = self.recipe, self.scaled_as.weights("observer") if self.scaled_as else {}
        has_months = any(name.endswith(".month_starts") for name in stored)
        if (not has_months if stored else self.old_calendar) and (time := recipe.features.get("time")):
            time = replace(time, part=replace(time.part, target=OldTime))
            recipe = replace(recipe, features=recipe.features | {"time": time})
        with seeded(recipe.seed, "features"):
            observer, raw = raw_features(recipe, self.market)
        observer.fit(raw[: self.training_rows])
        if self.scaled_as and stored:
            observer.load_scale(stored, str(self.scaled_as.version))
        return observer, observer.scale(raw).to(self.device)

    @cached_property
    def scales(self) -> Tensor:
        """[rows, 2], on the CPU: the last close and the ATR."""
        return tables.scales_of(self.market, self.config.sizing.atr_period)

    def table(self, function: Callable[[Window], Tensor]) -> Tensor:
        """[rows, ...], on the CPU: a function of each row's window."""
        return tables.table(function, self.market, self.window, self.config.sizing.atr_period)

    def returns(self) -> Tensor:
        """[rows], on the device: the move, in ATRs, of the bar that opens at each row. Never an input."""
        bars = torch.from_numpy(self.market.bars.values[self.market.first :].copy())
        moves = (bars[:, CLOSE] - bars[:, OPEN]) / self.scales[:, ATR].clamp(min=self.market.symbol.point)
        return moves.float().to(self.device)

    @cached_property
    def reward_unit(self) -> float:
        """The deviation of one bar's reward at full exposure. Dividing by it makes every market alike."""
        return max(float((self.returns().cpu() * self.reward_per_atr)[: self.training_rows].std()), 1e-6)

    @cached_property
    def reward_per_atr(self) -> Tensor:
        """[rows], on the CPU: what full exposure gains from a move of one ATR."""
        point, tick_value, *_ = self.market.limits()
        lots, at_risk = full_position(self.market, self.sizing, self.scales)
        return (self.scales[:, only(ATR)] / point * tick_value * lots / at_risk).flatten().float()

    @cached_property
    def holds(self) -> Holds:
        bars = tape(self.market)[self.market.first :]
        decisions = np.flatnonzero(bars["hold"] == 0)
        rows = np.arange(len(bars))
        later = np.append(decisions, len(bars))[decisions.searchsorted(rows, side="right")]
        atr = self.scales[:, ATR].clamp(min=self.market.symbol.point).numpy()
        moves = (np.append(bars["open"], bars["close"][-1])[later] - bars["open"]) / atr / (later - rows)
        columns = later - rows, moves, bars["spread"] / 2 / atr
        return Holds(
            torch.from_numpy(bars["hold"] == 0), *(torch.from_numpy(each).float() for each in columns)
        )


def trainable(market: Market, config: Any) -> Market:
    """The part of the range that has a whole window before it, if a trainer with this config can use it."""
    if config.sizing.both_sides and market.terms.account == "netting":
        raise InputError("The setting 'sizing.both_sides' needs a hedging account.")
    return market.warmed_up(config.bars_needed, FEWEST_BARS)


def raw_features(recipe: Recipe, market: Market) -> tuple[Observer, Tensor]:
    """An observer of the recipe's features whose scale is not yet fitted, and its values for each bar."""
    config = recipe.trainer.config
    window, history = config.bars_needed, config.history
    features = {name: choice.build(window, history) for name, choice in recipe.features.items()}
    return tables.observe(features, market, window, history, config.sizing.atr_period)


class OldTime(Feature):
    """The feature `time` of checkpoint format 1: months of 30 days and years of 365, counted from 1970."""

    per_bar = False
    periods: Tensor

    def __init__(self, config: Any, window: int, history: int) -> None:
        super().__init__(config, window, history)
        self.register_buffer("periods", torch.tensor([DAY, WEEK, 30 * DAY, 365 * DAY]), persistent=False)

    def forward(self, bars: Window) -> Tensor:
        phase = (bars.times[:, -1:] % self.periods).float() * (2 * math.pi / self.periods.float())
        return torch.cat([phase.sin(), phase.cos()], dim=1)
