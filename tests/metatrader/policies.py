import torch

from barsmith.policy import Policy, action_for


class Clockwork(Policy):
    """Long for two hours and short for the next two, so any error in its clock changes its trades."""

    def encode(self, bars):
        return (bars.times[:, -1:] // 7200 % 2).float() - 0.5 + 0 * bars.close[:, -1:]


class Steady(Policy):
    """Always long, with far stops and a support score of a half."""

    def encode(self, bars):
        return bars.close[:, -1:] * 0 + 1

    def act(self, market, account):
        return action_for(market, take_profit=1.0, stop_loss=1.0)

    def support(self, market, account, action):
        return torch.full_like(action[:, 0], 0.5)
