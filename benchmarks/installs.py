"""Installs the last commit as a wheel and from a git URL, each in a fresh environment outside the checkout.

Each must then run the demo, `mt5 install` and `plugins new`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import ROOT


def check(requirement: str, folder: Path, steps: list[str]) -> None:
    venv.create(folder / "env", with_pip=True)
    python = folder / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    (folder / "MQL5" / "Experts").mkdir(parents=True)
    for words in (
        ["pip", "install", "-q", "--no-compile", f"torch=={version('torch').partition('+')[0]}", requirement],
        ["barsmith", "demo", *steps],
        ["barsmith", "mt5", "install", "demo", "--terminal", "."],
        ["barsmith", "plugins", "new", "idea"],
    ):
        subprocess.run(
            [python, "-m", *words], cwd=folder, env=os.environ | {"BARSMITH_HOME": str(folder)}, check=True
        )
    assert list(folder.glob("MQL5/Experts/**/*.mq5")) and (folder / "idea" / "pyproject.toml").exists()
    print(f"Works: {requirement}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", help="a shorter demo")
    steps = ["--steps", given] if (given := parser.parse_args().steps) else []
    url = f"git+{ROOT.as_uri()}"
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", scratch, url], check=True
        )
        check(str(next(Path(scratch).glob("*.whl"))), Path(scratch, "from_wheel"), steps)
        check(url, Path(scratch, "from_git"), steps)


if __name__ == "__main__":
    main()
