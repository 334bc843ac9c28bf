"""Buffers of transitions on the training device, filled from the simulator or from a dataset."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from barsmith.core.errors import InputError
from barsmith.learn.data import Samples
from barsmith.learn.folds import Folds
from barsmith.learn.population import Population
from barsmith.learn.states import States
from barsmith.learn.torch_setup import derive
from barsmith.learn.training_data import TrainingData
from barsmith.market.clocks import iso
from barsmith.policy import columns
from barsmith.policy.columns import ACCOUNT_SIZE, ACTION_SIZE, BY_SIDE, SIZE, SIZES, only
from barsmith.runtime.card import Period
from barsmith.signature import ACCOUNT_COLUMNS
from barsmith.sim.dataset import ACTION_COLUMNS, Dataset, costs_of
from barsmith.sim.environment import RowNumbers, State, Step
from barsmith.sim.rewards import Reward
from barsmith.sim.rollouts import WIDTHS, Batch, build_transitions, rollout, split_values

MOST_STATES = 24 * 1024  # collected in a round
FEWEST_TRANSITIONS = 100
TRANSITIONS_AT_ONCE = 65_536


class Transitions(Samples):
    """A buffer. Each transition holds two row numbers of `states`, not the states themselves."""

    episodes: Tensor
    """On the CPU: the number of each transition's episode, or -1 for a counterfactual action."""
    owners: Tensor | None = None
    """On the CPU: the only fold that may draw each transition, if they are not shared."""

    def __init__(self, states: States, count: int, batch_size: int, luck: States | None = None) -> None:
        """`luck` is what full exposure gained at each row beyond the forecast. It is taken out of rewards."""
        self.states, self.batch_size = states, batch_size
        self.rows = torch.zeros(2, count, dtype=torch.int64, device=states.device)
        self.values = torch.zeros(count, sum(WIDTHS.values()), device=states.device)
        self.luck, self.exposures = luck, self.values.new_zeros(0 if luck is None else count, 1)

    def __len__(self) -> int:
        return len(self.values)

    def column(self, name: str) -> Tensor:
        """A view of one field of `Batch`, such as "reward", for all transitions, as they were traded."""
        return split_values(self.values)[name]

    @property
    def total_rewards(self) -> Tensor:
        """Each reward over all the bars held. These add up to an episode's return."""
        now, later = self.rows
        return self.column("reward").flatten() * (later - now).clamp(min=1)

    def fill(self, steps: Iterable[Step], reward: Reward) -> None:
        """Write the transitions of these steps, from the start of the buffer."""
        stop = 0
        for step in steps:
            start, stop = stop, stop + len(step.action)
            self.rows[:, start:stop], self.values[start:stop] = build_transitions(step, reward)
            if self.luck is not None:
                before = step.before
                self.exposures[start:stop] = before.sizing.exposure_after(step.action, before.account)

    def weights(self, folds: Folds) -> Tensor:
        allowed = folds.training[:, self.rows.cpu()].all(1)
        if self.owners is not None:
            allowed &= self.owners == torch.arange(len(folds))[:, None]
        return allowed

    def batch(self, index: Tensor, fold: Tensor) -> Batch:
        rows, values = self.rows.index_select(1, index), split_values(self.values.index_select(0, index))
        now, later = self.states.at(fold, rows)
        if self.luck is not None:
            luck = self.luck.at(fold, rows[0]) * self.exposures.index_select(0, index)
            values["reward"] = values["reward"] * (rows[1] - rows[0]).clamp(min=1)[:, None] - luck
        return Batch(observation=now, next_observation=later, index=index, fold=fold, **values)


class RolloutBuffer(Transitions):
    """Filled again in every round. Each state appears with a member's action, and with a random one.

    A fold learns only from its own members' episodes, since the others have trained on its held-out rows.
    """

    def __init__(
        self,
        states: States,
        data: TrainingData,
        reward: Reward,
        config: Any,
        luck: States | None = None,
    ) -> None:
        """`config` is an `AgentConfig`."""
        self.env, self.folds = data.environment(folds=data.folds), data.folds
        self.reward, self.exploration, members = reward, config.exploration, config.members * len(self.folds)
        self.steps = min(config.episode_steps, data.training_rows)
        self.counterfactuals = config.counterfactuals
        wanted = np.clip(data.training_rows, MOST_STATES // 2, MOST_STATES) // self.steps
        if not config.forecast:  # then each fold needs all its bars, to average their luck out
            wanted *= len(self.folds)
        self.count = max(-(-int(wanted) // members), 1) * members
        taken = torch.arange(self.count)
        kinds = [torch.full_like(taken, -1), taken] if self.counterfactuals else [taken]
        self.episodes = torch.cat(kinds).repeat(self.steps)
        self.owners = (taken * len(self.folds) // self.count).repeat(len(kinds) * self.steps)
        super().__init__(states, len(self.episodes), config.batch_size, luck)

    def state(self) -> dict[str, Tensor]:
        held = {} if self.luck is None else {"exposures": self.exposures}
        return {"rows": self.rows, "values": self.values, **held}

    def refresh(self, population: Population[Any], step: int, rng: np.random.Generator) -> None:
        env, each = self.env, self.count // len(self.folds)
        # Evenly spread, so that a round sees every part of a fold's rows about as often.
        shares = (rng.permutation(each) + rng.random()) / each
        allowed = map(np.flatnonzero, self.folds.training.numpy())
        starts = [rows[(shares * len(rows)).astype(int)] for rows in allowed]
        env.reset(env.next_decision(np.concatenate(starts)))

        def explore(state: State) -> Tensor:
            noise = torch.from_numpy(rng.normal(0, self.exploration, (self.count, ACTION_SIZE))).float()
            return (self.actions(population, state, rng) + noise).clamp(-1, 1)

        others = partial(large_random_actions, rng) if self.counterfactuals else None
        start = env.next_decision(env.first_row)
        steps = rollout(env, explore, self.steps, counterfactual=others, restart_row=start)
        self.fill(steps, self.reward)

    def actions(self, population: Population[Any], state: State, rng: np.random.Generator) -> Tensor:
        """The actions before noise is added."""
        return decide(population, self.states, state)


def large_random_actions(rng: np.random.Generator, state: State) -> Tensor:
    """Random actions that mostly take a large position, since a small one says little about the market."""
    count = len(state.rows)
    actions = rng.uniform(-1, 1, (count, ACTION_SIZE))
    sides = rng.choice([-1, 1], (count, 1)) * np.array([1, -1])
    actions[:, SIZES] = sides * (2 * rng.power(4, (count, 2)) - 1)
    return torch.from_numpy(actions).float()


def decide(population: Population[Any], states: States, state: State) -> Tensor:
    """The members' actions, on the CPU. Each member trades an equal, consecutive share of the episodes."""
    device, members = population.device, len(population)
    fold = torch.arange(members, device=device)[:, None] * states.folds // members
    observed = states.at(fold, torch.from_numpy(state.rows).to(device).view(members, -1))
    account = state.account.to(device).view(members, -1, ACCOUNT_SIZE)
    return population.map("decide", each=(observed, account)).flatten(0, 1).cpu()


def offline_buffer(
    states: States, dataset: Dataset, data: TrainingData, reward: Reward, luck: States | None
) -> Transitions:
    """The transitions of a dataset that lie in the training rows."""
    rows, used = training_transitions(dataset, data)
    buffer = Transitions(states, len(used), data.config.batch_size, luck)
    buffer.episodes = torch.from_numpy(dataset.column("episode")[used]).long()
    buffer.fill(_steps(dataset, data, rows, used), reward)
    return buffer


def training_transitions(dataset: Dataset, data: TrainingData) -> tuple[RowNumbers, RowNumbers]:
    """The table row of each of the dataset's records, and the records that start a training transition."""
    market = data.market
    rows, used = dataset.locate(market, data.sizing.config) - market.first, dataset.transitions
    used = used[(rows[used] >= 0) & (rows[used + 1] >= 0)]
    allowed = data.folds.training.numpy()
    allowed = allowed[:, rows[used]] & allowed[:, rows[used + 1]]
    if (fewest := allowed.sum(axis=1).min()) < FEWEST_TRANSITIONS:
        first, last = market.bars.utc[[market.first, -1]]
        raise InputError(
            f"{dataset.name} runs from {iso(dataset.utc.min())} to {iso(dataset.utc.max())} UTC, so only "
            f"{fewest} of its transitions lie in a fold's training bars, from {iso(first)} to {iso(last)}; "
            "set --from and --to to its period."
        )
    used = used[allowed.any(axis=0)]
    return rows, used


def _steps(dataset: Dataset, data: TrainingData, rows: RowNumbers, used: RowNumbers) -> Iterator[Step]:
    accounts, actions = dataset.columns(ACCOUNT_COLUMNS), dataset.columns(ACTION_COLUMNS)
    tick_values = dataset.column("tick_value")
    rng = np.random.default_rng(derive(data.recipe.seed, "spelling"))  # another name would change every model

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
    net = (actions[:, only(columns.BUY_SIZE)] - actions[:, only(columns.SELL_SIZE)]) / 2
    sizes, others = np.hstack([net, -net]), rng.uniform(-1, 1, actions.shape).reshape(BY_SIDE)
    sides = np.where(sizes[..., None] > 0, actions.reshape(BY_SIDE), others)
    sides[..., SIZE] = sizes + (1 - abs(net)) * others[:, only(columns.BUY), SIZE]
    return sides.reshape(actions.shape)


def notes_on(dataset: Dataset, data: TrainingData, used: int) -> Iterator[str]:
    yield f"{used:,} of the {len(dataset):,} transitions in {dataset.name} lie in the training bars."
    ours = costs_of(data.market)
    for costs in sorted({origin.costs for origin in dataset.header.origins} - {ours}):
        yield f"{dataset.name} was collected with {costs}, but validation has {ours}."
    if any(period.end > Period.of(data.market.period).end for period in dataset.header.seen):
        yield f"{dataset.name} depends on bars after this range, and those count as seen too."
