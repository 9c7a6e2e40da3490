import threading

import numpy as np
import pytest

from popstrata.driver.stream import ChunkStream, Layout
from tests.support.memory import source_of
from tests.support.surveys import common


def stream(threads, resident, on_read):
    source = source_of(common(np.random.default_rng(1), 100, 20))
    layout, read = Layout(source, 20, int), source.read_planes
    layout.spans = [(start, start + 1, start + 1) for start in range(100)]
    source.read_planes = lambda start, stop: on_read(start) or read(start, stop)
    return ChunkStream(source, layout, threads, resident)


def test_one_thread_has_the_next_chunk_read_while_it_works_and_no_more():
    begun = [threading.Event() for _ in range(102)]
    begun[100].set()

    def job(block, _):
        assert begun[block.number + 1].wait(30)
        assert block.number == 98 or not begun[block.number + 2].is_set()

    with stream(1, 0, lambda number: begun[number].set()) as data:
        data.each_chunk(job)


@pytest.mark.parametrize("threads", [1, 4])
def test_only_chunks_that_are_not_in_memory_are_read_again(threads):
    reads, seen = [], []
    with stream(threads, 30, reads.append) as data:
        for _ in range(2):
            data.each_chunk(lambda block, _: seen.append(block.start), cost=1e9)
    assert sorted(seen) == sorted([*range(100)] * 2)
    assert sorted(reads) == sorted([*range(100), *range(30, 100)])


def test_a_failed_read_is_raised_and_ends_the_pass():
    reads = []

    def on_read(number):
        reads.append(number)
        if number == 5:
            raise OSError("unreadable")

    with stream(1, 0, on_read) as data, pytest.raises(OSError, match="unreadable"):
        data.each_chunk(lambda *_: None)
    assert max(reads) <= 6
