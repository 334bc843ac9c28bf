"""The blocking client. Threads may share one, and their calls are then sent together."""

import math
import time
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import Any, Self

import grpc
from numpy.typing import ArrayLike

from barsmith.client.connection import DEFAULT_ADDRESS, RETRY_PAUSE, Connection, ModelInfo, can_retry, method
from barsmith.client.statuses import decision_of
from barsmith.runtime.batcher import Batcher
from barsmith.runtime.decision import Decision
from barsmith.runtime.halt import Halt
from barsmith.runtime.question import Question, pack

STREAM_INTERVAL = 0.05  # seconds between calls under which a stream is worth opening


class Stream:
    """Costs half as much as unary calls. Its one deadline serves as the deadline of each call."""

    def __init__(self, call: Callable[..., Any], deadline: float) -> None:
        self.deadline = deadline
        requests: SimpleQueue[Any] = SimpleQueue()
        self._requests, self._replies = requests, call(iter(requests.get, None), deadline)
        self._replies.add_done_callback(lambda _: requests.put(None))

    def exchange(self, batch: Any) -> Any:
        self._requests.put(batch)
        return next(self._replies)

    def close(self) -> None:
        self._replies.cancel()


class Client:
    """`options` are those of `Connection`: timeout, token, tls, ca, certificate, key."""

    def __init__(self, address: str = DEFAULT_ADDRESS, **options: Any) -> None:
        self.connection = Connection(address, **options)
        self._channel, self._metadata = self.connection.channel(grpc), self.connection.metadata
        self._list = self._method(self._channel.unary_unary, "ListModels")
        self._decide = self._method(self._channel.unary_unary, "DecideBatch")
        self._open_stream = self._method(self._channel.stream_stream, "DecideStream")
        self._batcher = Batcher(self._exchange)
        self._stream: Stream | None = None
        self._answered = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def models(self, model: str = "") -> list[ModelInfo]:
        """The details of every model, or of one such as `eur@live`."""
        return [ModelInfo.of(one) for one in self._listing(model)]

    def halt(self, model: str) -> Halt:
        """The halt of one model, such as `eur@live`, to watch between decisions."""
        return Halt(self._listing(model)[0].halt)

    def predict(self, model: str, bars: Any, *, account: ArrayLike | None = None, **options: Any) -> Decision:
        """The decision after the last of `bars`, as `Model.predict` makes it."""
        question = Question.about(model, self.models(model)[0].card, bars, account, **options)
        return self.decide_many([question])[0]

    def decide(self, model: str, *arrays: ArrayLike, **fields: Any) -> Decision:
        """The decision for bars, times, accounts and limits. The arguments are those of `Question.of`."""
        return self.decide_many([Question.of(model, *arrays, **fields)])[0]

    def decide_many(self, questions: Iterable[Question]) -> list[Decision]:
        """Many questions in as few messages as possible. The first refusal is raised."""
        asked = list(questions)
        replies = self._with_retries(lambda deadline: self._batcher([(one, deadline) for one in asked]))
        return [decision_of(reply) for reply in replies]

    def _listing(self, model: str) -> Any:
        request = ModelInfo.request(model)
        return self._with_retries(lambda end: self._list(request, end)).models

    def _exchange(self, items: list[tuple[Question, float]]) -> list[Any]:
        questions = (question for question, _ in items)
        soonest = min((deadline for _, deadline in items), default=0)  # the others will try again
        replies: list[Any] = []
        while len(replies) < len(items):
            replies += self._send(pack(questions), soonest).replies
            self._answered = time.monotonic()
        return replies

    def _send(self, batch: Any, deadline: float) -> Any:
        stream, self._stream = self._stream, None  # reused only after a reply, so none arrives late
        if stream and not 0 <= deadline - stream.deadline < self.connection.timeout / 10:
            stream.close()
            stream = None
        if stream is None and time.monotonic() - self._answered > STREAM_INTERVAL:
            return self._decide(batch, deadline)
        stream = stream or Stream(self._open_stream, deadline)
        answer, self._stream = stream.exchange(batch), stream
        return answer

    def _method(self, kind: Any, name: str) -> Callable[[Any, float], Any]:
        call, metadata = method(kind, name), self._metadata
        return lambda request, deadline: call(request, timeout=deadline - time.monotonic(), metadata=metadata)

    def _with_retries(self, attempt: Callable[[float], Any]) -> Any:
        deadline = time.monotonic() + self.connection.timeout
        while True:
            try:
                return attempt(deadline)
            except grpc.RpcError as failure:
                if not can_retry(failure, deadline - time.monotonic()):
                    raise self.connection.error(failure) from None
            time.sleep(RETRY_PAUSE)
