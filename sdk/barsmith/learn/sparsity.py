"""The penalty that keeps a member from memorising noise."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from barsmith.policy.encoders import penalty_of

if TYPE_CHECKING:
    from barsmith.learn.session import Session

UNIT = 0.025
"""Sparsity 1, for a squared error in units of `Session.reward_unit`."""


class Sparsity(nn.Module):
    """One member's strength of regularisation. No one strength wins everywhere, so validation chooses."""

    strength: Tensor

    def __init__(self, session: "Session", index: int) -> None:
        super().__init__()
        config = session.config
        # The noise in an input's apparent worth falls with the root of the number of bars.
        self.full = UNIT * config.sparsity[index % len(config.sparsity)] / session.training_rows**0.5
        self.ramp, self.decay, self.used = config.sparsity_ramp, config.sparsity_decay, any(config.sparsity)
        self.register_buffer("strength", torch.tensor(0.0))

    def begin_round(self, step: int) -> None:
        """Grows slowly: inputs that matter only together need time to show it."""
        self.strength.fill_(self.full * min(1, 0.1 + step / self.ramp))

    def forward(self, loss: Tensor, encoder: nn.Module, head: nn.Module) -> Tensor:
        """The loss with its penalty. Without the head's, it could grow to make up for a shrinking encoder."""
        return (
            loss + self.strength * (penalty_of(encoder) + self.decay * penalty_of(head))
            if self.used
            else loss
        )
