"""Transitions on the device, and the collection of fresh ones from the simulator."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from barsmith.core.errors import TrainingError
from barsmith.learn.loop import Data
from barsmith.learn.population import Population
from barsmith.policy.sizing import ACCOUNT_SIZE, ACTION_SIZE
from barsmith.sim.arena import Arena
from barsmith.sim.rewards import Outcome, Reward, per_bar

COLUMNS = (ACCOUNT_SIZE, ACTION_SIZE, 1, ACCOUNT_SIZE, 1)
EPISODE_STEPS = 24
MOST_EPISODES = 1024


class Batch(NamedTuple):
    observation: Tensor
    account: Tensor
    action: Tensor
    reward: Tensor
    """[batch, 1]: per bar held."""
    next_observation: Tensor
    next_account: Tensor
    alive: Tensor
    """[batch, 1]: 0 where the account was ruined. The end of the bars is not an end of the world."""
    index: Tensor  # type: ignore[assignment]
    """Of each transition in its table."""


class Transitions(Data):
    """Each transition holds two row numbers, never a window."""

    def __init__(self, observations: Tensor, count: int, batch_size: int) -> None:
        self.observations, self.batch_size = observations, batch_size
        self.rows = torch.zeros(2, count, dtype=torch.int64, device=observations.device)
        self.values = torch.zeros(count, sum(COLUMNS), device=observations.device)
        """Account, action, reward, next account, alive."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def reward_column(self) -> Tensor:
        return self.values.split(COLUMNS, dim=1)[2][:, 0]

    @property
    def whole_rewards(self) -> Tensor:
        """Over all the bars that each decision was held. They add up to an episode's return."""
        return self.reward_column * (self.rows[1] - self.rows[0]).clamp(min=1)

    def sample(self, generator: torch.Generator) -> Batch:
        return self.batch(
            torch.randint(len(self), (self.batch_size,), generator=generator, device=generator.device)
        )

    def batch(self, index: Tensor) -> Batch:
        now, later = torch.embedding(self.observations, self.rows.index_select(1, index))
        account, action, reward, next_account, alive = self.values.index_select(0, index).split(
            COLUMNS, dim=1
        )
        return Batch(now, account, action, reward, later, next_account, alive, index)


class Experience(Transitions):
    """Renewed every round. Our trades do not move the market, so each state that a member visits is priced
    twice: for the action that it took and for a random one."""

    def __init__(
        self,
        observations: Tensor,
        arena: Arena,
        reward: Reward,
        *,
        members: int,
        batch_size: int,
        exploration: float,
    ) -> None:
        self.arena, self.reward, self.exploration = arena, reward, exploration
        bars = arena.stop_row - arena.first_row
        self.episodes = (
            -(-int(np.clip(bars // EPISODE_STEPS, MOST_EPISODES // 2, MOST_EPISODES)) // members) * members
        )
        super().__init__(observations, 2 * EPISODE_STEPS * self.episodes, batch_size)

    def state(self) -> dict[str, Tensor]:
        return {"rows": self.rows, "values": self.values}

    def episode_numbers(self) -> Tensor:
        """The episode that each transition is a step of, or -1 if its action was only imagined."""
        taken = torch.arange(self.episodes)
        return torch.cat([torch.full_like(taken, -1), taken]).repeat(EPISODE_STEPS)

    def refresh(self, population: Population[Any], step: int, rng: np.random.Generator) -> None:
        arena, simulator = self.arena, self.arena.simulator
        arena.reset(self._starts(rng))
        rows, values = [], []
        for _ in range(EPISODE_STEPS):
            before, now, account = simulator.accounts, arena.rows, arena.account()
            noise = torch.from_numpy(rng.normal(0, self.exploration, (self.episodes, ACTION_SIZE))).float()
            taken = (self.actions(population, now, account, rng) + noise).clamp(-1, 1)
            imagined = torch.from_numpy(bold_actions(rng, self.episodes)).float()
            for action, keep in ((imagined, False), (taken, True)):
                after, bars = simulator.until_next_decision(arena.orders(action), keep=keep)
                later = arena.rows_of(bars)
                reward = per_bar(self.reward(Outcome(before, after, arena.sizing.config.risk)), later - now)
                outcome = torch.from_numpy(np.column_stack([reward, after[:, 0] > 0])).float()
                rows.append(np.stack([now, later]))
                values.append(
                    torch.cat(
                        [account, action, outcome[:, :1], arena.account(after, later), outcome[:, 1:]], 1
                    )
                )
            if (ended := np.flatnonzero(simulator.finished)).size:
                simulator.restart(ended, np.full(len(ended), simulator.next_decision(simulator.market.first)))
        self.rows.copy_(torch.from_numpy(np.concatenate(rows, axis=1)))
        self.values.copy_(torch.cat(values))
        if not self.values.sum().isfinite():
            raise TrainingError(
                f"The reward '{type(self.reward).__name__}' is not a finite number on these bars."
            )

    def actions(
        self, population: Population[Any], rows: Any, account: Tensor, rng: np.random.Generator
    ) -> Tensor:
        return decide(population, self.observations, rows, account)

    def _starts(self, rng: np.random.Generator) -> Any:
        """Evenly spread, so that a round sees every part of the range about as often."""
        arena = self.arena
        spread = (rng.permutation(self.episodes) + rng.random()) / self.episodes
        rows = arena.first_row + (spread * (arena.stop_row - arena.first_row - 1)).astype(np.int64)
        return arena.rows_of(arena.simulator.next_decision(rows + arena.origin))


def bold_actions(rng: np.random.Generator, count: int) -> Any:
    """Random actions that mostly take a large position, since a small one says little about the market."""
    actions = rng.uniform(-1, 1, (count, ACTION_SIZE))
    sides = rng.choice([-1, 1], (count, 1)) * np.array([1, -1])
    actions[:, ::3] = sides * (2 * rng.power(4, (count, 2)) - 1)
    return actions


def decide(population: Population[Any], observations: Tensor, rows: Any, account: Tensor) -> Tensor:
    """The actions, on the CPU, for episodes that are dealt to the members in equal runs."""
    device, members = population.device, len(population)
    seen = torch.embedding(observations, torch.from_numpy(rows).to(device).view(members, -1))
    actions = population.map("decide", each=(seen, account.to(device).view(members, -1, ACCOUNT_SIZE)))
    return actions.flatten(0, 1).cpu()
