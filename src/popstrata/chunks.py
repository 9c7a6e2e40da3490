"""What computations ask of genotypes: to see each chunk once, on several threads."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from popstrata_kernels.arrays import I64, U64, Bool
from popstrata_kernels.copies import Copies, list_copies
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
    derived: dict[str, Any]  # other forms of the chunk, which stay in memory as long as it does


class Genotypes(Protocol):
    n_individuals: int
    n_loci: int
    n_alleles: int
    n_chunks: int
    n_threads: int
    chromosome_start: I64

    def each_chunk(self, job: Callable[[Block, int], None], cost: float = 1.0) -> None:
        """Call job(block, thread) for every chunk, in any order. `cost` is relative to counting alleles."""

    def each_task(self, count: int, job: Callable[[int], None], seconds_each: float) -> None:
        """Call job(number) for range(count), in any order."""

    def each_read(
        self, count: int, read: Callable[[int], Planes], job: Callable[[int, Planes], None]
    ) -> None:
        """Call job(number, read(number)) likewise, and read the next ones meanwhile."""

    def split(self, count: int, job: Callable[[int, int], None], seconds_each: float) -> None:
        """Call job(first, last) on ranges that together make up range(count)."""

    def planes(self, start: int, stop: int) -> Planes:
        """Any range of loci."""


Opener = Callable[[I64], AbstractContextManager[Genotypes]]
"""Gives the genotypes of some loci."""


class Panel(NamedTuple):
    """The loci from which ancestry is inferred."""

    data: Genotypes
    loci: I64  # their places among all loci


def to_mask(chosen: Bool) -> U64:
    """One bit an individual, along the last axis."""
    padding = [(0, 0)] * (chosen.ndim - 1) + [(0, -chosen.shape[-1] % 64)]
    return np.packbits(np.pad(chosen, padding), axis=-1, bitorder="little").view(np.uint64)


def copies_of(block: Block, n_individuals: int) -> Copies:
    """Everyone's allele copies, listed once for as long as the block is in memory."""
    if "copies" not in block.derived:
        block.derived["copies"] = list_copies(block.chunk, to_mask(np.ones(n_individuals, bool)))
    copies: Copies = block.derived["copies"]
    return copies
