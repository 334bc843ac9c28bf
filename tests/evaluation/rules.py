"""Rules with no model behind them, traded by the real simulator."""

import numpy as np

from barsmith.evaluation.baselines import Baselines
from barsmith.evaluation.trading import trade
from barsmith.signature import Outputs


def follow(market, lots, support=1.0):
    """Hold `lots[bar]`, signed, through each bar of the range."""
    orders, support = np.zeros((len(market), 6)), np.broadcast_to(support, len(market)).astype(float)
    orders[:, 0], orders[:, 3] = np.maximum(lots, 0), np.maximum(-lots, 0)

    def decide(bar, accounts, limits):
        row = slice(bar - market.first, bar - market.first + len(accounts))
        return Outputs(orders[row], support[row], lots[row, None])

    return Baselines(trade(market, decide))


def coin_flips(count, seed, spell=5, long=0.5):
    return np.where(np.random.default_rng(seed).random(count // spell + 1) < long, 1.0, -1.0).repeat(spell)[
        :count
    ]
