"""MSFformer's forecaster on public long-horizon data, by the protocol of the LTSF-Linear paper.

    python -m benchmarks.forecast --data FOLDER --device cuda --check

Every candidate is fitted on the training split, and the validation split picks one. Only that one and its
ablations meet the test split. `--baselines` stops after repeat-last, which needs no training.
Without --data it runs on simulated series.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from barsmith.learn.loop import Loop
from barsmith.learn.population import Population
from barsmith.learn.progress import Progress
from barsmith.learn.run import Run
from barsmith.learn.torch_setup import pick_device, seeded, training_on
from barsmith_msfformer.fitting import Example, Examples, Forecasting, forecasting, repeat_last
from barsmith_msfformer.forecaster import Forecaster
from barsmith_msfformer.settings import ForecasterConfig
from benchmarks.harness import print_table

WHERE = (
    "Pass --data FOLDER with ETTh1.csv (from github.com/zhouhaoyi/ETDataset) and, if you wish, "
    "exchange_rate.csv (linked from github.com/cure-lab/LTSF-Linear). They may be compressed as .csv.gz."
)
HORIZON, TARGET = 96, 0.40
PUBLISHED_REPEAT_LAST = {"ETTh1": 1.295, "exchange_rate": 0.081}
COMMON = {"mix_features": False, "batch_size": 32, "dropout": 0.3, "weight_decay": 0.1}
SHAPES = (
    {"history": 336, "patch": 24, "children": (2, 7)},
    {"history": 336, "patch": 6, "children": (14, 4)},
    {"history": 512, "patch": 16, "children": (4, 4, 2)},
    {"history": 672, "patch": 24, "children": (4, 7)},
)
SIZES = (
    {"width": 16, "learning_rate": 2e-3},
    {"width": 16, "learning_rate": 2e-3, "harmonics": 4},
    {"width": 64, "learning_rate": 5e-4},
    {"width": 64, "learning_rate": 5e-4, "harmonics": 4},
)
CANDIDATES = [shape | size for shape in SHAPES for size in SIZES]
ABLATIONS: dict[str, dict[str, Any]] = {
    "MSFformer": {},
    "without the pyramid": {"children": ()},
    "without FreDF": {"frequency_weight": 0},
    "the linear paths alone": {"linear_only": True},
}


def file_of(folder: Path, name: str) -> Path | None:
    return next(folder.glob(f"{name}.csv*"), None)


@dataclass
class Dataset:
    values: Tensor
    """[rows, series], standardised by the training split."""
    ends: tuple[int, int, int]
    """Of the training, validation and test splits."""

    @classmethod
    def read(cls, folder: Path, name: str, device: torch.device) -> "Dataset":
        table = pd.read_csv(file_of(folder, name))
        return cls.of(torch.tensor(table.select_dtypes("number").to_numpy()), name, device)

    @classmethod
    def simulated(cls, device: torch.device) -> "Dataset":
        """Seven hourly series like ETTh1's: a daily cycle, a random walk and noise."""
        steps, noise = torch.randn(2, 14400, 7, generator=torch.Generator().manual_seed(0))
        cycles = torch.sin(torch.arange(14400)[:, None] * torch.pi / 12 + torch.arange(7))
        return cls.of(cycles + 0.02 * steps.cumsum(0) + 0.5 * noise, "ETTh1", device)

    @classmethod
    def of(cls, values: Tensor, name: str, device: torch.device) -> "Dataset":
        rows = len(values)
        ends = (8640, 11520, 14400) if name == "ETTh1" else (int(rows * 0.7), rows - int(rows * 0.2), rows)
        deviation, mean = torch.std_mean(values[: ends[0]], dim=0, correction=0)
        return cls(((values - mean) / deviation).float().to(device), ends)

    def splits(self, history: int, harmonics: int = 0, batch_size: int = 1) -> list[Examples]:
        """Every window whose future lies within each split. Its past may reach into the split before."""
        device = self.values.device
        back, ahead = torch.arange(-history, 0, device=device), torch.arange(HORIZON, device=device)
        phases = (
            torch.outer(torch.arange(len(self.values)) % 24, torch.arange(1, harmonics + 1)) * torch.pi / 12
        )
        hours = torch.cat([phases.sin(), phases.cos()], dim=1).to(device)

        def at(rows: Tensor) -> Example:
            past, future = (self.values[rows[:, None] + offsets] for offsets in (back, ahead))
            return Example(past, hours[rows], future.transpose(1, 2))

        return [
            Examples(at, torch.arange(start, end - HORIZON + 1, device=device), batch_size)
            for start, end in zip((history, *self.ends), self.ends, strict=False)
        ]


def fit(data: Dataset, settings: dict[str, Any], seed: int) -> tuple[Forecasting, float, Examples]:
    """The fitted forecaster, its validation MSE, and its test windows, still unseen."""
    settings = COMMON | settings
    history, harmonics = settings.pop("history"), settings.pop("harmonics", 0)
    linear_only = settings.pop("linear_only", False)
    config = ForecasterConfig.parse(settings | {"horizon": HORIZON})
    training, validation, test = data.splits(history, harmonics, config.batch_size)

    def build() -> Forecaster:
        forecaster = Forecaster(config, history, data.values.shape[1], 2 * harmonics)
        if linear_only:
            forecaster.head.weight.requires_grad_(False).zero_()
        return forecaster

    stage = forecasting(build, training, [validation], config.steps, config.weight_decay)
    with seeded(seed):
        population = Population([stage.member(0)], data.values.device)
    with training_on(population.device):
        fitted = Loop(stage, population, Run(), seed).fit(Progress(visible=False))
    return population.first, -float(fitted.scores[0]), test


def figures(errors: Tensor) -> tuple[float, float]:
    """MSE and MAE."""
    return float(errors.double().square().mean()), float(errors.double().abs().mean())


def check_baselines(folder: Path) -> bool:
    rows, matched = [], True
    for name, published in PUBLISHED_REPEAT_LAST.items():
        if file_of(folder, name):
            errors = Dataset.read(folder, name, torch.device("cpu")).splits(history=1)[2].errors(repeat_last)
            mse, mae = figures(errors)
            rows.append([name, len(errors), f"{mse:.4f}", f"{mae:.4f}", published])
            matched &= abs(mse - published) < 1e-3
    print_table("Repeat last, horizon 96 | Windows | MSE | MAE | Published MSE", rows)
    return matched


def choose(data: Dataset, candidates: list[dict[str, Any]]) -> dict[str, Any]:
    errors = []

    def rows() -> Iterator[list[object]]:
        for settings in candidates:
            started = time.perf_counter()
            errors.append(fit(data, settings, seed=100)[1])
            yield [settings, f"{errors[-1]:.4f}", round(time.perf_counter() - started)]

    print(f"\nAll candidates: {COMMON}")
    print_table("Candidate | Validation MSE | Seconds", rows())
    return candidates[errors.index(min(errors))]


def ablate(data: Dataset, chosen: dict[str, Any], seeds: int) -> float:
    """The test MSE of the whole model, as a mean over seeds."""
    means = {}

    def rows() -> Iterator[list[str]]:
        for name, change in ABLATIONS.items():
            fits = (fit(data, chosen | change, seed) for seed in range(seeds))
            runs = [(error, *figures(test.errors(fitted.forecast))) for fitted, error, test in fits]
            means[name] = [statistics.mean(column) for column in zip(*runs, strict=True)]
            yield [name, *(f"{mean:.4f}" for mean in means[name]), ", ".join(f"{run[1]:.4f}" for run in runs)]

    print(f"\nChosen: {chosen}")
    print_table("Horizon 96 | Validation MSE | Test MSE | Test MAE | Test MSE by seed", rows())
    return means["MSFformer"][1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help=WHERE)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--candidates", type=json.loads, default=CANDIDATES, help="a JSON list of settings")
    parser.add_argument("--steps", type=int, default=1500, help="for each fit")
    parser.add_argument("--seeds", type=int, default=3, help="0 leaves the test split alone")
    parser.add_argument("--baselines", action="store_true")
    parser.add_argument("--check", action="store_true", help=f"exit 1 if the test MSE is over {TARGET}")
    args = parser.parse_args()
    device, passed = pick_device(args.device), True
    if args.data and file_of(args.data, "ETTh1"):
        data, passed = Dataset.read(args.data, "ETTh1", device), check_baselines(args.data)
    elif args.data or args.check or args.baselines:
        sys.exit(f"This needs the ETTh1 data. {WHERE}")
    else:
        print(f"These are SIMULATED series, whose errors cannot be compared with published ones. {WHERE}")
        data = Dataset.simulated(device)
    if not args.baselines:
        chosen = choose(data, [{"steps": args.steps} | candidate for candidate in args.candidates])
        if args.seeds:
            passed &= ablate(data, chosen, args.seeds) <= TARGET
    sys.exit(args.check and not passed)


if __name__ == "__main__":
    main()
