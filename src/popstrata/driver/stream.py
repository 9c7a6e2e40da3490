"""Hands chunks of a store to threads, and keeps in memory as many as it is allowed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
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


class ChunkStream:
    """The first `n_resident` chunks stay in memory. Others are read again by the thread that needs them."""

    def __init__(self, source: PlaneSource, layout: Layout, n_threads: int, n_resident: int) -> None:
        self._source, self._spans, self.n_resident = source, layout.spans, n_resident
        self.n_individuals, self.n_loci = layout.n_individuals, source.n_loci
        self.n_alleles, self.chromosome_start = int(source.allele_start[-1]), source.chromosome_start
        self.n_chunks, self.n_threads = len(layout.spans), n_threads
        self._resident: dict[int, Block] = {}
        self._pool = ThreadPoolExecutor(max(n_threads - 1, 1), "popstrata")

    def _block(self, number: int) -> Block:
        block = self._resident.get(number)
        if block is None:
            start, stop, end = self._spans[number]
            planes = self._source.read_planes(start, end)
            block = Block(
                number,
                start,
                stop,
                int(self._source.allele_start[start]),
                planes,
                index_planes(planes, stop - start),
                {},
            )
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

    def each_chunk(self, job: Callable[[Block, int], None], cost: float = 1.0) -> None:
        # Each number goes to one thread: popping from a list is atomic.
        waiting = [*[-1] * self.n_threads, *range(self.n_chunks - 1, -1, -1)]

        def work(thread: int) -> None:
            while (number := waiting.pop()) >= 0:
                job(self._block(number), thread)

        seconds = cost * _SECONDS_A_GENOTYPE * self.n_individuals * self.n_loci
        self._on_threads(work, self._threads_for(self.n_chunks, seconds))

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
        self.release()
