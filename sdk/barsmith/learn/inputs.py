"""What members see: the observation, through a frozen encoder and with a forecast if the run has them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from barsmith.core.errors import PluginError
from barsmith.learn.forecast import Forecasts, fit_forecasts
from barsmith.learn.pretrained import ForecastFirst, Pretrained
from barsmith.learn.states import States, table_of
from barsmith.learn.torch_setup import seeded
from barsmith.policy.encoders import MlpEncoder
from barsmith.policy.observer import Layout
from barsmith.policy.settings import MlpConfig

STATE_WIDTH = 16  # of a member's encoder, with a forecast


class Inputs:
    """Each part is fitted on first use, in a stage of the session."""

    def __init__(self, session: Any, restoring: bool) -> None:
        self.session, self.restoring, self.choice = session, restoring, session.recipe.parts.get("encoder")

    @cached_property
    def forecasts(self) -> Forecasts | None:
        if not getattr(self.session.config, "forecast", False):
            return None
        self.session.targets  # noqa: B018 (it checks the settings and a dataset, before anything is fitted)
        return fit_forecasts(
            self.session, self._encoded, self._layout.ages, self.chosen_encoder, self.restoring
        )

    @cached_property
    def pretrained(self) -> list[Pretrained]:
        if not (found := self.forecasts):
            return [Pretrained(encoder, None) for encoder in self._frozen]
        pairs = zip(self._frozen or [None] * len(found.modules), found.modules, strict=True)
        return [Pretrained(encoder, forecast, found.usual) for encoder, forecast in pairs]

    @cached_property
    def states(self) -> States:
        if not (found := self.forecasts):
            return States(self._encoded)
        return States(self._encoded, (found.table / found.usual).to(self.session.device)[..., None])

    def encoder_of_state(self) -> tuple[nn.Module, int]:
        """With a forecast, the chosen encoder is part of that, and a member has a small one of its own."""
        if not self.forecasts:
            return self.chosen_encoder()
        layout = replace(self._layout, per_window=(*self._layout.per_window, "forecast"))
        return ForecastFirst(MlpEncoder(MlpConfig(hidden=(STATE_WIDTH - 1,)), layout)), STATE_WIDTH

    def chosen_encoder(self) -> tuple[nn.Module, int]:
        """After a frozen encoder, it is the default one."""
        encoder = MlpEncoder(MlpConfig(), self._layout) if self._frozen else self.choice.build(self._layout)
        with torch.no_grad():
            encoded = encoder.eval()(self._encoded[0, :2].cpu())
        if not isinstance(encoded, Tensor) or encoded.dim() != 2:
            name = self.choice.part.name
            raise PluginError(f"The encoder '{name}' must return one tensor of shape [batch, width].")
        return encoder.train(), encoded.shape[1]

    @cached_property
    def _frozen(self) -> list[Any]:
        """For each fold: the chosen encoder, fitted, if it has a method `pretrain(session)`."""
        session, kind = self.session, self.choice.part.load() if self.choice else None
        if not hasattr(kind, "pretrain"):
            return []
        with seeded(session.recipe.seed, "pretrained"):
            fitted = self.choice.build(session.observer.layout).pretrain(session.reusing())
        each = fitted if getattr(kind, "per_fold", False) else [fitted]
        return [encoder.to(session.device).eval().requires_grad_(False) for encoder in each]

    @cached_property
    def _encoded(self) -> Tensor:
        observations: Tensor = self.session.observations[None]
        return table_of(self._frozen, observations) if self._frozen else observations

    @property
    def _layout(self) -> Layout:
        if not self._frozen:
            return self.session.observer.layout
        return getattr(self._frozen[0], "layout", Layout(0, (), ("state",) * self._encoded.shape[2]))
