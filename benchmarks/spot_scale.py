"""The articles' scale, 500 episodes of 3,591 decisions: its size on disk, and the memory of neighbours.

Peak memory is the whole process's, as Linux reports it.
"""

import argparse
from pathlib import Path

import torch

import barsmith
from barsmith.learn import RandomEmbedding, nearest
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session
from benchmarks.harness import print_table, process_pool, temporary_home

BARS, QUERIES = 4175, 512  # warm-up and the rollover leave 3,591 decisions


def peak() -> str:
    import resource  # Windows lacks it

    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB at the peak"


def search(dataset: str, episodes: int) -> tuple[str, str]:
    recipe = Recipe.resolve("spot", {"validation": 0, "forecast": False}, dataset=dataset)
    data = new_session(recipe, barsmith.open_market(barsmith.simulated_bars(BARS)), "cpu").experience
    embedding = RandomEmbedding(data.states.width, 10, 6)
    points = torch.empty(episodes * 3591, 16)  # the training bars' transitions, and some of them again
    for index in torch.arange(len(points)).split(16_384):
        points[index] = embedding(*data.batch(index % len(data), index * 0)[:3])
    nearest(points[:QUERIES], points, 16)
    return f"Loading it, and an exact search among {len(points):,} points", peak()


def train(dataset: str, episodes: int) -> tuple[str, str]:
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
    return "`train spot` on it, with neighbour targets and novelty", peak()


def collect(dataset: str, episodes: int) -> tuple[str, str]:
    settings = {"episodes": episodes, "length": BARS}
    written = barsmith.collect(
        "random", barsmith.simulated_bars(BARS), out=dataset, settings=settings, progress=False
    )
    return f"A dataset of {len(written):,} transitions", f"{Path(dataset).stat().st_size / 1e6:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=500)
    episodes, rows = parser.parse_args().episodes, []
    with temporary_home() as home:
        for part in (collect, search, train):
            with process_pool(1) as pool:  # a new process, so that each part has its own peak
                rows.append(pool.submit(part, str(home / "random.parquet"), episodes).result())
    print_table("Measure | Size", rows)


if __name__ == "__main__":
    main()
