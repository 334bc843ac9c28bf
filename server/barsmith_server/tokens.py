"""Bearer tokens. `tokens.json` holds only their hashes; while it exists, every call needs one."""

import json
import math
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from barsmith.core.config import suggest
from barsmith.core.errors import CorruptError, InputError, NotFoundError
from barsmith.core.storage import (
    CALL_RETRY_SECONDS,
    checked_name,
    read_file,
    read_versioned,
    remove_file,
    retried,
    sha256,
    write_atomically,
)

TOKENS_FORMAT = 1
CACHE_SECONDS = 0.02  # a server checks the file at most this often
Stored = dict[str, dict[str, str]]


def new_token() -> str:
    return f"bsm_{secrets.token_hex(24)}"


class Tokens:
    def __init__(self, home: Path) -> None:
        self.path = home / "tokens.json"

    def read(self) -> Stored:
        try:
            return self.parse(read_file(self.path))
        except FileNotFoundError:
            return {}

    def parse(self, content: bytes) -> Stored:
        try:
            stored = read_versioned(content, TOKENS_FORMAT, str(self.path))["tokens"]
            return {
                name: {key: str(one[key]) for key in ("sha256", "created")} for name, one in stored.items()
            }
        except (KeyError, TypeError, AttributeError):
            raise CorruptError(f"{self.path} is damaged: it holds no list of tokens.") from None

    def create(self, name: str) -> str:
        checked_name(name, "token")
        token = new_token()
        with self._editing() as stored:
            if name in stored:
                raise InputError(f"There is already a token '{name}'; revoke it first.")
            created = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
            stored[name] = {"sha256": sha256(token.encode()), "created": created}
        return token

    def revoke(self, name: str) -> None:
        """Revoking the last one locks the server rather than opening it."""
        with self._editing() as stored:
            if stored.pop(name, None) is None:
                raise NotFoundError(f"There is no token '{name}'{suggest(name, stored)}")

    def turn_off(self) -> None:
        remove_file(self.path)
        time.sleep(2 * CACHE_SECONDS)

    @contextmanager
    def _editing(self) -> Iterator[Stored]:
        from filelock import FileLock  # slow to import, and a server does not need it

        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(".tokens.lock")):
            stored = self.read()
            yield stored
            write_atomically(self.path, json.dumps({"format": TOKENS_FORMAT, "tokens": stored}, indent=1))
        time.sleep(2 * CACHE_SECONDS)  # so that the change holds everywhere once this returns


class Snapshot(NamedTuple):
    time: float
    stamp: tuple[int, ...] | None
    hashes: set[str] | None
    """None if no token is needed."""


class Authenticator:
    """Checks calls against the current tokens file. If the file cannot be read, it refuses every call."""

    def __init__(self, tokens: Tokens, always: bool) -> None:
        self.own_token = new_token()  # for clients in the server's own process
        self._tokens, self._always = tokens, always
        self._snapshot = Snapshot(-math.inf, None, set())

    def admits(self, metadata: Iterable[tuple[str, str | bytes]]) -> bool:
        snapshot = self._snapshot
        if (now := time.monotonic()) - snapshot.time > CACHE_SECONDS:
            snapshot = self._snapshot = self._reload(now, snapshot)
        if snapshot.hashes is None:
            return True
        scheme, _, token = str(dict(metadata).get("authorization", "")).partition(" ")
        digest = sha256(token.strip().encode(errors="replace"))
        return scheme.lower() == "bearer" and digest in snapshot.hashes

    def _reload(self, now: float, before: Snapshot) -> Snapshot:
        path = self._tokens.path
        try:
            file = retried(path.stat, CALL_RETRY_SECONDS)
            if (stamp := (file.st_ino, file.st_mtime_ns, file.st_size)) == before.stamp:
                return before._replace(time=now)
            stored = self._tokens.parse(retried(path.read_bytes, CALL_RETRY_SECONDS))
        except FileNotFoundError:
            return Snapshot(now, None, set() if self._always else None)
        except (OSError, CorruptError):
            return Snapshot(now, None, set())
        hashes = {one["sha256"] for one in stored.values()}
        return Snapshot(now, stamp, hashes | {sha256(self.own_token.encode())})
