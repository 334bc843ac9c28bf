"""Writes `home-0.1.0.zip`: what a user of that release would have stored. Run it with that release installed.

    python make_home.py home-0.1.0.zip

The archive holds `home/`, the simulated bars, a plugin, a dataset, two packs and `facts.json`.
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from contextlib import chdir, nullcontext, suppress
from pathlib import Path

import pandas as pd

import barsmith
from barsmith.learn.progress import Progress
from barsmith_server import running

PLUGIN = '''"""A rule that fades the move of the last `lag` bars."""

from barsmith import hookimpl
from barsmith.learn import Trainer, TrainerConfig
from barsmith.policy import Policy


class Settings(TrainerConfig):
    lag: int = 2
    gain: float = 1.0
    window: int | None = 64


class Fade(Policy):
    def __init__(self, config):
        super().__init__()
        self.lag, self.gain = config.lag, config.gain

    def encode(self, bars):
        return (self.gain * (bars.close[:, -1 - self.lag] - bars.close[:, -1])).tanh()


class Rule(Trainer):
    def train(self, session):
        return Fade(self.config)


@hookimpl
def register_trainers(register):
    register("fade", Rule, config=Settings)
'''
TD3 = {"members": 2, "history": 4, "hidden": "8", "encoder.hidden": "8", "round_steps": 20}
TD3 |= {"min_evidence": -100}


class StopHalfWay(Progress):
    def bar(self, name, done, total):
        return nullcontext(lambda step, score: setattr(self, "stopping", step >= total // 2))


def cli(*words):
    command = [sys.executable, "-m", "barsmith", *words, "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def edge_that_dies():
    """2,000 bars with a strong edge, then 1,500 with the opposite one."""
    early, late = (barsmith.simulated_bars(3500, strength=strength) for strength in (0.3, -0.3))
    prices = ["open", "high", "low", "close"]
    late[prices] = (late[prices] * early["open"].iloc[2000] / late["open"].iloc[2000]).round(5)
    return pd.concat([early[:2000], late[2000:]])


def fill_home():
    Path("fade.py").write_text(PLUGIN)
    bars = edge_that_dies()
    bars.to_csv(file := "EURUSD_H1.csv")
    at, verdicts = bars.index, {}
    usual = {"plugins": ["fade.py"], "progress": False, "device": "cpu"}

    def rule(name, gain, *tests):
        barsmith.train("fade", file, name=name, end=at[1000], settings={"gain": gain}, **usual)
        results = [
            barsmith.backtest(name, file, **{"start": at[1000], "end": at[2000]} | each) for each in tests
        ]
        verdicts[name] = [result.verdict for result in results]

    def walk(name, stop, **options):
        result = barsmith.walkforward("fade", bars[:stop], name=name, folds=1, jobs=1, **usual | options)
        verdicts.setdefault(name, []).append(result.verdict)

    rule("good", 1.0, {})
    rule("cheap", 1.1, {"spread": 0, "swap": 0})
    rule("stressed", 1.2, {}, {"commission": 60})
    rule("lucky", 1.3, *({"start": at[k], "end": at[k + 480]} for k in range(1500, 3000, 480)))
    walk("steady", 1700, train_bars=500)
    walk("dying", 2000, train_bars=600)
    verdicts["dying"].append(barsmith.retrain("dying", bars, plugins=["fade.py"], progress=False).verdict)
    walk("twin", 1900, train_bars=400)
    walk("twin", 1900, train_bars=400, commission=60)

    offline = {"name": "stopped", "end": at[1000], "settings": TD3, "steps": 80, "device": "cpu"}
    barsmith.collect(
        "random", file, out="random.parquet", end=at[1000], settings={"episodes": 2}, progress=False
    )
    barsmith.train("td3", file, dataset="random.parquet", **offline | {"name": "td3", "progress": False})
    with suppress(KeyboardInterrupt):
        barsmith.train("td3", file, dataset="random.parquet", progress=StopHalfWay(False), **offline)

    cli("models", "promote", "good@1")
    barsmith.train("fade", file, name="good", end=at[1000], settings={"lag": 3}, **usual)
    cli("models", "promote", "good@2", "--force")
    cli("models", "promote", "good@2", "--force", "--alias", "Demo")
    cli("models", "halt", "lucky", "--flatten")
    cli("models", "pack", "good@1")
    cli("models", "pack", "steady@1")
    with running(device="cpu", journal_mb=1) as server, server.client() as client:
        served = client.predict("td3@1", bars[:2000])
    token = cli("tokens", "create", "vps")["token"]
    facts = {"verdicts": verdicts, "token": token, "decision": served.id, "orders": served.orders.tolist()}
    Path("facts.json").write_text(json.dumps(facts, indent=1))


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory(prefix="barsmith-") as folder, chdir(folder):
        os.environ["BARSMITH_HOME"] = str(Path(folder, "home"))
        fill_home()
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path().rglob("*")):
                if path.is_file() and path.suffix != ".pyc":
                    archive.write(path)
