"""Do CIC's skills differ, and is the scheduler worth having? On the planted markets of `benchmarks.learning`.

Untrained skills get contrastive networks that are trained as long as the real ones, since even a random
actor can be told apart by its skill. The best fixed skill is picked with hindsight, on the test years.
"""

import argparse
import multiprocessing
import os
import runpy
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

import barsmith
from barsmith.learn import Arena, Stage, Update, restore
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session
from barsmith.sim import Outcome
from barsmith.sim.arena import with_ample_deposit
from barsmith_cic.cic import CIC
from barsmith_cic.discovery import Discovery
from barsmith_cic.practice import Practice, Rehearsal
from barsmith_cic.profiles import KINDS, STAGE, Survey
from barsmith_cic.survey import survey
from benchmarks.learning import COSTS, GENERATOR

SPLIT, STRENGTH, STRETCHES = "2019-01-01", 0.2, 50
LEAST_CAPTURE, LEAST_TIMES_CHANCE = 0.75, 10


class Onlooker(Discovery):
    """Learns to tell the skills apart, and leaves them as they began."""

    def updates(self) -> list[Update]:
        return [update for update in super().updates() if update.loss == self.contrastive_loss]


def untrained(file: Path, recipe: Recipe, steps: int) -> Survey:
    session = new_session(recipe, barsmith.open_market(file, end=SPLIT, **COSTS), "cpu")
    config = session.config.skills
    stage = Stage(STAGE, lambda _: Onlooker(config, session), Practice(config, session), steps)
    return survey(session.fit(stage).population.first, session)


@torch.no_grad()
def best_in_hindsight(model: str, file: Path, found: Survey) -> tuple[float, ...]:
    """The surveyed skill with the highest Sharpe ratio on the test years."""
    session = restore(model, barsmith.open_market(file, start=SPLIT, **COSTS))
    skills, count = CIC(session.config).skills(session), len(found.profiles)
    market = with_ample_deposit(session.market, session.sizing, session.scales)
    arena = Arena(market, session.sizing, session.scales, market.first)
    rehearsal = Rehearsal(arena, session.states, skills, np.arange(STRETCHES).repeat(count) / STRETCHES)
    skill, gains = torch.tensor([profile.skill for profile in found.profiles]).repeat(STRETCHES, 1), []
    for _ in range(len(market) // STRETCHES):
        before = arena.simulator.accounts
        arena.simulator.step(rehearsal.orders(rehearsal.action(skill)))
        gains.append(Outcome(before, arena.simulator.accounts, 1.0).gain.reshape(-1, count))
    per_bar = np.concatenate(gains)
    return found.profiles[np.argmax(per_bar.mean(0) / per_bar.std(0).clip(1e-30))].skill


def measure(edge: str, seed: int, settings: dict[str, str], steps: int | None, device: str) -> dict[str, Any]:
    planted = runpy.run_path(str(GENERATOR))
    market = planted["simulate"](planted["SIGNALS"][edge], STRENGTH, seed)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BARSMITH_HOME"], file = folder, Path(folder, "planted.csv")
        planted["write_mt5"](market, file)
        common = {"end": SPLIT, "seed": seed, "progress": False, **COSTS}

        def capture(model: barsmith.Model) -> float:
            sharpe = barsmith.backtest(model, file, start=SPLIT, **COSTS).figures["sharpe"]
            return sharpe / planted["reference_sharpe"](market)

        began = time.perf_counter()
        model = barsmith.train(
            "cic", file, name="cic", settings=settings, steps=steps, device=device, **common
        )
        seconds, report = time.perf_counter() - began, model.version.manifest.provenance.training[STAGE]
        found = Survey.parse(report["survey"])
        one = settings | {"skills_from": "cic", "fixed_skill": best_in_hindsight("cic", file, found)}
        return {
            "seconds": seconds,
            "scheduler": capture(model),
            "fixed": capture(barsmith.train("cic", file, name="one", settings=one, device="cpu", **common)),
            "trained": found,
            "untrained": untrained(
                file, Recipe.resolve("cic", settings, seed=seed), report["curve"][-1]["step"]
            ),
        }


def show(runs: dict[tuple[str, int], dict[str, Any]]) -> None:
    kinds = " | ".join(map(str.capitalize, KINDS))
    print(f"| Market | Skills | Identified | Shuffled | {kinds} | Bars held | Mean position |")
    print("|---" * 10 + "|")
    for ((edge, seed), run), state in product(runs.items(), ("trained", "untrained")):
        found = run[state]
        held = "{:g} to {:g}".format(*found.holding_range) if found.holding_range else "-"
        positions = [profile.net_exposure for profile in found.profiles]
        cells = [f"{edge} {seed}", state, f"{found.identified:.1%}", f"{found.identified_shuffled:.1%}"]
        cells += [*map(str, found.kinds.values()), held, f"{min(positions):z.2f} to {max(positions):z.2f}"]
        print(f"| {' | '.join(cells)} |")
    print("\n| Market | Capture | Capture of the best fixed skill | Training, s |\n|---|---|---|---|")
    for (edge, seed), run in runs.items():
        print(f"| {edge} {seed} | {run['scheduler']:.2f} | {run['fixed']:z.2f} | {run['seconds']:.0f} |")


def falls_short(run: dict[str, Any]) -> bool:
    trained, before = run["trained"], run["untrained"]
    return (
        trained.identified < max(LEAST_TIMES_CHANCE * trained.chance, before.identified)
        or trained.identified_shuffled > 2 * trained.chance
        or not all(trained.kinds[kind] for kind in ("long", "short", "flat"))
        or run["scheduler"] <= run["fixed"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", nargs="+", default=["reversion", "session"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the market and the run")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, one thread each")
    parser.add_argument("--check", action="store_true", help="exit 1 if a target is missed")
    args = parser.parse_args()
    if not GENERATOR.exists():
        sys.exit(f"This benchmark needs {GENERATOR}.")
    if args.jobs > 1:
        os.environ["OMP_NUM_THREADS"] = "1"
    settings = dict(pair.split("=") for pair in args.set)
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        started = {
            (edge, seed): pool.submit(measure, edge, seed, settings, args.steps, args.device)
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
