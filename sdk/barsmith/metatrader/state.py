"""What must survive a restart of the bridge, in one file per account, symbol and magic number."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from barsmith.core.errors import CorruptError, InputError
from barsmith.core.storage import home, read_file, read_versioned, sha256, write_atomically
from barsmith.metatrader.terminal import Terminal

STATE_FORMAT = 1


class Goal(BaseModel):
    lots: float = 0.0
    to_open: float = 0.0
    """Lots still to open. Cleared before an order is sent, and restored only if it surely was not filled."""
    take: float = 0.0
    stop: float = 0.0


class PendingFill(BaseModel):
    """After an order, no other is sent until `side` holds `lots` or the time `until` has passed."""

    side: int
    lots: float
    until: int


class State(BaseModel):
    format: int = STATE_FORMAT
    bar: int = 0
    stage: Literal["idle", "deciding", "trading"] = "idle"
    deadline: int = 0
    day: int = 0
    day_equity: float = 0.0
    stopped: bool = False
    goals: list[Goal] = [Goal(), Goal()]
    awaited: PendingFill | None = None
    path: Path | None = Field(default=None, exclude=True)
    """None in a dry run, which saves nothing."""

    def save(self) -> bool:
        """False if it failed. It does not raise, since positions must close even on a full disk."""
        try:
            if self.path:
                write_atomically(self.path, self.model_dump_json())
        except OSError:
            return False
        return True


@contextmanager
def locked_state(terminal: Terminal, magic: int) -> Iterator[State]:
    """The saved state, locked so that a second copy of the strategy cannot double its orders."""
    account = terminal.account()
    where = sha256(f"{account.server}/{terminal.symbol}".encode())[:8]
    path = home() / "bridge" / f"{account.login}-{magic}-{where}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path.with_suffix(".lock"), blocking=False).acquire()
    except Timeout:
        raise InputError(
            f"Another `mt5 run` already trades {terminal.symbol} with this magic number."
        ) from None
    with lock:
        yield _read(path)


def _read(path: Path) -> State:
    stored = read_versioned(read_file(path), STATE_FORMAT, str(path)) if path.exists() else {}
    try:
        return State.model_validate(stored | {"path": path})
    except ValidationError:
        raise CorruptError(f"{path} is damaged: it is not the JSON that Barsmith wrote.") from None
