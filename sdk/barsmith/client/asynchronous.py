"""The client for asyncio. Concurrent calls are sent as one message on a stream."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import grpc
from grpc import StatusCode
from numpy.typing import ArrayLike

from barsmith.client.connection import DEFAULT_ADDRESS, RETRY_PAUSE, Connection, ModelInfo, can_retry, method
from barsmith.client.statuses import ServerError, decision_of
from barsmith.runtime.decision import Decision
from barsmith.runtime.halt import Halt
from barsmith.runtime.question import Question, pack

STREAMS = 2  # one message is packed or unpacked while the other is answered


class Call(NamedTuple):
    question: Question
    reply: asyncio.Future[Any]
    deadline: float


class Stream:
    """One message at a time. The stream is reused only after a reply, so no call gets a late reply."""

    def __init__(self, channel: Any, metadata: Any) -> None:
        self._open = partial(method(channel.stream_stream, "DecideStream"), metadata=metadata)
        self._plain = partial(method(channel.unary_unary, "DecideBatch"), metadata=metadata)
        self._stream: Any = None

    async def exchange(self, batch: Any) -> Any:
        stream, self._stream = self._stream or self._open(), None
        try:
            with contextlib.suppress(asyncio.InvalidStateError, grpc.RpcError):
                await stream.write(batch)
                if (answer := await stream.read()) is not grpc.aio.EOF:
                    self._stream = stream
                    return answer
        finally:
            if self._stream is None:
                stream.cancel()
        # A failed write hides why the stream ended. A unary call gets an answer or a clear error.
        return await self._plain(batch)


class AsyncClient:
    """`Client`'s calls as coroutines. It belongs to the event loop in which it is first used."""

    def __init__(self, address: str = DEFAULT_ADDRESS, **options: Any) -> None:
        self.connection = Connection(address, **options)
        self._metadata = self.connection.metadata
        self._channel: Any = None
        self._queue: asyncio.Queue[Call] = asyncio.Queue()
        self._senders: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        for sender in self._senders:
            sender.cancel()
        await asyncio.gather(*self._senders, return_exceptions=True)
        _fail([self._queue.get_nowait() for _ in range(self._queue.qsize())], _closed())
        if self._channel:
            await self._channel.close()
        self._channel, self._senders = None, []

    async def models(self, model: str = "") -> list[ModelInfo]:
        return [ModelInfo.of(info) for info in await self._listing(model)]

    async def halt(self, model: str) -> Halt:
        return Halt((await self._listing(model))[0].halt)

    async def _listing(self, model: str) -> Any:
        call = method(self._open().unary_unary, "ListModels")
        options = {"timeout": self.connection.timeout, "metadata": self._metadata, "wait_for_ready": True}
        try:
            return (await call(ModelInfo.request(model), **options)).models
        except grpc.RpcError as failure:
            raise self.connection.error(failure) from None

    async def predict(
        self, model: str, bars: Any, *, account: ArrayLike | None = None, **options: Any
    ) -> Decision:
        card = (await self.models(model))[0].card
        question = await asyncio.to_thread(Question.about, model, card, bars, account, **options)
        return decision_of(await self._ask(question))

    async def decide(self, model: str, *arrays: ArrayLike, **fields: Any) -> Decision:
        return decision_of(await self._ask(Question.of(model, *arrays, **fields)))

    async def decide_many(self, questions: Iterable[Question]) -> list[Decision]:
        return [decision_of(reply) for reply in await asyncio.gather(*map(self._ask, questions))]

    def _open(self) -> Any:
        if self._channel is None:
            self._channel = self.connection.channel(grpc.aio)
            self._senders = [asyncio.create_task(self._send()) for _ in range(STREAMS)]
        return self._channel

    def _ask(self, question: Question) -> asyncio.Future[Any]:
        self._open()
        loop = asyncio.get_running_loop()
        call = Call(question, loop.create_future(), loop.time() + self.connection.timeout)
        self._queue.put_nowait(call)
        return call.reply

    async def _send(self) -> None:
        stream, loop = Stream(self._channel, self._metadata), asyncio.get_running_loop()
        calls: list[Call] = []
        try:
            while True:
                calls = calls or [await self._queue.get()]
                try:
                    async with asyncio.timeout_at(calls[0].deadline):
                        replies = (await stream.exchange(self._pack(calls))).replies
                except (grpc.RpcError, TimeoutError) as error:
                    failure = error if isinstance(error, grpc.RpcError) else None
                    now = loop.time()
                    late = [call for call in calls if not can_retry(failure, call.deadline - now)]
                    _fail(late, self.connection.error(failure))
                    if calls := calls[len(late) :]:
                        await asyncio.sleep(RETRY_PAUSE)
                except Exception as error:  # a field of the wrong type, which protobuf refuses
                    _fail([calls.pop()], error)
                else:
                    for call, reply in zip(calls, replies, strict=False):
                        if not call.reply.done():
                            call.reply.set_result(reply)
                    calls = calls[len(replies) :]
        finally:
            _fail(calls, _closed())

    def _pack(self, calls: list[Call]) -> Any:
        """A message of `calls`, to which it adds as many waiting ones as fit."""

        def questions() -> Iterator[Question]:
            yield from [call.question for call in calls]
            while not self._queue.empty():
                calls.append(self._queue.get_nowait())
                yield calls[-1].question

        return pack(questions())


def _closed() -> ServerError:
    return ServerError("The client was closed before the answer came.", StatusCode.CANCELLED)


def _fail(calls: Iterable[Call], error: Exception) -> None:
    for call in calls:
        if not call.reply.done():
            call.reply.set_exception(error)
