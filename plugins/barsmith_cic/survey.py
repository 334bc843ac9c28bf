"""What each skill does on bars that stage 1 never saw, and whether the skills differ at all."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from barsmith.learn import Session
from barsmith_cic.discovery import Discovery
from barsmith_cic.networks import Contrast
from barsmith_cic.practice import Rehearsal, draw_skills
from barsmith_cic.profiles import Profile, Survey

SKILLS, STARTS, DECISIONS = 64, 4, 240


@torch.no_grad()
def survey(learner: Discovery, session: Session) -> Survey:
    """Every skill trades the same stretches of the validation bars, with no noise on its actions."""
    rng = np.random.default_rng(0)
    sample = draw_skills(rng, SKILLS, learner.config.size).round(decimals=2)
    arena, skill = session.arena(validation=True), sample.repeat(STARTS, 1)
    rehearsal = Rehearsal(arena, session.states, learner.skills, np.arange(STARTS).repeat(SKILLS) / STARTS)
    tallies, guesses = [], []
    for _ in range(DECISIONS):
        action = rehearsal.action(skill)
        orders = torch.from_numpy(rehearsal.orders(action)).view(len(skill), 2, 3)
        move = rehearsal.move(skill, action)
        now, later = move.rows.T
        wanted, bars = orders[:, :, 0] > 0, (later - now).clamp(min=1)[:, None]
        opened = wanted & (move.transition[:, 0, :2] == 0)
        atr = session.scales[now, 1:].clamp(min=session.market.symbol.point)
        exposure = session.sizing.exposures(action) * wanted
        each_bar = [torch.ones_like(atr), wanted, exposure, orders[:, :, 1:].sum(1) / atr]
        tallies.append(torch.cat([torch.cat(each_bar, dim=1) * bars, opened], dim=1))
        guesses.append(_guess(learner.contrast, move.transition.to(session.device), sample))
    totals = torch.stack(tallies).view(-1, SKILLS, tallies[0].shape[1]).sum(0)
    guessed = torch.cat(guesses).numpy()
    truth = np.arange(len(guessed)) % SKILLS
    profiles = map(_profile, sample.double().round(decimals=2).tolist(), totals.tolist())
    return Survey(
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
