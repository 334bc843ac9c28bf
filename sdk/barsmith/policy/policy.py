"""A policy, and the two halves that make it an artifact: raw bars in, orders out."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from barsmith.policy.columns import BUY_SIZE, SCALE_COLUMNS
from barsmith.policy.sizing import Sizing, action_for
from barsmith.policy.window import Window


class Policy(nn.Module):
    """Subclass it and define `encode`. Define `act` too if the position held matters."""

    extras: Sequence[str] = ()
    """Names of the values that `explain` gives."""

    def encode(self, bars: Window) -> Tensor:
        """The market half: [windows, values]. It runs once per window, however many accounts share it."""
        raise NotImplementedError

    def act(self, market: Tensor, account: Tensor) -> Tensor:
        """The account half: [accounts, 6]. By default, `market` is the position, from -1 to 1."""
        return action_for(market[:, 0])

    def support(self, market: Tensor, account: Tensor, action: Tensor) -> Tensor:
        """[accounts], from 0 to 1: how familiar this state and action are."""
        return action[:, BUY_SIZE] * 0 + 1  # no shape is computed, so a CUDA graph can capture it

    def explain(self, market: Tensor, account: Tensor, action: Tensor) -> Tensor:
        """[accounts, extras]. Called only if `extras` names something."""
        raise NotImplementedError


class Observing(Policy):
    """A network that takes the observation and gives a position from -1 to 1."""

    def __init__(self, observer: nn.Module, network: nn.Module) -> None:
        super().__init__()
        self.observer, self.network = observer, network

    def encode(self, bars: Window) -> Tensor:
        return self.network(self.observer(bars))


class MarketHalf(nn.Module):
    def __init__(self, policy: Policy, sizing: Sizing) -> None:
        super().__init__()
        self.policy, self.atr_period = policy, sizing.config.atr_period

    def forward(self, bars: Tensor, times: Tensor) -> Tensor:
        window = Window.of(bars, times, self.atr_period)
        market = self.policy.encode(window)
        market = market[:, None] if market.dim() == 1 else market
        return torch.cat([window.last_close, window.atr, market.double()], dim=1)


class AccountHalf(nn.Module):
    def __init__(self, policy: Policy, sizing: Sizing) -> None:
        super().__init__()
        self.policy, self.sizing = policy, sizing

    def forward(self, state: Tensor, window: Tensor, accounts: Tensor, limits: Tensor) -> tuple[Tensor, ...]:
        state = state[window]
        scale, market = state[:, : len(SCALE_COLUMNS)], state[:, len(SCALE_COLUMNS) :].float()
        account = self.sizing.account(scale, accounts, limits)
        action = self.policy.act(market, account)
        orders, extras = self.sizing(action, scale, accounts, limits)
        if self.policy.extras:
            extras = torch.cat([extras, self.policy.explain(market, account, action).double()], dim=1)
        return orders, self.policy.support(market, account, action).clamp(0, 1).double(), extras
