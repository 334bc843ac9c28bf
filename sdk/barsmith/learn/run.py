"""A run's folder: what it was asked to do, and a checkpoint for each stage.

    runs/NAME/KEY-RANDOM/run.json, STAGE.safetensors

The key is a hash of the recipe and the bars. No run overwrites another.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from barsmith.core import storage
from barsmith.core.errors import CorruptError, InputError, NotFoundError
from barsmith.core.storage import RUN_FILE, discard, read_file, read_versioned, runs_of, write_atomically
from barsmith.learn.recipe import Recipe, flattened, upgraded
from barsmith.market.clocks import clock
from barsmith.market.market import Market

CHECKPOINT_FORMAT = 2
FINISHED_FILE = "finished"


@dataclass(frozen=True)
class Run:
    folder: Path | None = None
    """None for a run that keeps no checkpoints."""
    read_only: bool = False
    """Stages stop at their checkpoints, to export what a run has so far."""

    @property
    def old_calendar(self) -> bool:
        """Whether the run began in format 1, whose feature `time` did not follow the calendar."""
        if not self.folder or not (self.folder / RUN_FILE).exists():
            return False
        described = describe(self.folder)
        return bool(described["format"] == 1 or described["old_calendar"])

    def save(self, stage: str, groups: Mapping[str, Mapping[str, Tensor]], facts: dict[str, Any]) -> None:
        if self.folder and not self.read_only:
            write_atomically(self.folder / f"{stage}.safetensors", packed(groups, facts))

    def load(self, stage: str) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        if not self.folder or not (path := self.folder / f"{stage}.safetensors").exists():
            return None
        content = read_file(path)  # not mapped, since Windows cannot replace a mapped file
        try:
            tensors = load(content)
        except SafetensorError:
            raise CorruptError(f"The checkpoint {path} is damaged; train again without --resume.") from None
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        facts = read_versioned(
            header["__metadata__"]["barsmith"], CHECKPOINT_FORMAT, f"The checkpoint {path}"
        )
        return dict(sorted(tensors.items())), facts


def packed(groups: Mapping[str, Mapping[str, Tensor]], facts: dict[str, Any]) -> bytes:
    named = ((f"{group}/{name}", tensor) for group, held in groups.items() for name, tensor in held.items())
    tensors = {name: tensor.detach().cpu().clone() for name, tensor in named}
    return save(tensors, {"barsmith": json.dumps({"format": CHECKPOINT_FORMAT, **facts})})


def section(tensors: Mapping[str, Tensor], group: str) -> dict[str, Tensor]:
    return {name.removeprefix(f"{group}/"): t for name, t in tensors.items() if name.startswith(f"{group}/")}


def identity(recipe: Recipe, market: Market) -> dict[str, Any]:
    """What must stay the same for a run to continue. The number of steps may grow."""
    recipe_keys = recipe.dump()
    settings = recipe_keys.pop("settings")
    terms = market.terms.model_dump(mode="json", exclude={"symbol"})
    symbol = market.symbol.model_dump(mode="json")
    bars = {"symbol": symbol, "clock": market.bars.clock.name, "bars": market.fingerprint}
    return {key: value for key, value in flattened(recipe_keys | settings | terms | bars) if key != "steps"}


def describe(folder: Path) -> dict[str, Any]:
    return read_versioned(read_file(folder / RUN_FILE), CHECKPOINT_FORMAT, f"The run in {folder}")


@contextmanager
def open_run(
    name: str, recipe: Recipe, market: Market, resume: bool, sources: dict[str, Any]
) -> Iterator[Run]:
    """`sources` says where the bars and plugin files are, so that the run can be exported later."""
    ours = identity(recipe, market)
    key, alike = _key(ours), runs_like(name, ours) if resume else []
    if resume and not alike:
        raise _nothing_to_resume(name, ours)
    # A forgotten --resume starts a second run, and the next --resume takes the one with more steps.
    fresh = storage.home() / "runs" / name / f"{key}-{token_hex(3)}"
    folder = max(alike, key=_steps_taken) if resume else fresh
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock", timeout=0).acquire()
    except Timeout:
        raise InputError(f"Another process is still training this run of '{name}'.") from None
    try:
        with lock:
            storage.remove_file(folder / FINISHED_FILE)
            described = {"format": CHECKPOINT_FORMAT, "identity": ours, "recipe": recipe.dump(), **sources}
            described["old_calendar"] = Run(folder).old_calendar
            write_atomically(folder / RUN_FILE, json.dumps(described, indent=1, default=str))
            yield Run(folder)
            for other in runs_of(name):  # their versions are in the registry; unfinished runs stay
                if (other / FINISHED_FILE).exists():
                    discard(other)
            (folder / FINISHED_FILE).touch()
    except Exception:
        if not any(folder.glob("*.safetensors")):
            discard(folder)
        raise


def _key(identity: dict[str, Any]) -> str:
    return storage.sha256(json.dumps(identity, sort_keys=True).encode())[:12]


def runs_like(name: str, ours: dict[str, Any]) -> list[Path]:
    def alike(folder: Path) -> bool:
        try:
            return _difference(ours, folder) is None
        except CorruptError:
            return folder.name.startswith(_key(ours))

    return list(filter(alike, runs_of(name)))


def _difference(ours: dict[str, Any], folder: Path) -> str | None:
    """A setting that did not exist when the run began is no difference."""
    described = describe(folder)
    theirs = described["identity"] | dict(flattened(upgraded(described["recipe"])["settings"]))
    theirs["clock"] = clock(theirs["clock"]).name  # on Windows, release 0.1.0 kept a time zone as typed
    key = next((key for key in theirs if ours.get(key) != theirs[key]), None)
    return key and ("other bars" if key == "bars" else f"{key} = {theirs[key]}, not {ours.get(key)}")


def _steps_taken(folder: Path) -> int:
    checkpoints = (Run(folder).load(file.stem) for file in folder.glob("*.safetensors"))
    return sum(checkpoint[1]["step"] for checkpoint in checkpoints if checkpoint)


def _nothing_to_resume(name: str, ours: dict[str, Any]) -> Exception:
    if not (runs := runs_of(name)):
        return NotFoundError(f"'{name}' has no run to resume; leave out --resume to start one.")
    difference = _difference(ours, runs[-1])
    return InputError(
        f"The last run of '{name}' used {difference}; resume with the same command, or leave out --resume."
    )
