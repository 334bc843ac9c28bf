"""Cheap policies for tests that need a model but not a trained one."""

import torch

from barsmith.policy import Policy, action_for, position_of


class Reversion(Policy):
    """Fades the last `bars` bars. It trades often, and its position and stops depend on its account."""

    def __init__(self, bars=2, gain=0.7):
        super().__init__()
        self.bars, self.gain = bars, gain

    def encode(self, bars):
        return (bars.close[:, -1 - self.bars] - bars.close[:, -1])[:, None]

    def act(self, market, account):
        position = torch.tanh(self.gain * market + 0.3 * position_of(account) + 0.1 * account[:, 2:3])
        return action_for(position, take_profit=-1.0, stop_loss=-0.8)
