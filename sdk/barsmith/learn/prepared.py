"""A market made ready for learning: its features, scales and simulator."""

from collections.abc import Callable, Mapping
from functools import cached_property

import torch
from torch import Tensor

from barsmith.core.errors import InputError
from barsmith.learn import tables
from barsmith.learn.old_calendar import lacks_calendar, with_old_calendar
from barsmith.learn.recipe import Recipe
from barsmith.learn.run import Run
from barsmith.learn.seeds import seeded
from barsmith.market.market import Market
from barsmith.policy.observer import Observer
from barsmith.policy.sizing import Sizing
from barsmith.policy.window import Window
from barsmith.sim.arena import Arena, full_position, with_ample_deposit

FEWEST_BARS = 200


class Prepared:
    """Tables have one row per bar of the range: row 0 is what is known as the range's first bar opens.

    The first `training_rows` rows are for training, and the rest for validation.
    """

    def __init__(self, recipe: Recipe, market: Market, device: torch.device, run: Run | None = None) -> None:
        self.run = run or Run()
        self.recipe, self.config, self.device = recipe, recipe.trainer.config, device
        self.window, self.sizing = self.config.bars_needed, Sizing(self.config.sizing)
        self.market = market.warmed_up(self.window, FEWEST_BARS)
        if self.config.sizing.both_sides and market.terms.account == "netting":
            raise InputError("The setting 'sizing.both_sides' needs a hedging account.")
        self.training_rows = len(self.market) - round(len(self.market) * self.config.validation)
        self.weights: dict[str, Mapping[str, Tensor]] = {}
        """Stored with the version, for `--init`."""
        self._adopted: tuple[Mapping[str, Tensor], str] = {}, ""

    def adopt_scale(self, observer: Mapping[str, Tensor], source: str) -> None:
        """Compute and standardise features as another model did, so that its weights keep their meaning."""
        self._adopted = observer, source
        vars(self).pop("_observed", None)

    @property
    def observer(self) -> Observer:
        """The module that makes an observation from a window, for use in a policy."""
        return self._observed[0]

    @property
    def observations(self) -> Tensor:
        """[rows, layout.width], on the device, standardised by the training rows alone."""
        return self._observed[1]

    @cached_property
    def _observed(self) -> tuple[Observer, Tensor]:
        features, period = self.recipe.features, self.config.sizing.atr_period
        if lacks_calendar(self._adopted[0]) if self._adopted[0] else self.run.old_calendar:
            features = with_old_calendar(features)
        with seeded(self.recipe.seed, "features"):
            observer, raw = tables.observe(features, self.market, self.window, self.config.history, period)
        observer.fit(raw[: self.training_rows])
        if self._adopted[0]:
            observer.adopt(*self._adopted)
        self.weights["observer"] = observer.state_dict()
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
        moves = (bars[:, 3] - bars[:, 0]) / self.scales[:, 1].clamp(min=self.market.symbol.point)
        return moves.float().to(self.device)

    @cached_property
    def reward_unit(self) -> float:
        """The deviation of one bar's reward at full exposure. Dividing by it makes every market alike."""
        rows = slice(self.training_rows)
        point, tick_value, *_ = self.market.limits()
        lots, at_risk = full_position(self.market, self.sizing, self.scales[rows])
        points = self.returns()[rows, None].cpu() * self.scales[rows, 1:] / point
        return max(float((points * tick_value * lots / at_risk).std()), 1e-6)

    def arena(self, validation: bool = False) -> Arena:
        """The simulator over the training rows, or over the validation rows."""
        market = with_ample_deposit(
            self.market, self.sizing, self.scales[: self.training_rows], near_own=validation
        )
        split = market.first + self.training_rows
        part = market.between(split, len(market.bars)) if validation else market.between(market.first, split)
        return Arena(part, self.sizing, self.scales, market.first)
