"""Converts between a policy's fractions and a broker's lots and prices.

An action is (size, take-profit, stop-loss) for the buy side, then for the sell side, each from -1 to 1.
*Exposure* is a position as a share of the largest one: full size at the nearest stop.
"""

import torch
from torch import Tensor, nn

from barsmith.account.settings import SizingConfig
from barsmith.policy import columns
from barsmith.policy.columns import ATR, BUY, BY_SIDE, LEVELS, SELL, SIZES, STOP_LEVEL, STOPS, only
from barsmith.signature import EQUITY, HELD_LOTS, POINT, POSITION_COLUMNS, POSITIONS, SIDES, TICK_VALUE


def action_for(position: Tensor, take_profit: float = 1.0, stop_loss: float = 0.0) -> Tensor:
    """The action for positions from -1 (fully short) to 1 (fully long).

    The distances run from -1 (nearest) to 1 (farthest).
    """
    position = position.reshape(-1, 1).float().clamp(-1, 1)
    slopes = position.new_tensor([1, 0, 0, -1, 0, 0])
    return position * slopes + position.new_tensor([0, take_profit, stop_loss] * 2)


def position_of(account: Tensor) -> Tensor:
    """The signed exposure that an account holds: [..., 1]."""
    return account[..., only(columns.BUY_EXPOSURE)] - account[..., only(columns.SELL_EXPOSURE)]


class Sizing(nn.Module):
    """`scale` is [accounts, 2]: the last close and the ATR. Money and prices stay in float64."""

    nearest: Tensor
    span: Tensor
    is_level: Tensor

    def __init__(self, config: SizingConfig) -> None:
        super().__init__()
        self.config, self.by_risk = config, config.mode == "risk"
        nearest = [config.min_take, config.min_stop] if self.by_risk else [0.0, 0.0]
        farthest = [config.max_take, config.max_stop] if self.by_risk else [config.max_points] * 2
        self.farthest = farthest
        self.register_buffer("nearest", torch.tensor(nearest), persistent=False)
        self.register_buffer("span", torch.tensor(farthest) - self.nearest, persistent=False)
        self.register_buffer("is_level", torch.tensor([0, 0, 0, 1, 1]).double(), persistent=False)

    def exposures(self, action: Tensor) -> Tensor:
        """[..., 2]: of the buy side and of the sell side."""
        size = action[..., SIZES]
        size = size + 1 if self.config.both_sides else (size - size.flip(-1)).relu()
        return size / self._halved_leverage(action[..., STOPS])

    def exposure(self, action: Tensor) -> Tensor:
        """[..., 1]: signed."""
        if self.config.both_sides:
            buy, sell = self.exposures(action).split(1, dim=-1)
            return buy - sell
        buy, _, buy_stop, sell, _, sell_stop = action.split(1, dim=-1)  # fewer kernels in every update
        net = buy - sell
        return net / self._halved_leverage(torch.where(net > 0, buy_stop, sell_stop))

    def exposure_after(self, action: Tensor, account: Tensor) -> Tensor:
        """[..., 1]: the signed exposure once the action is traded. A change within the band is not traded."""
        wanted, held = self.exposures(action), account[..., columns.EXPOSURES]
        kept = ((wanted - held).abs() < self.config.band) & (held > 0) & (wanted > 0)
        buy, sell = held.where(kept, wanted).split(1, dim=-1)
        return buy - sell

    def holding(self, account: Tensor) -> Tensor:
        """[accounts, 6]: the action that keeps what is held, with the farthest levels."""
        sizes = account[:, columns.EXPOSURES] * self._halved_leverage(1.0)
        buy, sell = (sizes - 1 if self.config.both_sides else (sizes - sizes.flip(1)) / 2).split(1, dim=1)
        far = buy * 0 + 1  # no shape is computed, so a CUDA graph can capture it
        return torch.cat([buy, far, far, sell, far, far], dim=1)

    def _halved_leverage(self, stop: Tensor | float) -> Tensor | float:
        """Twice the ratio of a stop's distance to the nearest one: a wider stop allows fewer lots."""
        if not self.by_risk:
            return 2.0
        stretch = self.config.max_stop / self.config.min_stop
        return stop * (stretch - 1) + (stretch + 1)

    def combine(self, actions: Tensor) -> Tensor:
        """One action from [members, accounts, 6]: the mean exposure, with levels weighted by exposure."""
        each = self.exposures(actions)
        mean = each.mean(0)
        if not self.config.both_sides:
            mean = (mean - mean.flip(-1)).relu()
        weights = (each + 1e-6)[..., None]
        levels = (actions.reshape(actions.shape[0], *BY_SIDE)[..., LEVELS] * weights).sum(0) / weights.sum(0)
        size = (mean * self._halved_leverage(levels[..., STOP_LEVEL]) - 1).clamp(-1, 1)
        return torch.cat([size[..., None], levels], dim=2).flatten(1)

    def units(self, scale: Tensor, accounts: Tensor, limits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[accounts, 1] each: the lots of full exposure, the money at risk, and the unit of distances."""
        point, tick_value, atr = limits[:, only(POINT)], limits[:, only(TICK_VALUE)], scale[:, only(ATR)]
        at_risk = accounts[:, only(EQUITY)].clamp(min=1e-9) * _double(self.config.risk)
        if not self.by_risk:
            return at_risk * 0 + _double(self.config.max_lots), at_risk, point
        unit = torch.maximum(atr, point)
        return at_risk * point / (unit * tick_value * _double(self.config.min_stop)), at_risk, unit

    def account(self, scale: Tensor, accounts: Tensor, limits: Tensor) -> Tensor:
        """[accounts, ACCOUNT_FEATURES]. They have no unit, so they suit any deposit and symbol."""
        full, at_risk, unit = self.units(scale, accounts, limits)
        sides = accounts[:, POSITIONS].reshape(-1, len(SIDES), len(POSITION_COLUMNS))
        origin = (scale[:, only(columns.LAST_CLOSE)] * self.is_level)[:, None]
        divisor = torch.cat([full, at_risk, at_risk, *(unit * most for most in self.farthest)], dim=1)
        relative = ((sides - origin) / divisor[:, None]).float()
        return (relative * sides.float().sign().abs()).clamp(-3, 3).flatten(1)

    def forward(
        self, action: Tensor, scale: Tensor, accounts: Tensor, limits: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Orders, and the signed lots that were wanted before rounding."""
        full, _, unit = self.units(scale, accounts, limits)
        point, _, min_lot, max_lot, lot_step, stops_level = limits.split(1, dim=1)
        action = action.clamp(-1, 1)
        levels = (action.reshape(BY_SIDE)[..., LEVELS] + 1) * (self.span / 2) + self.nearest
        asked = levels.double() * unit[:, :, None]
        distances = torch.maximum(asked, ((stops_level + 1) * point)[:, :, None])

        wanted = self.exposures(action).double() * full
        most = full
        if self.by_risk:  # if the broker requires a wider stop, fewer lots are allowed
            wanted = wanted * asked[..., STOP_LEVEL] / distances[..., STOP_LEVEL]
            most = full * unit * _double(self.config.min_stop) / distances[..., STOP_LEVEL]
        held = accounts[:, HELD_LOTS]
        near_enough = ((wanted - held).abs() < full * self.config.band) & (held <= most) & (held > 0)
        lots = torch.where(near_enough & (wanted > 0), held, wanted)
        lots = (torch.minimum(lots, max_lot) / lot_step + 1e-6).long().double() * lot_step
        trading = (lots + lot_step * 1e-6 >= min_lot) & (scale[:, only(ATR)] > 0)
        orders = torch.cat([lots[..., None], distances], dim=2) * trading.double()[..., None]
        return orders.flatten(1), wanted[:, only(BUY)] - wanted[:, only(SELL)]


def _double(value: float) -> Tensor:
    """Exporters round a bare Python number to float32."""
    return torch.tensor(value, dtype=torch.float64)
