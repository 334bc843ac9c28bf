"""Triton's own client, in Triton's environment. It reads a measure's name and prints the figure.

Where the client has several ways to make a call, each is timed and the best counts.
"""

import asyncio
import queue
import statistics
import sys
import time
from itertools import count

import numpy as np
import tritonclient.grpc as triton
import tritonclient.grpc.aio as aio

ADDRESS, DATA = sys.argv[1], dict(np.load(sys.argv[2]))
EXPECTED, PER_ROW = DATA.pop("orders"), ("bars", "times", "accounts", "limits")
SECONDS = 1.0


def tensors(arrays):
    made = []
    for name, array in arrays.items():
        made.append(triton.InferInput(name, array.shape, "FP64" if array.dtype.kind == "f" else "INT64"))
        made[-1].set_data_from_numpy(array)
    return made


def rows(number, size=1):
    first = number * size % len(EXPECTED)
    return tensors({name: DATA[name][first : first + size] for name in PER_ROW})


def sharing_ten_windows(first, size):
    which, own = np.arange(first, first + size) % 10, slice(first, first + size)
    return tensors({name: DATA[name][which if name in ("bars", "times") else own] for name in PER_ROW})


def median(call, times):
    taken = []
    for number in range(times):
        began = time.perf_counter()
        call(number)
        taken.append(time.perf_counter() - began)
    return statistics.median(taken)


class Stream:
    def __enter__(self):
        self.client, self.replies = triton.InferenceServerClient(ADDRESS), queue.SimpleQueue()
        self.client.start_stream(lambda result, error: self.replies.put(result or error))
        return self

    def __exit__(self, *_):
        self.client.close()

    def send(self, inputs):
        self.client.async_stream_infer("rows", inputs)

    def receive(self):
        if isinstance(reply := self.replies.get(), Exception):
            raise reply
        return reply.as_numpy("orders")

    def call(self, inputs):
        self.send(inputs)
        return self.receive()

    def all_at_once(self, size):
        for first in range(0, 1000, size):
            self.send(sharing_ten_windows(first, size))
        return [self.receive() for _ in range(0, 1000, size)]


def on_a_stream(size):
    with Stream() as stream:
        sent, began = 64 // size, time.perf_counter()
        for number in range(sent):
            stream.send(rows(number, size))
        while time.perf_counter() < began + SECONDS:
            stream.receive()
            stream.send(rows(sent, size))
            sent += 1
        for _ in range(64 // size):
            stream.receive()
        return sent * size / (time.perf_counter() - began)


async def as_coroutines(size):
    async def caller():
        while time.perf_counter() < began + SECONDS:
            (await client.infer("rows", rows(next(numbers), size))).as_numpy("orders")

    async with aio.InferenceServerClient(ADDRESS) as client:
        await client.infer("rows", rows(0))
        numbers, began = count(), time.perf_counter()
        await asyncio.gather(*(caller() for _ in range(64 // size)))
        return next(numbers) * size / (time.perf_counter() - began)


async def through_a_coalescer(size=32):
    """64 callers, each with its own window, whose calls a few senders stack and share out."""

    async def sender():
        while True:
            calls = [await waiting.get()]
            calls += [waiting.get_nowait() for _ in range(min(size - 1, waiting.qsize()))]
            *columns, replies = zip(*calls, strict=True)
            result = await client.infer(
                "rows", tensors(dict(zip(PER_ROW, map(np.array, columns), strict=True)))
            )
            for reply, orders in zip(replies, result.as_numpy("orders"), strict=True):
                reply.set_result(orders)

    async def caller():
        while time.perf_counter() < began + SECONDS:
            row, reply = next(numbers) % len(EXPECTED), loop.create_future()
            waiting.put_nowait((*(DATA[name][row] for name in PER_ROW), reply))
            await reply

    async with aio.InferenceServerClient(ADDRESS) as client, asyncio.TaskGroup() as tasks:
        await client.infer("rows", rows(0))
        waiting, loop = asyncio.Queue(), asyncio.get_running_loop()
        senders = [tasks.create_task(sender()) for _ in range(64 // size)]
        numbers, began = count(), time.perf_counter()
        await asyncio.gather(*(caller() for _ in range(64)))
        for one in senders:
            one.cancel()
        return next(numbers) / (time.perf_counter() - began)


def agrees():
    with Stream() as stream:
        return float(np.allclose(stream.call(rows(0, 64)), EXPECTED[:64]))


def one_caller():
    with triton.InferenceServerClient(ADDRESS) as client, Stream() as stream:
        unary = median(lambda number: client.infer("rows", rows(number)).as_numpy("orders"), 400)
        return min(unary, median(lambda number: stream.call(rows(number)), 400)) * 1e6


def many_callers():
    return max(on_a_stream(1), asyncio.run(as_coroutines(1)))


def coalesced_by_hand():
    return asyncio.run(through_a_coalescer())


def ready_made_batches():
    return max(on_a_stream(32), asyncio.run(as_coroutines(32)))


def accounts_in_batches():
    with Stream() as stream:
        return min(median(lambda _, size=size: stream.all_at_once(size), 4) for size in (50, 125)) * 1e3


def accounts_in_one_call():
    arrays = {name: DATA[name][: 10 if name in ("bars", "times") else 1000] for name in PER_ROW}
    arrays["window"] = np.arange(1000) % 10
    with triton.InferenceServerClient(ADDRESS) as client:
        return median(lambda _: client.infer("bench", tensors(arrays)).as_numpy("orders"), 30) * 1e3


def accounts_as_calls():
    with Stream() as stream:
        return median(lambda _: stream.all_at_once(1), 3) * 1e3


if __name__ == "__main__":
    for line in sys.stdin:
        print(globals()[line.strip()](), flush=True)
