"""The client for ordinary code. Threads may share one, and their calls then travel together."""

import time
from collections.abc import Callable, Iterable
from typing import Any, Self

import grpc
from numpy.typing import ArrayLike

from barsmith.client.connection import DEFAULT_ADDRESS, PASSING, PAUSE, Connection, ModelInfo, method
from barsmith.client.statuses import decision_of
from barsmith.decide.batcher import Batcher
from barsmith.decide.decision import Decision
from barsmith.decide.question import Question, pack
from barsmith_proto import v1


class Client:
    """`options` are those of `Connection`: timeout, token, tls, ca, certificate, key."""

    def __init__(self, address: str = DEFAULT_ADDRESS, **options: Any) -> None:
        self.connection = Connection(address, **options)
        self._channel, self._metadata = self.connection.channel(grpc), self.connection.metadata
        self._decide = method(self._channel.unary_unary, "DecideBatch")
        self._list = method(self._channel.unary_unary, "ListModels")
        self._batcher = Batcher(self._exchange)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def models(self, model: str = "") -> list[ModelInfo]:
        """What each model needs, or what one such as `eur@live` does."""
        request = v1.ListModelsRequest(model=model)
        listing = self._persist(lambda deadline: self._call(self._list, request, deadline))
        return [ModelInfo.of(info) for info in listing.models]

    def predict(self, model: str, bars: Any, *, account: ArrayLike | None = None, **options: Any) -> Decision:
        """The decision after the last of `bars`, as `Model.predict` makes it."""
        question = Question.about(model, self.models(model)[0].card, bars, account, **options)
        return self.decide_many([question])[0]

    def decide(self, model: str, *arrays: ArrayLike, **fields: Any) -> Decision:
        """The decision on bars, times, accounts and limits. The arguments are those of `Question.of`."""
        return self.decide_many([Question.of(model, *arrays, **fields)])[0]

    def decide_many(self, questions: Iterable[Question]) -> list[Decision]:
        """Many questions in as few messages as they fit. The first refusal is raised."""
        asked = list(questions)
        replies = self._persist(lambda deadline: self._batcher([(one, deadline) for one in asked]))
        return [decision_of(reply) for reply in replies]

    def _exchange(self, items: list[tuple[Question, float]]) -> list[Any]:
        questions = (question for question, _ in items)
        replies: list[Any] = []
        while len(replies) < len(items):
            soonest = min(deadline for _, deadline in items)  # the others will try again
            replies += self._call(self._decide, pack(questions), soonest).replies
        return replies

    def _call(self, call: Any, request: Any, deadline: float) -> Any:
        return call(request, timeout=deadline - time.monotonic(), metadata=self._metadata)

    def _persist(self, attempt: Callable[[float], Any]) -> Any:
        deadline = time.monotonic() + self.connection.timeout
        while True:
            try:
                return attempt(deadline)
            except grpc.RpcError as failure:
                if failure.code() not in PASSING or time.monotonic() + 2 * PAUSE > deadline:
                    raise self.connection.error(failure) from None
            time.sleep(PAUSE)
