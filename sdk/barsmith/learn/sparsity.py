"""The penalty that keeps a member from memorising noise."""

from typing import Any

import torch
from torch import Tensor, nn

from barsmith.policy.encoders import penalty_of

UNIT = 0.025
"""Sparsity 1, for a squared error in units of `TrainingData.reward_unit`."""


class Sparsity(nn.Module):
    """One member's strength of regularisation. No strength is best on every market, so validation chooses."""

    strength: Tensor

    def __init__(self, session: Any, index: int, members: int | None = None) -> None:
        """`members` counts those of one fold, if it is not the setting of that name."""
        super().__init__()
        config = session.config
        index %= members or config.members
        # The error in an input's estimated effect falls with the square root of the number of bars.
        self.full = UNIT * config.sparsity[index % len(config.sparsity)] / session.training_rows**0.5
        self.ramp, self.decay, self.used = config.sparsity_ramp, config.sparsity_decay, any(config.sparsity)
        self.register_buffer("strength", torch.tensor(0.0))

    def begin_round(self, step: int) -> None:
        """The strength grows slowly, since inputs that matter only together take longer to learn."""
        self.strength.fill_(self.full * min(1, 0.1 + step / self.ramp))

    def forward(self, loss: Tensor, encoder: nn.Module, head: nn.Module | None) -> Tensor:
        """The loss with its penalty. The head pays too, or it would grow as the encoder shrinks."""
        if not self.used:
            return loss
        return loss + self.strength * (penalty_of(encoder) + (self.decay * penalty_of(head) if head else 0))
