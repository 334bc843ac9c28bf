"""Rollouts of the skills, and the buffer of their transitions that stage 1 learns from."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from barsmith.learn import Data, Population, Session
from barsmith.policy import ACCOUNT_SIZE, ACTION_SIZE
from barsmith.sim import State, Step, rollout
from barsmith_cic.networks import POSITION_STATE_SIZE, Skills, position_state
from barsmith_cic.settings import SkillsConfig

EPISODES, EPISODE_STEPS = 512, 32


def skill_action(skills: Skills, states: Tensor, skill: Tensor, state: State) -> Tensor:
    """The action of each episode's skill, on the CPU."""
    market = skills.encoder(states[torch.from_numpy(state.rows).to(states.device)])
    return skills(market, state.account.to(states.device), skill.to(states.device)).cpu()


def position_change(step: Step) -> Tensor:
    """[episodes, 2, POSITION_STATE_SIZE]: the position before and after the step.

    Both are measured from the price at the decision, which leaves out the market's own move.
    """
    after = replace(step.before, accounts=step.after.accounts)
    return torch.stack([position_state(step.before.account), position_state(after.account)], dim=1)


class SkillBatch(NamedTuple):
    """A batch. The skills chose the actions of its first half; the rest are random, in the same states."""

    observation: Tensor
    next_observation: Tensor
    skill: Tensor
    account: Tensor
    action: Tensor
    next_account: Tensor
    transition: Tensor
    idle: Tensor


class SkillRollouts(Data):
    """Filled again in every round, with new skills. It holds no reward, so stage 1 ignores profit."""

    def __init__(self, config: SkillsConfig, session: Session) -> None:
        self.config, self.states, self.env = config, session.states, session.data.environment()
        if len(session.folds) > 1:
            # All folds share the skills. Paired with other bars' states, they cannot learn what follows one.
            self.states = self.states.roll(len(self.states) // 2, dims=0)
        self.half = max(session.config.batch_size // 2, 2)  # the contrastive loss needs two samples
        self.columns = (config.size, ACCOUNT_SIZE, ACTION_SIZE, ACCOUNT_SIZE, 2 * POSITION_STATE_SIZE, 1)
        shape = (2, EPISODES * EPISODE_STEPS)
        self.rows = torch.zeros(*shape, 2, dtype=torch.int64, device=session.device)
        self.values = torch.zeros(*shape, sum(self.columns), device=session.device)

    def state(self) -> dict[str, Tensor]:
        return {"rows": self.rows, "values": self.values}

    def sample(self, generator: torch.Generator) -> SkillBatch:
        index = torch.randint(self.rows.shape[1], (self.half,), generator=generator, device=generator.device)
        rows, values = (table.index_select(1, index).flatten(0, 1) for table in (self.rows, self.values))
        now, later = torch.embedding(self.states, rows.T)
        skill, account, action, next_account, transition, idle = values.split(self.columns, dim=1)
        return SkillBatch(
            now, later, skill, account, action, next_account, transition.unflatten(1, (2, -1)), idle
        )

    def refresh(self, population: Population[Any], step: int, rng: np.random.Generator) -> None:
        config, env, skills = self.config, self.env, population.first.skills
        env.reset(env.rows_at(rng.random(EPISODES)))
        skill = draw_skills(rng, EPISODES, config.size)

        def explore(state: State) -> Tensor:
            nonlocal skill
            changing = torch.from_numpy(rng.random((EPISODES, 1)) < 1 / config.redraw)
            skill = torch.where(changing, draw_skills(rng, EPISODES, config.size), skill)
            noise = torch.from_numpy(rng.normal(0, config.exploration, (EPISODES, ACTION_SIZE))).float()
            return (skill_action(skills, self.states, skill, state) + noise).clamp(-1, 1)

        steps = rollout(
            env,
            explore,
            EPISODE_STEPS,
            counterfactual=lambda _: torch.from_numpy(rng.uniform(-1, 1, (EPISODES, ACTION_SIZE))).float(),
            adjust=skills.close_if_small,
            restart_row=env.first_row,
        )
        stored = [_stored(each, skill) for each in steps]
        rows, values = zip(*stored[1::2], *stored[::2], strict=True)  # the skills' own actions come first
        self.rows.copy_(torch.cat(rows).view_as(self.rows))
        self.values.copy_(torch.cat(values).view_as(self.values))


def _stored(step: Step, skill: Tensor) -> tuple[Tensor, Tensor]:
    before, action, after = step
    idle = torch.from_numpy(step.outcome.idle).float()[:, None]
    values = [skill, before.account, action, after.account, position_change(step).flatten(1), idle]
    return torch.from_numpy(np.column_stack([before.rows, after.rows])), torch.cat(values, dim=1)


def draw_skills(rng: np.random.Generator, count: int, size: int) -> Tensor:
    return torch.from_numpy(rng.uniform(-1, 1, (count, size))).float()
