"""What computations ask of genotypes: to see each chunk once, on several threads."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from popstrata_kernels.arrays import I64, U64, Bool
from popstrata_kernels.counts import Chunk
from popstrata_kernels.planes import Planes


class Block(NamedTuple):
    """A chunk of loci in memory."""

    number: int
    start: int
    stop: int
    first_allele: int
    planes: Planes  # runs on past `stop`, as far as a set that begins in the chunk can reach
    chunk: Chunk


class Genotypes(Protocol):
    n_individuals: int
    n_loci: int
    n_alleles: int
    n_chunks: int
    n_threads: int
    chromosome_start: I64

    def each_chunk(self, job: Callable[[Block, int], None], cost: float = 1.0) -> None:
        """Call job(block, thread) for every chunk, in any order. `cost` is relative to counting alleles."""

    def split(self, count: int, job: Callable[[int, int], None], seconds_each: float) -> None:
        """Call job(first, last) on ranges that together make up range(count)."""

    def planes(self, start: int, stop: int) -> Planes:
        """Any range of loci."""


class Panel(NamedTuple):
    """The loci from which ancestry is inferred."""

    data: Genotypes
    loci: I64  # their places among all loci


def to_mask(chosen: Bool) -> U64:
    """One bit an individual, along the last axis."""
    padding = [(0, 0)] * (chosen.ndim - 1) + [(0, -chosen.shape[-1] % 64)]
    return np.packbits(np.pad(chosen, padding), axis=-1, bitorder="little").view(np.uint64)
