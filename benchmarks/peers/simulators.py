"""A peer's simulator on the case that `benchmarks.simulation` saved. Each line on stdin runs it once.

Runs in the peer's own environment: `python simulators.py vectorbt|mtsim FOLDER`. The reply is steps a second.
"""

import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd


def vectorbt(case, folder):
    import vectorbt

    open, high, low, close = (case["bars"][case["first"] :, column, None] for column in range(4))
    side = case["sides"].T
    long, short = side > 0, side < 0
    not_long, not_short = ~long, ~short

    def run():
        portfolio = vectorbt.Portfolio.from_signals(
            close, long, not_long, short, not_short,
            open=open, high=high, low=low, price=open,
            size=10_000, init_cash=1e6, slippage=5e-5, sl_stop=0.002, tp_stop=0.004,
        )  # fmt: skip
        return portfolio.value().size

    return run


def mtsim_env(case):
    from gym_mtsim import MtEnv, MtSimulator

    bars, times, first = case["bars"], case["times"], int(case["first"])
    simulator = MtSimulator(unit="USD", balance=1e6, leverage=100, stop_out_level=0.5, hedge=False)
    simulator.symbols_info["EURUSD"] = SimpleNamespace(
        name="EURUSD", market="Forex", currency_margin="EUR", currency_profit="USD",
        currencies=("EUR", "USD"), trade_contract_size=100_000, margin_rate=1.0,
        volume_min=0.01, volume_max=500, volume_step=0.01,
    )  # fmt: skip
    index = pd.to_datetime(times, unit="s", utc=True)
    simulator.symbols_data["EURUSD"] = pd.DataFrame(bars, index, ["Open", "High", "Low", "Close", "Volume"])
    return MtEnv(simulator, ["EURUSD"], 1, time_points=list(index[first - 1 :].to_pydatetime()), fee=0.00012)


def mtsim_steps(case, folder):
    """Its Gym environment alone, holding the first account's positions."""
    env, sides = mtsim_env(case), case["sides"][0]

    def run():
        env.reset()
        for side, changed in zip(sides, np.diff(sides, prepend=0) != 0, strict=True):
            env.step(np.array([9.0 if changed else -9.0, -9.0 if changed and side else 9.0, 0.1 * side]))
        assert len(env.simulator.closed_orders) > 50
        return len(sides)

    return run


def mtsim(case, folder):
    """Its Gym environment, stepped with the same ONNX file, which it has to run whole on each bar."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    bars, times, first, limits = case["bars"], case["times"], int(case["first"]), case["limits"][None]
    env = mtsim_env(case)

    def run():
        env.reset()
        account, only = np.zeros((1, 11)), np.zeros(1, np.int64)
        for bar in range(first, len(bars)):
            account[0, 0], account[0, 1:], held = env.simulator.equity, 0, 0.0
            for order in env.simulator.orders:
                at, held = (1, order.volume) if order.type.name == "Buy" else (6, -order.volume)
                account[0, at : at + 3] = order.volume, order.profit, order.profit
            window = {"bars": bars[None, bar - first : bar], "times": times[None, bar - first : bar]}
            orders = session.run(None, window | {"window": only, "accounts": account, "limits": limits})[0][0]
            target = orders[0] - orders[3]
            closing = held and target * held <= 0  # its netting fails on a reversal, so close first
            change = target if closing else target - held
            env.step(np.array([9.0 if closing else -9.0, -9.0 if abs(change) > 0.005 else 9.0, change]))
        assert len(env.simulator.closed_orders) > 50
        return len(bars) - first

    return run


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr
    folder = Path(sys.argv[2])
    run = {"vectorbt": vectorbt, "mtsim": mtsim, "steps": mtsim_steps}[sys.argv[1]](
        dict(np.load(folder / "case.npz")), folder
    )
    for _ in sys.stdin:
        began = time.perf_counter()
        steps = run()
        print(steps / (time.perf_counter() - began), file=replies, flush=True)
