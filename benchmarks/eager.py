"""Each stage of a trainer in the shared loop, beside the same member in a plain eager torch loop."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch

from barsmith import open_market, simulated_bars
from barsmith.learn import Fitted, Learner, Noise, Population, Session, Stage
from barsmith.learn.recipe import Recipe
from barsmith.learn.torch_setup import pick_device
from barsmith.learn.train_step import TrainStep
from barsmith.learn.training import fit
from benchmarks.harness import Row, conclude, interleave, options
from benchmarks.training import rate


def eager_loop(member: Learner, stage: Stage[Any], device: torch.device) -> Any:
    """What one would write without the SDK, with the data already on the device."""
    generator, updates = torch.Generator(device), member.to(device).updates()
    for noise in member.modules():
        if isinstance(noise, Noise):
            noise.generator = generator
    optimizers = [
        torch.optim.Adam(
            torch.nn.ModuleList(u.trains).parameters(),
            u.learning_rate(0) if callable(u.learning_rate) else u.learning_rate,
        )
        for u in updates
    ]

    def step(number: int) -> None:
        batch = stage.data.sample(generator)
        for update, optimizer in zip(updates, optimizers, strict=True):
            if (number + 1) % update.every == 0:
                optimizer.zero_grad()
                update.loss(batch).backward()
                optimizer.step()
                with torch.no_grad():
                    for target, live in update.targets:
                        for behind, ahead in zip(target.parameters(), live.parameters(), strict=True):
                            behind.lerp_(ahead, update.tau)

    return step


class TimingSession(Session):
    rows: list[Row]
    rounds: int

    def fit(self, stage: Stage[Any]) -> Fitted[Any]:
        population, on_gpu = Population([stage.member(0)], self.device), self.device.type == "cuda"
        with torch.no_grad():
            stage.data.refresh(population, 0, np.random.default_rng(0))
        loops = {
            "ours": TrainStep(population, stage.data.sample, 0),
            "eager": eager_loop(deepcopy(stage.member(0)), stage, self.device),
        }
        contenders = {
            name: partial(rate, loop, count(), 100, self.device.type) for name, loop in loops.items()
        }
        interleave(contenders, 3)  # until graphs and recordings are made
        figures = interleave(contenders, self.rounds)
        name = f"{self.recipe.algorithm}: {stage.name}, {torch.cuda.get_device_name() if on_gpu else 'CPU'}"
        self.rows.append(Row(name, "updates/s", figures["ours"], figures["eager"], 8 if on_gpu else 1))
        return super().fit(replace(stage, steps=10))


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("algorithms", nargs="+")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    rows: list[Row] = []
    for algorithm in args.algorithms:
        recipe = Recipe.resolve(algorithm, {"members": 1, "validation_folds": 1, "sparsity": 1.5})
        session = TimingSession(recipe, open_market(simulated_bars(12_000)), pick_device(args.device))
        session.rows, session.rounds = rows, args.rounds
        fit(session)
    conclude(rows, args.check)


if __name__ == "__main__":
    main()
