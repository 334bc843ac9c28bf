"""Skills at work in the simulator, and the table of their transitions that stage 1 learns from."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from barsmith.learn import Arena, Data, Population, Session
from barsmith.policy import ACCOUNT_SIZE, ACTION_SIZE
from barsmith.sim import Outcome
from barsmith_cic.networks import STANCE_SIZE, Skills, stance
from barsmith_cic.settings import SkillsConfig

EPISODES, EPISODE_STEPS = 512, 32


class Move(NamedTuple):
    """One decision of each episode, and what came of it."""

    rows: Tensor
    """[episodes, 2]: now, and at the next decision."""
    skill: Tensor
    account: Tensor
    action: Tensor
    next_account: Tensor
    transition: Tensor
    """[episodes, 2, STANCE_SIZE]"""
    idle: Tensor


class Rehearsal:
    """Episodes in lockstep, each under a skill of its own. One that reaches the last bar starts again."""

    def __init__(self, arena: Arena, states: Tensor, skills: Skills, places: Any) -> None:
        """`places` says where each episode starts, from 0 to 1."""
        self.arena, self.states, self.skills = arena, states, skills
        arena.reset(arena.first_row + (places * (arena.stop_row - arena.first_row - 1)).astype(np.int64))

    def action(self, skill: Tensor) -> Tensor:
        device = self.states.device
        market = self.skills.encoder(self.states[torch.from_numpy(self.arena.rows).to(device)])
        return self.skills(market, self.arena.account().to(device), skill.to(device)).cpu()

    def orders(self, action: Tensor) -> Any:
        return self.arena.orders(self.skills.settle(action))

    def move(self, skill: Tensor, action: Tensor, keep: bool = True) -> Move:
        arena, simulator = self.arena, self.arena.simulator
        before, now, account = simulator.accounts, arena.rows, arena.account()
        after, bars = simulator.until_next_decision(self.orders(action), keep=keep)
        later = arena.rows_of(bars)
        if (ended := np.flatnonzero(simulator.finished)).size:
            simulator.restart(ended, np.full(len(ended), simulator.market.first))
        # Both ends are measured from the price at the decision, which leaves out the market's own move.
        transition = torch.stack([stance(account), stance(arena.account(after, now))], dim=1)
        rows = torch.from_numpy(np.column_stack([now, later]))
        idle = torch.from_numpy(Outcome(before, after, 1.0).idle).float()[:, None]
        return Move(rows, skill, account, action, arena.account(after, later), transition, idle)


class Lesson(NamedTuple):
    """A batch. The skills chose the actions of its first half; the rest are random, in the same states."""

    observation: Tensor
    next_observation: Tensor
    skill: Tensor
    account: Tensor
    action: Tensor
    next_account: Tensor
    transition: Tensor
    idle: Tensor


class Practice(Data):
    """Renewed every round, with fresh skills. It holds no profit, so stage 1 cannot learn from any."""

    def __init__(self, config: SkillsConfig, session: Session) -> None:
        self.config, self.states, self.arena = config, session.states, session.arena()
        self.half = max(session.config.batch_size // 2, 2)  # a contrast needs two
        self.columns = (config.size, ACCOUNT_SIZE, ACTION_SIZE, ACCOUNT_SIZE, 2 * STANCE_SIZE, 1)
        shape = (2, EPISODES * EPISODE_STEPS)
        self.rows = torch.zeros(*shape, 2, dtype=torch.int64, device=session.device)
        self.values = torch.zeros(*shape, sum(self.columns), device=session.device)

    def state(self) -> dict[str, Tensor]:
        return {"rows": self.rows, "values": self.values}

    def sample(self, generator: torch.Generator) -> Lesson:
        index = torch.randint(self.rows.shape[1], (self.half,), generator=generator, device=generator.device)
        rows, values = (table.index_select(1, index).flatten(0, 1) for table in (self.rows, self.values))
        now, later = torch.embedding(self.states, rows.T)
        skill, account, action, next_account, transition, idle = values.split(self.columns, dim=1)
        return Lesson(
            now, later, skill, account, action, next_account, transition.unflatten(1, (2, -1)), idle
        )

    def refresh(self, population: Population[Any], step: int, rng: np.random.Generator) -> None:
        config = self.config
        rehearsal = Rehearsal(self.arena, self.states, population.first.skills, rng.random(EPISODES))
        skill, chosen, imagined = draw_skills(rng, EPISODES, config.size), [], []
        for _ in range(EPISODE_STEPS):
            changing = torch.from_numpy(rng.random((EPISODES, 1)) < 1 / config.redraw)
            skill = torch.where(changing, draw_skills(rng, EPISODES, config.size), skill)
            noise = torch.from_numpy(rng.normal(0, config.exploration, (EPISODES, ACTION_SIZE))).float()
            wild = torch.from_numpy(rng.uniform(-1, 1, (EPISODES, ACTION_SIZE))).float()
            imagined.append(rehearsal.move(skill, wild, keep=False))
            chosen.append(rehearsal.move(skill, (rehearsal.action(skill) + noise).clamp(-1, 1)))
        rows, *values = map(torch.cat, zip(*chosen, *imagined, strict=True))
        self.rows.copy_(rows.view_as(self.rows))
        self.values.copy_(torch.cat([each.flatten(1) for each in values], dim=1).view_as(self.values))


def draw_skills(rng: np.random.Generator, count: int, size: int) -> Tensor:
    return torch.from_numpy(rng.uniform(-1, 1, (count, size))).float()
