"""Do CIC's skills differ, and is the scheduler worth having? On the planted markets of `benchmarks.learning`.

Untrained skills get contrastive networks that are trained as long as the real ones, since even a random
actor can be told apart by its skill. The best fixed skill is picked with hindsight, on the test years.
"""

import argparse
import statistics
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch

import barsmith
from barsmith.cli.recipe_options import parse_pairs
from barsmith.learn import Stage, Update, restore
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session
from barsmith.market.planted import planted_market
from barsmith.sim import VectorEnvironment, rollout
from barsmith.sim.environment import with_ample_deposit
from barsmith_cic.cic import CIC
from barsmith_cic.discovery import Discovery
from barsmith_cic.evaluation import evaluate_skills
from barsmith_cic.profiles import KINDS, STAGE, SkillEvaluation
from barsmith_cic.rollouts import SkillRollouts, skill_action
from benchmarks.harness import print_table, process_pool, temporary_home
from benchmarks.learning import training_options

STRENGTH, STRETCHES = 0.2, 50
LEAST_CAPTURE, LEAST_TIMES_CHANCE = 0.75, 10


class FrozenSkills(Discovery):
    """Learns to tell the skills apart, and does not train them."""

    def updates(self) -> list[Update]:
        return [update for update in super().updates() if update.loss == self.contrastive_loss]


def untrained(market: barsmith.Market, recipe: Recipe, steps: int) -> SkillEvaluation:
    session = new_session(recipe, market, "cpu")
    config = session.config.skills
    stage = Stage(STAGE, lambda _: FrozenSkills(config, session), SkillRollouts(config, session), steps)
    return evaluate_skills(session.fit(stage).population.first, session)


@torch.no_grad()
def best_in_hindsight(model: str, test: barsmith.Market, found: SkillEvaluation) -> tuple[float, ...]:
    """The evaluated skill with the highest Sharpe ratio on the test years."""
    session = restore(model, test)
    skills, count = CIC(session.config).skills(session), len(found.profiles)
    data = session.data
    market = with_ample_deposit(data.market, data.sizing, data.scales)
    env = VectorEnvironment(market, data.sizing, data.scales, market.first)
    env.reset(env.rows_at(np.arange(STRETCHES).repeat(count) / STRETCHES))
    skill = torch.tensor([profile.skill for profile in found.profiles]).repeat(STRETCHES, 1)
    policy = partial(skill_action, skills, session.states, skill)
    steps = rollout(env, policy, len(market) // STRETCHES, adjust=skills.close_if_small, every_bar=True)
    gains = [step.outcome.gain.reshape(-1, count) for step in steps]
    per_bar = np.concatenate(gains)
    return found.profiles[np.argmax(per_bar.mean(0) / per_bar.std(0).clip(1e-30))].skill


def measure(edge: str, seed: int, args: argparse.Namespace) -> dict[str, Any]:
    market, settings = planted_market(edge, STRENGTH, seed=seed, years=args.years), parse_pairs(args.set)
    train = partial(barsmith.train, "cic", market.training, seed=seed, progress=False)
    with temporary_home():
        began = time.perf_counter()
        model = train(name="cic", settings=settings, steps=args.steps, device=args.device)
        seconds, report = time.perf_counter() - began, model.version.manifest.provenance.training[STAGE]
        found = SkillEvaluation.parse(report["survey"])
        one = settings | {"skills_from": "cic", "fixed_skill": best_in_hindsight("cic", market.test, found)}
        fixed = train(name="one", settings=one, device="cpu")
        recipe = Recipe.resolve("cic", settings, seed=seed)
        return {
            "seconds": seconds,
            "scheduler": market.capture(barsmith.backtest(model, market.test)),
            "fixed": market.capture(barsmith.backtest(fixed, market.test)),
            "trained": found,
            "untrained": untrained(market.training, recipe, report["curve"][-1]["step"]),
        }


def evaluation_cells(found: SkillEvaluation) -> list[object]:
    held = "{:g} to {:g}".format(*found.holding_range) if found.holding_range else "-"
    positions = [profile.net_exposure for profile in found.profiles]
    shares = f"{found.identified:.1%}", f"{found.identified_shuffled:.1%}"
    return [*shares, *found.kinds.values(), held, f"{min(positions):z.2f} to {max(positions):z.2f}"]


def show(runs: dict[tuple[str, int], dict[str, Any]]) -> None:
    kinds = " | ".join(map(str.capitalize, KINDS))
    named = {f"{edge} {seed}": run for (edge, seed), run in runs.items()}
    print_table(
        f"Market | Skills | Identified | Shuffled | {kinds} | Bars held | Mean position",
        (
            [name, state, *evaluation_cells(named[name][state])]
            for name, state in product(named, ("trained", "untrained"))
        ),
    )
    print_table(
        "Market | Capture | Capture of the best fixed skill | Training, s",
        (
            [name, f"{run['scheduler']:.2f}", f"{run['fixed']:z.2f}", round(run["seconds"])]
            for name, run in named.items()
        ),
    )


def falls_short(run: dict[str, Any]) -> bool:
    trained, before = run["trained"], run["untrained"]
    return (
        trained.identified < max(LEAST_TIMES_CHANCE * trained.chance, before.identified)
        or trained.identified_shuffled > 2 * trained.chance
        or not all(trained.kinds[kind] for kind in ("long", "short", "flat"))
        or run["scheduler"] <= run["fixed"]
    )


def main() -> None:
    parser = training_options(__doc__)
    parser.add_argument("--edges", nargs="+", default=["reversion", "session"])
    args = parser.parse_args()
    with process_pool(args.jobs) as pool:
        started = {
            (edge, seed): pool.submit(measure, edge, seed, args)
            for seed, edge in product(args.seeds, args.edges)
        }
        runs = {}
        for market, future in started.items():
            runs[market] = future.result()
            with redirect_stdout(sys.stderr):  # a run takes minutes, so each is shown as it ends
                show({market: runs[market]})
    show(runs)
    medians = [statistics.median(runs[edge, seed]["scheduler"] for seed in args.seeds) for edge in args.edges]
    sys.exit(args.check and (min(medians) < LEAST_CAPTURE or any(map(falls_short, runs.values()))))


if __name__ == "__main__":
    main()
