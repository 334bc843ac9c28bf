"""TD3 updates per second, beside Stable-Baselines3 and d3rlpy.

All have 252 inputs, 6 actions, layers of 256 and 256, twin critics, a batch of 256 and a policy delay of 2.
Only updates are timed, on a full buffer. A population's rate is the sum over its members.
"""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import count

import numpy as np
import torch

from barsmith import open_market, simulated_bars
from barsmith.learn import ARTICLE, Population
from barsmith.learn.recipe import Recipe
from barsmith.learn.torch_setup import training_on
from barsmith.learn.train_step import TrainStep
from barsmith.learn.training import new_session
from barsmith_td3.td3 import TD3Agent
from benchmarks.harness import Row, conclude, interleave, options, peer_python, worker

# 26 bars of 9 features, 8 time harmonics and 10 account features make 252 inputs.
SAME_NETWORK = {"history": 26, "encoder.hidden": "", "hidden": "256,256", "sparsity": 0}
SAME_NETWORK |= {"features": ARTICLE["features"], "forecast": False, "validation_folds": 1}
PEER_NAMES = {"sb3": "Stable-Baselines3", "d3rlpy": "d3rlpy"}


def rate(step: Callable[[int], None], numbers: count, updates: int, device: str) -> float:
    began = time.perf_counter()
    for _ in range(updates):
        step(next(numbers))
    if device == "cuda":
        torch.cuda.synchronize()
    return updates / (time.perf_counter() - began)


def ours(members: int, device: str) -> Callable[[int], float]:
    recipe = Recipe.resolve("td3", SAME_NETWORK | {"members": members})
    session = new_session(recipe, open_market(simulated_bars(25_000)), device)
    assert session.states.shape[1] + 10 == 252
    population = Population([TD3Agent(session.config, session, k) for k in range(members)], session.device)
    with torch.no_grad():
        session.experience.refresh(population, 0, np.random.default_rng(0))
    train_step, numbers = TrainStep(population, session.experience.sample, seed=0), count()
    return lambda updates: members * rate(train_step, numbers, updates, device)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--peers-here", action="store_true", help="use the peers installed beside Barsmith")
    parser.add_argument("--peers", nargs="+", choices=PEER_NAMES, default=list(PEER_NAMES))
    args = parser.parse_args()
    torch_release = f"torch=={torch.__version__.partition('+')[0]}"
    python = (
        sys.executable
        if args.peers_here
        else peer_python("trainers", [torch_release], ["d3rlpy==2.8.1", "stable-baselines3"])
    )
    on_gpu = args.device == "cuda"
    wanted = [(1, "sb3", 12), (16, "sb3", 80)] if on_gpu else [(1, "d3rlpy", 2), (1, "sb3", 1.4)]
    wanted = [(members, peer, target) for members, peer, target in wanted if peer in args.peers]
    with ExitStack() as stack, training_on(torch.device(args.device)):
        contenders: dict = {}
        for members, peer, _ in wanted:
            if members not in contenders:
                contenders[members] = partial(ours(members, args.device), 1000 if on_gpu else 200)
            if peer not in contenders:
                contenders[peer] = partial(
                    stack.enter_context(worker(python, "peers/trainers.py", peer, args.device)), 200
                )
        interleave(contenders, 1)
        figures = interleave(contenders, args.rounds)
    where = torch.cuda.get_device_name() if on_gpu else "CPU"
    rows = [
        Row(
            f"{where}, population of {members}, against {PEER_NAMES[peer]}",
            "updates/s",
            figures[members],
            figures[peer],
            target,
        )
        for members, peer, target in wanted
    ]
    conclude(rows, args.check)


if __name__ == "__main__":
    main()
