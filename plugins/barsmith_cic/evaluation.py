"""What each skill does on bars that stage 1 never saw, and whether the skills differ at all."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from barsmith.learn import Session
from barsmith.policy.columns import ATR, BY_SIDE, EXPOSURES, LEVELS, SIZE, only
from barsmith.sim import rollout
from barsmith_cic.discovery import Discovery
from barsmith_cic.networks import Contrast
from barsmith_cic.profiles import Profile, SkillEvaluation
from barsmith_cic.rollouts import draw_skills, position_change, skill_action

SKILLS, STARTS, DECISIONS = 64, 4, 240


@torch.no_grad()
def evaluate_skills(learner: Discovery, session: Session) -> SkillEvaluation:
    """Every skill trades the same stretches of the validation bars, with no noise on its actions."""
    rng = np.random.default_rng(0)
    sample = draw_skills(rng, SKILLS, learner.config.size).round(decimals=2)
    env, skills = session.data.environment(validation=bool(session.config.validation)), learner.skills
    env.reset(env.rows_at(np.arange(STARTS).repeat(SKILLS) / STARTS))
    policy = partial(skill_action, skills, session.states, sample.repeat(STARTS, 1))
    tallies, guesses = [], []
    for step in rollout(env, policy, DECISIONS, adjust=skills.close_if_small, restart_row=env.first_row):
        state, action, _ = step
        orders = torch.from_numpy(state.orders(skills.close_if_small(action))).view(BY_SIDE)
        wanted, bars = orders[..., SIZE] > 0, torch.from_numpy(step.bars_held)[:, None]
        opened = wanted & (state.account[:, EXPOSURES] == 0)
        atr = state.scales[:, only(ATR)].clamp(min=session.data.market.symbol.point)
        exposure = state.sizing.exposures(action) * wanted
        each_bar = [torch.ones_like(atr), wanted, exposure, orders[..., LEVELS].sum(1) / atr]
        tallies.append(torch.cat([torch.cat(each_bar, dim=1) * bars, opened], dim=1))
        guesses.append(_guess(learner.contrast, position_change(step).to(session.device), sample))
    totals = torch.stack(tallies).view(-1, SKILLS, tallies[0].shape[1]).sum(0)
    guessed = torch.cat(guesses).numpy()
    truth = np.arange(len(guessed)) % SKILLS
    profiles = map(_profile, sample.double().round(decimals=2).tolist(), totals.tolist())
    return SkillEvaluation(
        profiles=tuple(sorted(profiles, key=lambda profile: -profile.net_exposure)),
        identified=float(np.mean(guessed == truth)),
        identified_shuffled=float(np.mean(guessed == rng.permutation(truth))),
    )


def _guess(contrast: Contrast, transition: Tensor, sample: Tensor) -> Tensor:
    return (contrast.keys(transition) @ contrast.queries(sample.to(transition.device)).T).argmax(1).cpu()


def _profile(skill: Any, totals: list[float]) -> Profile:
    bars, long, short, long_exposure, short_exposure, takes, stops, *opened = totals
    held, trades = long + short, sum(opened)
    return Profile(
        skill=skill,
        long=round(long / bars, 4),
        short=round(short / bars, 4),
        exposure=round((long_exposure + short_exposure) / bars, 4),
        net_exposure=round((long_exposure - short_exposure) / bars, 4),
        holding=round(held / trades, 1) if trades else None,
        stop_loss=round(stops / held, 2) if held else None,
        take_profit=round(takes / held, 2) if held else None,
    )
