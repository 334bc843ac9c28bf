"""Who trades while `collect` records: random policies, or a model with noise."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from barsmith.account.settings import SizingConfig
from barsmith.core.errors import InputError
from barsmith.market.market import Market
from barsmith.policy.settings import WARM_UP
from barsmith.policy.sizing import ACTION_SIZE
from barsmith.registry.model import load
from barsmith.runtime.card import Period
from barsmith.sim.arena import Arena

Array = NDArray[np.float64]
USUAL_WINDOW = WARM_UP + 20
PASSES = 10


class Source:
    """Subclass it and define `act`. Episodes run in lockstep, and row 0 is the first bar of `self.market`."""

    def __init__(self, config: Any, market: Market, window: int = USUAL_WINDOW) -> None:
        self.config, self.market = config, market.warmed_up(window, 2)
        self.sizing: SizingConfig = config.sizing
        self.seen: list[Period] = []
        """Add to it any other bars that shaped the actions."""
        self.notes: list[str] = []

    def episodes(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The first and the last row of each. By default they tile the range, again and again."""
        last = len(self.market) - 1
        length = min(self.config.length, last)
        tiles = -(-last // length)
        count = self.config.episodes or PASSES * tiles
        firsts = np.resize(np.linspace(0, last - length, min(tiles, count)).round().astype(np.int64), count)
        return firsts, firsts + length

    def act(self, arena: Arena, rng: np.random.Generator) -> Array:
        """[episodes, 6], from -1 to 1. `arena.rows` and `arena.account()` say where each episode is."""
        raise NotImplementedError


def random_actions(rng: np.random.Generator, count: int) -> Array:
    """Any action can come up, and the limits often do, since trained policies like them."""
    actions = rng.normal(0, 1.5, (count, ACTION_SIZE)).clip(-1, 1)
    opposed = rng.random(count) < 0.75
    actions[opposed, 3] = -actions[opposed, 0]
    return actions


class RandomPolicies(Source):
    """Each episode changes its action at a pace of its own, so that positions of every age are met."""

    actions: Array | None = None

    def act(self, arena: Arena, rng: np.random.Generator) -> Array:
        count = len(arena.rows)
        if self.actions is None:
            self.actions, self.pace = (
                random_actions(rng, count),
                1 / rng.uniform(1, self.config.holding, count),
            )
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

    def act(self, arena: Arena, rng: np.random.Generator) -> Array:
        rows, accounts, limits = arena.rows, arena.simulator.accounts, arena.simulator.limits
        orders = self.model.act(self.states[rows], np.arange(len(rows)), accounts, limits).orders
        actions = _actions_for(orders, arena)
        return actions + rng.normal(0, self.config.noise, actions.shape)


def _actions_for(orders: Array, arena: Arena) -> Array:
    """The actions that give these orders: an artifact shows only its orders."""
    sizing, simulator = arena.sizing, arena.simulator
    state = arena.scales[arena.rows], torch.from_numpy(simulator.accounts), torch.from_numpy(simulator.limits)
    full, _, unit = (each.numpy() for each in sizing.units(*state))
    sides, actions = orders.reshape(-1, 2, 3), np.ones((len(orders), 2, 3))
    beyond_nearest = sides[..., 1:] / unit[..., None] - sizing.nearest.numpy()
    actions[..., 1:] = (2 * beyond_nearest / sizing.span.numpy().clip(1e-9) - 1).clip(-1, 1)
    lots = np.where(
        sides[..., 0] > 0, sides[..., 0] + simulator.market.symbol.lot_step / 2, 0
    )  # they round down
    widening = sides[..., 2] / unit / sizing.config.min_stop if sizing.by_risk else 1
    return with_sizes(actions, (lots / full * widening).clip(0, 1), sizing.config)


def with_sizes(actions: Array, sizes: Array, sizing: SizingConfig) -> Array:
    """[count, 6] from actions as [count, 2, 3] and each side's size, from 0 to 1."""
    actions[..., 0] = 2 * sizes - 1 if sizing.both_sides else sizes - sizes[:, ::-1]
    return actions.reshape(-1, ACTION_SIZE)
