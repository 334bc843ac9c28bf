"""Account steps per second beside vectorbt, and a backtest with the policy in the loop beside gym-mtsim.

All use 3,591 simulated hourly bars. The first trades 500 accounts with random positions and stops, and gives
each one's equity at every bar. The second runs a TD3 artifact of eight members, from bars in memory. The
Gymnasium environments hold the same random positions, with no policy.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import barsmith
from barsmith.evaluation.trading import decisions_of, trade
from barsmith.learn import TradingEnv, TradingVectorEnv, validation
from barsmith.sim import Simulator
from benchmarks.harness import Row, conclude, interleave, options, peer_python, temporary_home, worker

BARS, ACCOUNTS, ENVS, WINDOW = 3591, 500, 16, 256


def per_second(steps: int, run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    return steps / (time.perf_counter() - began)


def stepping(env: Any, actions: np.ndarray) -> Callable[[], float]:
    def run() -> None:
        env.reset(seed=0)
        for action in actions:
            if env.step(action)[3] is True:  # a vector restarts its episodes by itself
                env.reset()

    return partial(per_second, actions[..., 0].size, run)


def main() -> None:
    args = options(__doc__).parse_args()
    vectorbt = peer_python("vectorbt", ["vectorbt"])
    mtsim = peer_python("mtsim", ["gym-mtsim", "pandas==2.0.3", "numpy<2", "onnxruntime"])
    bars = barsmith.simulated_bars(WINDOW + BARS)
    market = barsmith.open_market(bars, deposit=1e6).warmed_up(WINDOW)
    sides = np.random.default_rng(0).integers(-1, 2, (ACCOUNTS, BARS // 10 + 1)).repeat(10, axis=1)[:, :BARS]
    orders = np.empty((ACCOUNTS, BARS, 6))
    orders[:] = [0, 0.0044, 0.0022] * 2
    orders[..., 0], orders[..., 3] = 0.1 * (sides > 0), 0.1 * (sides < 0)
    actions = sides[:ENVS, :, None] * np.float32([0.5, 0, 0, -0.5, 0, 0])

    with temporary_home() as folder:
        validation.NEAR_THE_BEST = np.inf  # all eight members: the slowest that the defaults give
        model = barsmith.train(
            "td3", bars, name="m", steps=500, settings={"min_evidence": -1e9}, progress=False
        )
        (folder / "model.onnx").write_bytes(model.content)
        case = {"bars": market.bars.values, "times": market.bars.times, "limits": market.limits()}
        np.savez(folder / "case.npz", first=WINDOW, sides=sides, **case)
        with (
            worker(vectorbt, "peers/simulators.py", "vectorbt", folder) as ask_vectorbt,
            worker(mtsim, "peers/simulators.py", "mtsim", folder) as ask_mtsim,
            worker(mtsim, "peers/simulators.py", "steps", folder) as ask_steps,
        ):
            contenders = {
                "steps": partial(
                    per_second, ACCOUNTS * BARS, lambda: Simulator(market, [WINDOW] * ACCOUNTS).replay(orders)
                ),
                "vectorbt": partial(ask_vectorbt, ""),
                "loop": partial(per_second, BARS, lambda: trade(market, decisions_of(model, market))),
                "backtest": partial(per_second, BARS, lambda: barsmith.backtest(model, market)),
                "mtsim": partial(ask_mtsim, ""),
                "env": stepping(TradingEnv(market), actions[0]),
                "envs": stepping(TradingVectorEnv(market, ENVS), actions.swapaxes(0, 1)),
                "mtsim env": partial(ask_steps, ""),
            }
            interleave(contenders, 1)
            figures = interleave(contenders, args.rounds)
    rows = [
        Row("500 accounts, against vectorbt", "steps/s", figures["steps"], figures["vectorbt"], 3),
        Row("Policy in the loop, against gym-mtsim", "bars/s", figures["loop"], figures["mtsim"], 3),
        Row(
            "The same with figures, baselines and verdict",
            "bars/s",
            figures["backtest"],
            figures["mtsim"],
            None,
        ),
        Row(
            "One Gymnasium environment, against gym-mtsim",
            "steps/s",
            figures["env"],
            figures["mtsim env"],
            None,
        ),
        Row(f"{ENVS} as a vector, against gym-mtsim", "steps/s", figures["envs"], figures["mtsim env"], None),
    ]
    conclude(rows, args.check)


if __name__ == "__main__":
    main()
