"""Buffers of transitions on the training device, and the one that the simulator fills."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from barsmith.learn.loop import Data
from barsmith.learn.population import Population
from barsmith.policy.columns import ACCOUNT_SIZE, ACTION_SIZE, SIZES
from barsmith.sim.environment import State, Step, VectorEnvironment
from barsmith.sim.rewards import Reward
from barsmith.sim.rollouts import rollout
from barsmith.sim.transitions import WIDTHS, Batch, build_transitions, split_values

EPISODE_STEPS = 24
MOST_EPISODES = 1024


class Transitions(Data):
    """A buffer. Each transition holds two row numbers of `observations`, not the observations themselves."""

    episodes: Tensor
    """On the CPU: the number of each transition's episode, or -1 for a counterfactual action."""

    def __init__(self, observations: Tensor, count: int, batch_size: int) -> None:
        self.observations, self.batch_size = observations, batch_size
        self.rows = torch.zeros(2, count, dtype=torch.int64, device=observations.device)
        self.values = torch.zeros(count, sum(WIDTHS.values()), device=observations.device)

    def __len__(self) -> int:
        return len(self.values)

    def column(self, name: str) -> Tensor:
        """A view of one field of `Batch`, such as "reward", for all transitions."""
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

    def sample(self, generator: torch.Generator) -> Batch:
        return self.batch(
            torch.randint(len(self), (self.batch_size,), generator=generator, device=generator.device)
        )

    def batch(self, index: Tensor) -> Batch:
        now, later = torch.embedding(self.observations, self.rows.index_select(1, index))
        values = split_values(self.values.index_select(0, index))
        return Batch(observation=now, next_observation=later, index=index, **values)


class RolloutBuffer(Transitions):
    """Filled again in every round. Each state appears twice: with a member's action and with a random one."""

    def __init__(
        self,
        observations: Tensor,
        env: VectorEnvironment,
        reward: Reward,
        *,
        members: int,
        batch_size: int,
        exploration: float,
    ) -> None:
        self.env, self.reward, self.exploration = env, reward, exploration
        wanted = np.clip((env.stop_row - env.first_row) // EPISODE_STEPS, MOST_EPISODES // 2, MOST_EPISODES)
        self.count = -(-int(wanted) // members) * members
        super().__init__(observations, 2 * EPISODE_STEPS * self.count, batch_size)
        taken = torch.arange(self.count)
        self.episodes = torch.cat([torch.full_like(taken, -1), taken]).repeat(EPISODE_STEPS)

    def state(self) -> dict[str, Tensor]:
        return {"rows": self.rows, "values": self.values}

    def refresh(self, population: Population[Any], step: int, rng: np.random.Generator) -> None:
        env = self.env
        # Evenly spread, so that a round sees every part of the range about as often.
        env.reset(env.next_decision(env.rows_at((rng.permutation(self.count) + rng.random()) / self.count)))

        def explore(state: State) -> Tensor:
            noise = torch.from_numpy(rng.normal(0, self.exploration, (self.count, ACTION_SIZE))).float()
            return (self.actions(population, state, rng) + noise).clamp(-1, 1)

        steps = rollout(
            env,
            explore,
            EPISODE_STEPS,
            counterfactual=partial(large_random_actions, rng),
            restart_row=env.next_decision(env.first_row),
        )
        self.fill(steps, self.reward)

    def actions(self, population: Population[Any], state: State, rng: np.random.Generator) -> Tensor:
        """The actions before noise is added."""
        return decide(population, self.observations, state)


def large_random_actions(rng: np.random.Generator, state: State) -> Tensor:
    """Random actions that mostly take a large position, since a small one says little about the market."""
    count = len(state.rows)
    actions = rng.uniform(-1, 1, (count, ACTION_SIZE))
    sides = rng.choice([-1, 1], (count, 1)) * np.array([1, -1])
    actions[:, SIZES] = sides * (2 * rng.power(4, (count, 2)) - 1)
    return torch.from_numpy(actions).float()


def decide(population: Population[Any], observations: Tensor, state: State) -> Tensor:
    """The members' actions, on the CPU. Each member trades an equal, consecutive share of the episodes."""
    device, members = population.device, len(population)
    observed = torch.embedding(observations, torch.from_numpy(state.rows).to(device).view(members, -1))
    account = state.account.to(device).view(members, -1, ACCOUNT_SIZE)
    return population.map("decide", each=(observed, account)).flatten(0, 1).cpu()
