"""TD3's actor and twin critics. Other plugins build on them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from barsmith.policy import ACCOUNT_SIZE, ACTION_SIZE, Sizing, TwinMlp, mlp, position_of


class Actor(nn.Module):
    """Given a `sizing`, its layers give a change to what is held, so that no output means no trade."""

    reach: Tensor

    def __init__(
        self, width: int, hidden: Sequence[int], outputs: int = ACTION_SIZE, sizing: Sizing | None = None
    ) -> None:
        super().__init__()
        self.layers = mlp(width + ACCOUNT_SIZE, hidden, outputs)
        self.sizing = Sizing(sizing.config) if sizing else None
        if sizing:  # near stops cost a trade each time, so they start far, where tanh is nearly 1
            self.register_buffer("reach", torch.tensor([1.0, 1.0, 2.0] * 2), persistent=False)

    def forward(self, market: Tensor, account: Tensor) -> Tensor:
        output: Tensor = self.layers(torch.cat([market, account], dim=1))
        return (output + self.reach * self.sizing.holding(account) if self.sizing else output).tanh()


class Critics(nn.Module):
    """Q is a base value, plus a gain per unit of exposure, plus a cost per unit traded.

    Profit is exposure times the market's move. A plain MLP would have to find that product in the noise.
    """

    def __init__(self, width: int, hidden: Sequence[int], sizing: Sizing, parts: int = 1) -> None:
        super().__init__()
        self.sizing = Sizing(sizing.config)  # its own copy moves to the GPU with it
        self.layers = TwinMlp(width + ACCOUNT_SIZE + ACTION_SIZE, hidden, 2 * parts)
        self.cost = nn.Parameter(torch.zeros(2, 1, parts))

    def forward(self, market: Tensor, account: Tensor, action: Tensor) -> Tensor:
        """[2, batch, parts of the reward]"""
        return self._values(market, account, action, first_only=False)[0]

    def first(self, market: Tensor, account: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The first critic's value, which the actor maximises, and the action's exposure."""
        return self._values(market, account, action, first_only=True)

    def _values(
        self, market: Tensor, account: Tensor, action: Tensor, first_only: bool
    ) -> tuple[Tensor, Tensor]:
        base, gain = self.layers(torch.cat([market, account, action], dim=1), first_only).chunk(2, dim=2)
        exposure = self.sizing.exposure(action)
        traded = (exposure - position_of(account)).abs()
        return base.addcmul(gain, exposure).addcmul(self.cost[: len(base)], traded), exposure
