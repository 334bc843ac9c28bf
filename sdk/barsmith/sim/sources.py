"""The sources of actions for `collect`: random policies, or a model with noise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from barsmith.account.settings import SizingConfig
from barsmith.core.arrays import Array
from barsmith.core.errors import InputError
from barsmith.market.market import Market
from barsmith.policy.columns import ACTION_SIZE, BUY_SIZE, BY_SIDE, LEVELS, SELL_SIZE, SIZE, STOP
from barsmith.policy.settings import WARM_UP
from barsmith.registry.model import load
from barsmith.runtime.card import Period
from barsmith.sim.environment import State, VectorEnvironment

USUAL_WINDOW = WARM_UP + 20
PASSES = 10


class Source:
    """Subclass it and define `act`. Episodes step together, and row 0 is the first bar of `self.market`."""

    def __init__(self, config: Any, market: Market, window: int = USUAL_WINDOW) -> None:
        self.config, self.market = config, market.warmed_up(window, 2)
        self.sizing: SizingConfig = config.sizing
        self.seen: list[Period] = []
        """Any other bars that the actions depend on. A source adds them here."""
        self.notes: list[str] = []

    def episodes(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The first and the last row of each. By default, episodes cover the range several times."""
        last = len(self.market) - 1
        length = min(self.config.length, last)
        tiles = -(-last // length)
        count = self.config.episodes or PASSES * tiles
        firsts = np.resize(np.linspace(0, last - length, min(tiles, count)).round().astype(np.int64), count)
        return firsts, firsts + length

    def act(self, env: VectorEnvironment, rng: np.random.Generator) -> Array:
        """[episodes, 6], from -1 to 1. `env.rows` and `env.account()` say where each episode is."""
        raise NotImplementedError


def random_actions(rng: np.random.Generator, count: int) -> Array:
    """Any action is possible. Values of -1 and 1 are frequent, as they are in trained policies."""
    actions = rng.normal(0, 1.5, (count, ACTION_SIZE)).clip(-1, 1)
    opposed = rng.random(count) < 0.75
    actions[opposed, SELL_SIZE] = -actions[opposed, BUY_SIZE]
    return actions


class RandomPolicies(Source):
    """Each episode changes its action at its own rate, so that positions of every age occur."""

    actions: Array | None = None

    def act(self, env: VectorEnvironment, rng: np.random.Generator) -> Array:
        count = len(env.rows)
        if self.actions is None:
            self.actions = random_actions(rng, count)
            self.pace = 1 / rng.uniform(1, self.config.holding, count)
        changing = rng.random(count) < self.pace
        self.actions[changing] = random_actions(rng, changing.sum())
        return self.actions


class NoisyModel(Source):
    def __init__(self, config: Any, market: Market) -> None:
        self.model = load(config.model)
        card = self.model.card
        super().__init__(config, market, card.window)
        if "sizing" in config.model_fields_set and config.sizing != card.sizing:
            raise InputError(f"{config.model} has a sizing of its own, so leave out the sizing settings.")
        self.sizing, self.seen = card.sizing, list(card.seen or ())
        self.states = self.model.encode(self.market.bars, self.market.range)

    def act(self, env: VectorEnvironment, rng: np.random.Generator) -> Array:
        state = env.state()
        encoded, episodes = self.states[state.rows], np.arange(len(state.rows))
        orders = self.model.act(encoded, episodes, state.accounts, state.limits).orders
        actions = _actions_for(orders, state, self.market.symbol.lot_step)
        return actions + rng.normal(0, self.config.noise, actions.shape)


def _actions_for(orders: Array, state: State, lot_step: float) -> Array:
    """The actions that give these orders. An artifact returns only the orders."""
    sizing, sides = state.sizing, orders.reshape(BY_SIDE)
    full, _, unit = (each.numpy() for each in sizing.units(*state.inputs))
    beyond_nearest = sides[..., LEVELS] / unit[..., None] - sizing.nearest.numpy()
    levels = (2 * beyond_nearest / sizing.span.numpy().clip(1e-9) - 1).clip(-1, 1)
    lots = np.where(sides[..., SIZE] > 0, sides[..., SIZE] + lot_step / 2, 0)  # lots were rounded down
    widening = sides[..., STOP] / unit / sizing.config.min_stop if sizing.by_risk else 1
    return actions_of((lots / full * widening).clip(0, 1), levels, sizing.config)


def actions_of(sizes: Array, levels: Array | float, sizing: SizingConfig) -> Array:
    """[count, 6], from each side's size (0 to 1) and its two levels (-1 to 1)."""
    actions = np.empty((len(sizes), ACTION_SIZE))
    sides = actions.reshape(BY_SIDE)
    sides[..., SIZE] = 2 * sizes - 1 if sizing.both_sides else sizes - sizes[:, ::-1]
    sides[..., LEVELS] = levels
    return actions
