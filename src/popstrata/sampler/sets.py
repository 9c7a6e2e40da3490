"""The sets of nearby loci that can be causal, their prior (eq. 5-7), and their genotypes."""

import math

import numpy as np

from popstrata.association.missingness import Balance
from popstrata.chunks import Block, Genotypes
from popstrata_kernels.arrays import F64, I64
from popstrata_kernels.bits import by_individual
from popstrata_kernels.classes import UNCALLED, Classes, Codes, classify, write_codes
from popstrata_kernels.search import Region


class SetSpace:
    """Sorted loci of one chromosome, each at most `window` loci after the one before."""

    def __init__(self, chromosome_start: I64, window: int, max_size: int) -> None:
        lengths = np.diff(chromosome_start)
        self.window = max(1, min(window, int(lengths.max()) - 1))
        self.max_size = min(max_size, int(lengths.max()))
        after = np.arange(1, chromosome_start[-1] + 1)
        self.reach: I64 = np.minimum(after + self.window, np.repeat(chromosome_start[1:], lengths))
        """One past the last locus that may follow each locus."""
        counts, beginning_here = [1.0], np.ones(len(after))
        for _ in range(self.max_size):
            # Summed from the far end, where the numbers are small, so that none is lost to rounding.
            from_here = np.append(np.cumsum(beginning_here[::-1])[::-1], 0)
            counts.append(from_here[0])
            beginning_here = from_here[after] - from_here[self.reach]
        self.counts: F64 = np.array(counts)
        """How many sets there are of each size, from 0."""

    def log_prior(self, expected_size: float, smallest: int) -> F64:
        """The log prior of one set of each size: Poisson in size from `smallest` up, then uniform."""
        sizes = np.arange(self.max_size + 1)
        log_chances = sizes * math.log(expected_size) - np.array([math.lgamma(size + 1) for size in sizes])
        log_chances[:smallest] = -np.inf
        result: F64 = log_chances - np.logaddexp.reduce(log_chances) - np.log(self.counts)
        return result

    def horizon(self, stop: int, size: int) -> int:
        """One past the last locus of any set of this size that begins before `stop`."""
        for _ in range(size - 1):
            stop = int(self.reach[stop - 1])
        return stop

    def classes(self, block: Block, n_individuals: int) -> tuple[Classes, I64]:
        """A block's genotype classes, and `reach` counted from its first locus."""
        length = len(block.planes.ploidy)
        reach = np.minimum(self.reach[block.start : block.start + length] - block.start, length)
        return classify(block.planes, n_individuals), reach

    def region(self, block: Block, n_individuals: int) -> Region:
        classes, reach = self.classes(block, n_individuals)
        return Region(classes, by_individual(classes.bits, np.arange(len(classes.bits)), 2), reach)


def empty_codes(n_rows: int, n_individuals: int) -> Codes:
    shape = (n_rows, n_individuals)
    return Codes(np.empty(shape, np.uint8), np.empty(shape, np.uint8), *np.zeros((2, n_rows), np.int64))


def read_codes(
    data: Genotypes, start: int, stop: int, codes: Codes, first_row: int, balance: Balance | None
) -> None:
    classes = classify(data.planes(start, stop), data.n_individuals)
    write_codes(classes, codes, first_row)
    if balance:
        balance.apply(codes, first_row + np.flatnonzero(classes.has_missing))


def codes_of(data: Genotypes, loci: list[int], balance: Balance | None = None) -> Codes:
    codes = empty_codes(len(loci), data.n_individuals)
    for row, locus in enumerate(loci):
        read_codes(data, locus, locus + 1, codes, row, balance)
    return codes


def cells_of(codes: Codes) -> tuple[I64, I64]:
    """Each individual's cell, and one member of each cell. Those with a missing call get the next number."""
    called = (codes.classes == UNCALLED).sum(axis=0) == 0
    cells, members = np.zeros(called.sum(), np.int64), np.zeros(1, np.int64)
    for classes in codes.classes:
        _, members, cells = np.unique(cells * 256 + classes[called], return_index=True, return_inverse=True)
    result = np.full(len(called), len(members))
    result[called] = cells
    return result, np.flatnonzero(called)[members]
