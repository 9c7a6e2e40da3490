"""Hands chunks of a store to threads, and keeps in memory as many as it is allowed."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Protocol, Self

import numpy as np

from popstrata.chunks import Block
from popstrata_kernels.arrays import I64
from popstrata_kernels.counts import index_planes
from popstrata_kernels.planes import Planes

# Chunks seed the random streams, so changing these numbers changes every result.
_FEWEST_GENOTYPES, _MOST_GENOTYPES, _CHUNKS_WANTED = 2**19, 2**24, 64
_FEWEST_LOCI, _MOST_LOCI = 64, 4096

_SECONDS_A_GENOTYPE = 2e-11  # to count alleles
_SECONDS_WORTH_A_THREAD = 1.5e-4


class PlaneSource(Protocol):
    n_loci: int
    plane_start: I64
    allele_start: I64
    chromosome_start: I64

    def read_planes(self, start: int, stop: int) -> Planes: ...


class Layout:
    """How loci are cut into chunks. It depends on the data alone, never on threads or memory."""

    def __init__(self, source: PlaneSource, n_individuals: int, horizon: Callable[[int], int]) -> None:
        genotypes = np.clip(
            n_individuals * source.n_loci // _CHUNKS_WANTED, _FEWEST_GENOTYPES, _MOST_GENOTYPES
        )
        count = -(-source.n_loci // np.clip(genotypes // n_individuals, _FEWEST_LOCI, _MOST_LOCI))
        bounds = np.arange(count + 1) * source.n_loci // count
        self.n_individuals = n_individuals
        self.spans: list[tuple[int, int, int]] = [
            (start, stop, horizon(stop))
            for start, stop in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)
        ]
        """Each chunk's first locus, its end, and the end of what is read with it."""
        starts, _, ends = np.array(self.spans).T
        n_planes = source.plane_start[ends] - source.plane_start[starts]
        # The bits are held in two orders, with about 64 bytes of index for each plane.
        self.sizes: I64 = (n_planes + 32) * (16 * -(-n_individuals // 64) + 64)


class _ReadAhead:
    """Reads pieces with rising numbers, each while the `depth` before it are being worked on."""

    def __init__(
        self, readers: ThreadPoolExecutor, read: Callable[[int], Planes], numbers: Iterable[int], depth: int
    ) -> None:
        self._readers, self._read, self._unread, self._depth = readers, read, deque(numbers), depth
        self._begun: dict[int, Future[Planes]] = {}
        self._lock = threading.Lock()

    def take(self, number: int) -> Planes:
        with self._lock:
            while self._unread and self._unread[0] <= number + self._depth:
                own = self._unread.popleft()
                self._begun[own] = self._readers.submit(self._read, own)
        return self._begun.pop(number).result()


class ChunkStream:
    """The first `n_resident` chunks stay in memory. Others are read again, ahead of the threads."""

    def __init__(self, source: PlaneSource, layout: Layout, n_threads: int, n_resident: int) -> None:
        self._source, self._spans, self.n_resident = source, layout.spans, n_resident
        self.n_individuals, self.n_loci = layout.n_individuals, source.n_loci
        self.n_alleles, self.chromosome_start = int(source.allele_start[-1]), source.chromosome_start
        self.n_chunks, self.n_threads = len(layout.spans), n_threads
        self._resident: dict[int, Block] = {}
        self._pool = ThreadPoolExecutor(max(n_threads - 1, 1), "popstrata")
        self._readers = ThreadPoolExecutor(n_threads, "popstrata-reader")

    def _read_chunk(self, number: int) -> Planes:
        start, _, end = self._spans[number]
        return self._source.read_planes(start, end)

    def _block(self, number: int, planes: Planes) -> Block:
        start, stop, _ = self._spans[number]
        first_allele = int(self._source.allele_start[start])
        block = Block(number, start, stop, first_allele, planes, index_planes(planes, stop - start), {})
        if number < self.n_resident:
            self._resident[number] = block
        return block

    def _on_threads(self, job: Callable[[int], None], count: int) -> None:
        if count == 1:
            return job(0)
        others = [self._pool.submit(job, thread) for thread in range(1, count)]
        try:
            job(0)
        finally:
            wait(others)
        for other in others:
            other.result()

    def _threads_for(self, pieces: int, seconds: float) -> int:
        return max(1, min(self.n_threads, pieces, int(seconds / _SECONDS_WORTH_A_THREAD)))

    def _deal(self, count: int, job: Callable[[int, int], None], threads: int) -> None:
        """Call job(number, thread). After an error or a signal, no thread takes another number."""
        # Each number goes to one thread: popping from a list is atomic.
        waiting = [*[-1] * threads, *range(count - 1, -1, -1)]

        def work(thread: int) -> None:
            try:
                while (number := waiting.pop()) >= 0:
                    job(number, thread)
            finally:
                del waiting[threads:]

        self._on_threads(work, threads)

    def each_chunk(self, job: Callable[[Block, int], None], cost: float = 1.0) -> None:
        resident, count = self._resident, self.n_chunks
        threads = self._threads_for(count, cost * _SECONDS_A_GENOTYPE * self.n_individuals * self.n_loci)
        if len(resident) == count:
            return self._deal(count, lambda number, thread: job(resident[number], thread), threads)
        ahead = _ReadAhead(self._readers, self._read_chunk, sorted({*range(count)} - {*resident}), threads)

        def visit(number: int, thread: int) -> None:
            job(resident.get(number) or self._block(number, ahead.take(number)), thread)

        self._deal(count, visit, threads)

    def each_task(self, count: int, job: Callable[[int], None], seconds_each: float) -> None:
        self._deal(count, lambda number, _: job(number), self._threads_for(count, count * seconds_each))

    def each_read(
        self, count: int, read: Callable[[int], Planes], job: Callable[[int, Planes], None]
    ) -> None:
        threads = max(1, min(self.n_threads, count))
        ahead = _ReadAhead(self._readers, read, range(count), threads)
        self._deal(count, lambda number, _: job(number, ahead.take(number)), threads)

    def split(self, count: int, job: Callable[[int, int], None], seconds_each: float) -> None:
        parts = self._threads_for(count, count * seconds_each)
        self._on_threads(lambda part: job(count * part // parts, count * (part + 1) // parts), parts)

    def planes(self, start: int, stop: int) -> Planes:
        return self._source.read_planes(start, stop)

    def release(self) -> None:
        """Free the chunks in memory, and keep none from now on."""
        self._resident.clear()
        self.n_resident = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
        self._readers.shutdown(cancel_futures=True)
        self.release()
