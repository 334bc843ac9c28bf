"""Answers batches of requests, for every protocol."""

import contextlib
import logging
import time
from threading import Event, Thread
from typing import Any

from barsmith.client.statuses import status_of
from barsmith.core.errors import BarsmithError, CorruptError, InputError
from barsmith.core.storage import home
from barsmith.registry.halts import any_card, halt_behind, halt_of
from barsmith.registry.versions import LATEST, Registry, Version
from barsmith.runtime.card import Card
from barsmith.runtime.inference import halted_reply
from barsmith.runtime.question import MAX_NAME_LENGTH, Question, unpack
from barsmith_proto import v1
from barsmith_server import metrics
from barsmith_server.cuda import check_cuda
from barsmith_server.journal import Journal
from barsmith_server.logs import Throttled, log
from barsmith_server.model_cache import ModelCache
from barsmith_server.settings import Settings

REFRESH_SECONDS = 0.25
MAX_REASON_LENGTH = 600  # a status must fit in a header
SPEC_FIELDS = {"digits", "contract_size", "min_lot", "max_lot", "lot_step", "stops_level", "profit_currency"}


class Engine:
    def __init__(self, settings: Settings) -> None:
        if settings.device == "cuda":
            check_cuda()
        self.registry = Registry()
        self.cache = ModelCache(self.registry, settings.device, settings.max_models)
        self.warn = Throttled()
        size = settings.journal_mb * 1_000_000
        self._journal = Journal(home().resolve(), size, settings.workers) if size else None
        self._closing = Event()
        self._watcher = Thread(target=self._watch, name="barsmith-swap", daemon=True)
        self._watcher.start()

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        if self._journal:
            self._journal.close()

    def preload(self) -> None:
        """Load what aliases point at, so that the first burst does not wait. A bad model is skipped."""
        for name in self.registry.names():
            try:
                for alias in self.registry.aliases(name):
                    if len(self.cache.followed()) < self.cache.capacity:
                        self.cache.get(f"{name}@{alias}")
            except (BarsmithError, OSError) as error:
                log("load_failed", logging.ERROR, model=name, reason=str(error))

    def decide(self, batch: Any, wire: bytes | None = None) -> Any:
        """The `BatchReply` to a `Batch`. `wire` is the batch's bytes, if the caller has them."""
        began, journal, kept = time.perf_counter(), self._journal, b""
        if journal:
            journal.expect()
        try:
            replies = self._replies(unpack(batch))
            answer = v1.BatchReply(replies=replies)
            if any(reply.id for reply in replies):
                wire, kept = wire or batch.SerializeToString(), answer.SerializeToString()
        finally:
            try:
                if journal:
                    journal.write(wire or b"", kept)
            except OSError as error:  # a full disk must not stop trading
                metrics.JOURNAL_FAILURES.inc()
                self.warn("journal_failed", reason=str(error))
        metrics.SECONDS.observe(time.perf_counter() - began)
        return answer

    def listing(self, model: str = "") -> list[Any]:
        """A `ModelInfo` for one reference, or for every alias and latest version, as they answer now."""
        if model:
            return [self._described(model)]
        infos = []
        for name in self.registry.names():
            for version in {*self._aliases(name).values()}:
                with contextlib.suppress(CorruptError):
                    infos.append(self._info(version, version.manifest.card))
        return sorted(infos, key=lambda info: (info.name, info.version))

    def _described(self, model: str) -> Any:
        """Clients watch for a halt here, so a halt is reported even if the version does not load."""
        try:
            loaded = self.cache.get(model)
            return self._info(loaded.version, loaded.card)
        except Exception:
            name, halt = halt_behind(model, self.registry)
            if not halt:
                raise
        card = any_card(name, model.partition("@")[2], self.registry)
        return v1.ModelInfo(name=name, halt=halt, **_card_fields(card) if card else {"bars": 1})

    def _replies(self, questions: list[Question]) -> list[Any]:
        by_model: dict[str, list[int]] = {}
        for row, question in enumerate(questions):
            by_model.setdefault(question.model, []).append(row)
        replies: list[Any] = [None] * len(questions)
        for model, rows in by_model.items():
            for row, reply in zip(rows, self._answer(model, [questions[row] for row in rows]), strict=True):
                if isinstance(reply, BarsmithError):
                    replies[row] = self._refusal(reply, questions[row])
                    continue
                if reply.blocked:
                    self._warn_of("blocked", questions[row], reply.blocked)
                if self._journal and _can_be_replayed(questions[row], reply):
                    reply.id = self._journal.next_id()
                replies[row] = reply
        return replies

    def _answer(self, model: str, questions: list[Question]) -> list[Any]:
        try:
            return self.cache.get(model).answer(questions)
        except BarsmithError as error:
            failure = error.with_traceback(None)
        except Exception:  # the other models in this batch still get their answers
            log("fault", logging.ERROR, trace=True, model=model[:MAX_NAME_LENGTH])
            failure = BarsmithError("The server failed on this model; its log has the cause.")
        name, halt = halt_behind(model, self.registry)
        return [halted_reply(one, halt, name) if halt else failure for one in questions]

    def _refusal(self, error: BarsmithError, question: Question) -> Any:
        status, reason = status_of(error), str(error)[:MAX_REASON_LENGTH]
        metrics.REFUSALS.labels(status.name).inc()
        self._warn_of("refused", question, reason)
        return v1.DecideReply(error_code=status.value[0], error=reason)

    def _warn_of(self, event: str, question: Question, reason: str) -> None:
        model, label = question.model[:MAX_NAME_LENGTH], question.label[:MAX_NAME_LENGTH]
        self.warn(event, model=model, label=label, reason=reason)

    def _aliases(self, name: str) -> dict[str, Version]:
        followed, found = self.cache.followed(), {}
        with contextlib.suppress(BarsmithError):
            found[LATEST] = self.registry.resolve(name)
            for alias in self.registry.aliases(name):
                found[alias] = self.registry.resolve(f"{name}@{alias}")
        return {
            alias: loaded.version if (loaded := followed.get(f"{name}@{alias}")) else version
            for alias, version in found.items()
        }

    def _info(self, version: Version, card: Card) -> Any:
        devices = {loaded.version: str(loaded.runner) for loaded in self.cache.followed().values()}
        return v1.ModelInfo(
            name=version.name,
            version=version.number,
            aliases=sorted(alias for alias, its in self._aliases(version.name).items() if its == version),
            halt=halt_of(version.name, self.registry),
            device=devices.get(version, ""),
            **_card_fields(card),
        )

    def _watch(self) -> None:
        while not self._closing.wait(REFRESH_SECONDS):
            try:
                self.cache.refresh()
            except Exception:  # this thread must go on, or promotions and rollbacks would be missed
                log("fault", logging.ERROR, trace=True)


def _card_fields(card: Card) -> dict[str, Any]:
    """The fields of `ModelInfo` that come from the card."""
    return card.symbol.model_dump(include=SPEC_FIELDS) | {
        "symbol": card.symbol.name,
        "timeframe": card.timeframe,
        "clock": card.clock,
        "bars": card.window,
        "extra_names": card.extras,
        "algorithm": card.algorithm,
        "card": card.model_dump_json(),
    }


def _can_be_replayed(question: Question, reply: Any) -> bool:
    """A halt is also sent for a malformed request, or when no version loads. Neither can be replayed."""
    try:
        if reply.halt:
            question.check_form()
    except InputError:
        return False
    return bool(reply.version)
