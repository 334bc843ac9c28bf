"""The buffer of offline training: the transitions of a dataset, and no others."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from barsmith.core.errors import InputError
from barsmith.learn.buffers import Transitions
from barsmith.learn.seeds import derive
from barsmith.learn.training_data import TrainingData
from barsmith.market.clocks import iso
from barsmith.policy.columns import BUY, BUY_SIZE, BY_SIDE, SELL_SIZE, SIZE, only
from barsmith.runtime.card import Period
from barsmith.signature import ACCOUNT_COLUMNS
from barsmith.sim.dataset import ACTION_COLUMNS, Dataset, costs_of
from barsmith.sim.environment import RowNumbers, State, Step
from barsmith.sim.rewards import Reward

FEWEST_TRANSITIONS = 100
TRANSITIONS_AT_ONCE = 65_536


class OfflineBuffer(Transitions):
    """Holds the transitions of a dataset that lie in the training rows."""

    def __init__(self, observations: Tensor, dataset: Dataset, data: TrainingData, reward: Reward) -> None:
        rows, used = training_transitions(dataset, data)
        super().__init__(observations, len(used), data.config.batch_size)
        self.episodes = torch.from_numpy(dataset.column("episode")[used]).long()
        self.fill(_steps(dataset, data, rows, used), reward)


def training_transitions(dataset: Dataset, data: TrainingData) -> tuple[RowNumbers, RowNumbers]:
    """The table row of each of the dataset's records, and the records that start a training transition."""
    market = data.market
    rows, used = dataset.locate(market, data.sizing.config) - market.first, dataset.transitions
    used = used[(rows[used] >= 0) & (rows[used + 1] >= 0) & (rows[used + 1] < data.training_rows)]
    if len(used) < FEWEST_TRANSITIONS:
        first, last = market.bars.utc[market.first + np.array([0, data.training_rows - 1])]
        raise InputError(
            f"{dataset.name} runs from {iso(dataset.utc.min())} to {iso(dataset.utc.max())} UTC, so only "
            f"{len(used)} of its transitions lie in the training bars, {iso(first)} to {iso(last)}; "
            "set --from and --to to its period."
        )
    return rows, used


def _steps(dataset: Dataset, data: TrainingData, rows: RowNumbers, used: RowNumbers) -> Iterator[Step]:
    accounts, actions = dataset.columns(ACCOUNT_COLUMNS), dataset.columns(ACTION_COLUMNS)
    tick_values, rng = (
        dataset.column("tick_value"),
        np.random.default_rng(derive(data.recipe.seed, "spelling")),
    )

    def state(at: RowNumbers) -> State:
        # The account features need only these first two limits.
        limits = np.column_stack([np.full(len(at), dataset.header.point), tick_values[at]])
        return State(data.sizing, rows[at], data.scales[rows[at]], accounts[at], limits)

    for start in range(0, len(used), TRANSITIONS_AT_ONCE):
        at = used[start : start + TRANSITIONS_AT_ONCE]
        action = actions[at] if data.sizing.config.both_sides else equivalent_actions(actions[at], rng)
        yield Step(state(at), torch.from_numpy(action).float(), state(at + 1))


def equivalent_actions(actions: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float64]:
    """Random actions that give the same orders.

    Only the difference of the two sizes and the levels of the larger side affect the orders. A critic that
    saw only one form of each action would predict false gains for the other forms.
    """
    net = (actions[:, only(BUY_SIZE)] - actions[:, only(SELL_SIZE)]) / 2
    sizes, others = np.hstack([net, -net]), rng.uniform(-1, 1, actions.shape).reshape(BY_SIDE)
    sides = np.where(sizes[..., None] > 0, actions.reshape(BY_SIDE), others)
    sides[..., SIZE] = sizes + (1 - abs(net)) * others[:, only(BUY), SIZE]
    return sides.reshape(actions.shape)


def notes_on(dataset: Dataset, data: TrainingData, used: int) -> Iterator[str]:
    yield f"{used:,} of the {len(dataset):,} transitions in {dataset.name} lie in the training bars."
    ours = costs_of(data.market)
    for costs in sorted({origin.costs for origin in dataset.header.origins} - {ours}):
        yield f"{dataset.name} was collected with {costs}, but validation has {ours}."
    if any(period.end > Period.of(data.market.period).end for period in dataset.header.seen):
        yield f"{dataset.name} depends on bars after this range, and those count as seen too."
