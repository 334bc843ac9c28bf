"""Structured logs: an event and its fields on one line. Values are JSON, so a client cannot forge a line."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

LOGGER = logging.getLogger("barsmith.server")
LOGGER.addHandler(logging.NullHandler())


def log(event: str, level: int = logging.INFO, *, trace: bool = False, **fields: object) -> None:
    LOGGER.log(level, event, exc_info=trace, extra={"fields": fields})


class Throttled:
    """Warnings that clients can cause: a few a second, with a count of those left out."""

    def __init__(self, per_second: int = 5) -> None:
        self._limit, self._second, self._count, self._skipped = per_second, 0, 0, 0

    def __call__(self, event: str, **fields: object) -> None:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._count = second, 0
        self._count += 1
        if self._count > self._limit:
            self._skipped += 1
            return
        skipped, self._skipped = self._skipped, 0
        log(event, logging.WARNING, trace=False, **fields, **({"skipped": skipped} if skipped else {}))


class LineFormatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": moment, "level": record.levelname.lower(), "event": record.getMessage()}
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["trace"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(head | {"process": record.process} | fields, default=str)
        return " ".join([*head.values(), *(f"{k}={json.dumps(v, default=str)}" for k, v in fields.items())])


@contextmanager
def logging_to_stderr(as_json: bool) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter(as_json))
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
