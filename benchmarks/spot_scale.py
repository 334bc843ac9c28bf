"""The articles' scale, 500 episodes of 3,591 decisions: its size on disk, and the memory of neighbours.

Peak memory is the whole process's, as Linux reports it.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import barsmith
from barsmith.learn import RandomEmbedding, nearest
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session

EPISODES, BARS, QUERIES = 500, 4175, 512  # warm-up and the rollover leave 3,591 decisions


def peak() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB"


def search(dataset: str) -> None:
    recipe = Recipe.resolve("spot", {"validation": 0.05}, dataset=dataset)
    data = new_session(recipe, barsmith.open_market(barsmith.simulated_bars(BARS)), "cpu").experience
    embedding = RandomEmbedding(data.observations.shape[1], 10, 6)
    points = torch.empty(EPISODES * 3591, 16)  # the training bars' transitions, and some of them again
    for index in torch.arange(len(points)).split(16_384):
        points[index] = embedding(*data.batch(index % len(data))[:3])
    nearest(points[:QUERIES], points, 16)
    print(f"| Loading it, and an exact search among {len(points):,} points | {peak()} at the peak |")


def train(dataset: str) -> None:
    settings = {"neighbour_reward": 0.5, "neighbour_action": 0.3, "novelty": 0.05}
    barsmith.train(
        "spot",
        barsmith.simulated_bars(BARS),
        name="spot",
        dataset=dataset,
        steps=10,
        settings=settings,
        device="cpu",
        progress=False,
    )
    print(f"| `train spot` on it, with neighbour targets and novelty | {peak()} at the peak |")


def collect(dataset: str) -> None:
    settings = {"episodes": EPISODES, "length": BARS}
    written = barsmith.collect(
        "random", barsmith.simulated_bars(BARS), out=dataset, settings=settings, progress=False
    )
    print(f"| A dataset of {len(written):,} transitions | {Path(dataset).stat().st_size / 1e6:.0f} MB |")


def main() -> None:
    parts = {part.__name__: part for part in (collect, search, train)}
    if len(sys.argv) == 3:
        return parts[sys.argv[1]](sys.argv[2])
    print("| Measure | Size |\n|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name in parts:
            command = [sys.executable, "-m", "benchmarks.spot_scale", name, f"{folder}/random.parquet"]
            subprocess.run(command, check=True, env=os.environ | {"BARSMITH_HOME": folder})
    return None


if __name__ == "__main__":
    main()
