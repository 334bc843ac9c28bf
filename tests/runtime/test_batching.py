"""Packing requests into messages, and batching concurrent callers."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from barsmith.runtime.batcher import Batcher
from barsmith.runtime.question import pack, unpack
from barsmith.signature import flat_account


def test_a_repeated_window_travels_once(ask):
    questions = [ask(1500 + k % 3, accounts=flat_account(1000 + k)) for k in range(300)]
    batch = pack(iter(questions))
    assert sum(bool(one.bars) for one in batch.requests) == 3
    assert unpack(batch) == questions


def test_a_batcher_outlives_a_failure_and_mixes_up_nothing():
    def work(items):
        if None in items:
            raise ValueError
        time.sleep(0.001)
        return [item * 2 for item in items]

    batcher = Batcher(work, target_size=4)
    with pytest.raises(ValueError):
        batcher([None])
    jobs = [list(range(k, k + k % 6)) for k in range(400)]
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(batcher, jobs)) == [[item * 2 for item in job] for job in jobs]
