"""The latest decisions exactly as they were asked and answered, so that any of them can be replayed.

Each process appends to a file of its own: a header, then for each message its time, two lengths, the `Batch`
and the `BatchReply`. The oldest files are deleted to keep the folder within its size. A message of over half
that size is not kept, as it would push out most of the others.
"""

import contextlib
import errno
import itertools
import os
import secrets
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from threading import Lock
from typing import BinaryIO, NamedTuple

from google.protobuf.message import DecodeError

from barsmith.core.errors import CorruptError, NotFoundError
from barsmith.runtime.decision import Decision
from barsmith.runtime.question import Question, unpack
from barsmith_proto import v1

JOURNAL_FORMAT = 1
MAGIC = b"barsmith journal "
HEADER = MAGIC + b"%d\n" % JOURNAL_FORMAT
RECORD = struct.Struct("<dII")
FILES_PER_WORKER = 16
BUFFER = 256 << 10


class Journal:
    def __init__(self, home: Path, limit: int, workers: int = 1) -> None:
        self._folder, self._file_size = home / "journal", limit // (FILES_PER_WORKER * workers)
        self._kept = limit - self._file_size * workers  # leaves room for each worker's open file
        self._largest = limit // 2
        self._writer = secrets.token_hex(4)
        self._decisions, self._files = itertools.count(1), itertools.count(1)
        self._lock = Lock()
        self._file: BinaryIO | None = None
        self._expected, self._size, self._written = 0, 0, 0.0

    def next_id(self) -> str:
        return f"{self._writer}-{next(self._decisions)}"

    def expect(self) -> None:
        """Say that a call to `write` will follow."""
        with self._lock:
            self._expected += 1

    def write(self, asked: bytes, answered: bytes) -> None:
        """An empty answer is not kept. The last of concurrent callers flushes for them all."""
        size = RECORD.size + len(asked) + len(answered)
        with self._lock:
            self._expected -= 1
            try:
                if answered and size <= self._largest:
                    head = RECORD.pack(time.time(), len(asked), len(answered))
                    self._file_for(size).writelines((head, asked, answered))
                if self._file and not self._expected:
                    self._file.flush()
            except OSError:
                self._close()  # nothing may follow half a record
                raise
        if answered and size > self._largest:
            raise OSError(
                errno.EFBIG, f"A message of {size:,} bytes is over half the journal: raise --journal-mb"
            )

    def close(self) -> None:
        with self._lock:
            self._close()

    def _close(self) -> None:
        file, self._file = self._file, None
        if file:
            with contextlib.suppress(OSError):  # a full disk has been reported by now
                file.close()

    def _file_for(self, size: int) -> BinaryIO:
        now = time.monotonic()
        quiet, self._written = now - self._written > 1, now
        self._size += size
        # While this worker was quiet, another may have pruned its file.
        if (
            self._file
            and self._size <= self._file_size
            and (not quiet or os.fstat(self._file.fileno()).st_nlink)
        ):
            return self._file
        self._close()
        self._size = len(HEADER) + size
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._prune(self._kept - max(0, self._size - self._file_size))
        self._file = (self._folder / f"{self._writer}-{next(self._files):08}.journal").open("xb", BUFFER)
        self._file.write(HEADER)
        return self._file

    def _prune(self, room: int) -> None:
        total = 0
        for path, size in _newest_first(self._folder):
            # A file from a run with a larger limit may be too big by itself, and then only it is deleted.
            total += size if size <= self._kept else 0
            if max(total, size) > room:
                with contextlib.suppress(OSError):  # Windows keeps a file that someone has open
                    path.unlink()


class Entry(NamedTuple):
    time: float
    question: Question
    decision: Decision


def entries(home: Path, writer: str = "") -> Iterator[Entry]:
    """Every decision that is still kept, or those of one process."""
    for path, _ in reversed(_newest_first(home / "journal")):
        if path.name.startswith(writer):
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                yield from _read(file, path)


def find(home: Path, decision: str) -> Entry:
    for entry in entries(home, decision.partition("-")[0]):
        if entry.decision.id == decision:
            return entry
    raise NotFoundError(
        f"The journal holds no decision {decision!r}; `barsmith journal list` shows the latest."
    )


def _read(file: BinaryIO, path: Path) -> Iterator[Entry]:
    """Stops where a crash cut the file short."""
    header, size = file.read(len(HEADER)), os.fstat(file.fileno()).st_size
    if header != HEADER and header.startswith(MAGIC) and len(header) == len(HEADER):
        raise CorruptError(f"{path} has a format that needs a newer Barsmith.")
    while header == HEADER and file.tell() + RECORD.size <= size:
        moment, asked, answered = RECORD.unpack(file.read(RECORD.size))
        if file.tell() + asked + answered > size:
            return
        try:
            batch = v1.Batch.FromString(file.read(asked))
            answer = v1.BatchReply.FromString(file.read(answered))
        except DecodeError:
            return
        for question, reply in zip(unpack(batch), answer.replies, strict=False):
            if reply.id:
                yield Entry(moment, question, Decision(reply))


def _newest_first(folder: Path) -> list[tuple[Path, int]]:
    files = []
    for path in folder.glob("*.journal"):
        with contextlib.suppress(FileNotFoundError):
            state = path.stat()
            files.append((state.st_mtime_ns, path, state.st_size))
    return [(path, size) for _, path, size in sorted(files, reverse=True)]
