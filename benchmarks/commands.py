"""Every command, Python call and RPC on an input and on one ten times as large.

The inputs are 3,000 and 30,000 simulated hourly bars, or 100 and 1,000 accounts. Trainers take a fixed 50
steps, so their rows show the cost around training. A command's time includes starting Python. Peak memory
is read as Linux reports it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.harness import ROOT

SIZES = (3000, 30_000)
RIDGE = f"--plugin {ROOT / 'examples' / 'ridge' / 'ridge.py'}"
GROWING = {
    "data inspect": "data inspect {bars}",
    "train td3": "train td3 --bars {bars} --name m --steps 50 --set min_evidence=-100",
    "train spot": "train spot --bars {bars} --name spot --steps 50",
    "train msfformer": "train msfformer --bars {bars} --name msf --steps 50 --set encoder.steps=50",
    "train cic": "train cic --bars {bars} --name cic --steps 50",
    "train ridge": f"train ridge --bars {{bars}} --name ridge {RIDGE}",
    "backtest": "backtest m@1 --bars {bars}",
    "backtest --report": "backtest m@1 --bars {bars} --report report.html",
    "predict": "predict m@1 --bars {bars}",
    "collect random": "collect random --bars {bars} --out random.parquet",
    "datasets inspect": "datasets inspect random.parquet",
    "walkforward ridge": f"walkforward ridge --bars {{bars}} --name walk {RIDGE}",
    "tune ridge": f"tune ridge --bars {{bars}} --name tuned --search boldness=0.1:1 --trials 3 {RIDGE}",
}
FIXED = [
    "--help",
    "train td3 --help",
    "plugins list",
    "plugins new idea",
    "models list",
    "models show m",
    "models verify m",
    "models promote m --force",
    "models pack m --out m.zip",
    "models unpack m.zip --name copy",
    "export m --out m.onnx",
    "skills cic",
    "mt5 install m --terminal .",
]


def command(line: str) -> tuple[float, float]:
    """Seconds, and peak memory in megabytes."""
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, "-m", "barsmith", *line.split()], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"barsmith {line}\n{log.read()}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def calls(file: str, accounts: int, client: Any) -> dict[str, Callable[[], object]]:
    import barsmith
    from barsmith.artifact.parity import sample_inputs

    bars, model = barsmith.read_bars(file), barsmith.load("m@1")
    inputs = sample_inputs(model.open_market(bars), model.card.window, 1, accounts)
    question = (inputs.bars[0], inputs.times[0], inputs.accounts, inputs.limits)
    return {
        "read_bars": lambda: barsmith.read_bars(file),
        "features": lambda: barsmith.features(bars),
        "backtest": lambda: barsmith.backtest(model, bars).figures,
        "Model.predict": lambda: model.predict(bars),
        "Client.predict": lambda: client.predict("m@1", bars),
        "Client.decide": lambda: client.decide(
            "m@1", *question, symbol="EURUSD", timeframe="H1", clock="NY+7"
        ),
    }


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BARSMITH_HOME"] = folder
        os.chdir(folder)
        Path("MQL5", "Experts").mkdir(parents=True)
        files = [f"EURUSD_{size}.csv" for size in SIZES]
        for size, file in zip(
            SIZES, files, strict=True
        ):  # elsewhere: a child's peak memory starts at its parent's
            code = f"import barsmith; barsmith.simulated_bars({size}, seed=77).to_csv({file!r})"
            subprocess.run([sys.executable, "-c", code], check=True)
        print("| Command | Small, s | Large, s | Small, MB | Large, MB |\n|---|---|---|---|---|")
        for name, line in GROWING.items():
            small, large = (command(line.format(bars=file)) for file in files)
            print(
                f"| `{name}` | {small[0]:.1f} | {large[0]:.1f} | {small[1]:.0f} | {large[1]:.0f} |",
                flush=True,
            )
        for line in FIXED:
            seconds, megabytes = command(line)
            print(f"| `{line}` | {seconds:.2f} | | {megabytes:.0f} | |", flush=True)

        from barsmith_server import running

        print("\n| Call | Small, ms | Large, ms |\n|---|---|---|")
        with running() as server, server.client() as client:
            small, large = (
                calls(file, accounts, client) for file, accounts in zip(files, (100, 1000), strict=True)
            )
            for name in small:
                times = (1000 * min(timeit.repeat(each[name], number=1, repeat=2)) for each in (small, large))
                print(f"| `{name}` | {' | '.join(f'{each:,.1f}' for each in times)} |", flush=True)


if __name__ == "__main__":
    main()
