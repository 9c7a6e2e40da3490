"""Counts of calls by locus and by individual, and the number of X chromosomes that they show."""

import threading
from typing import NamedTuple

import numpy as np

from popstrata.chunks import Genotypes
from popstrata.survey.reading import each_piece, everyone
from popstrata_kernels.arrays import F64, I8, I64, U64
from popstrata_kernels.bits import by_individual
from popstrata_kernels.planes import Planes
from popstrata_kernels.zygosity import CARRIER, HAPLOID, HETEROZYGOUS, HOMOZYGOUS, count_states

_FEWEST_HAPLOID_CALLS, _FEWEST_HETEROZYGOTES, _LEAST_MARKED = 3, 10, 0.1
# Shares of the expected heterozygous calls. Errors and imputation give some to a single X.
_MOST_WITH_ONE_X, _LEAST_WITH_TWO = 0.3, 0.5


class IndividualCounts(NamedTuple):
    called: I64
    heterozygous: I64
    haploid: I64
    diversity: float  # the mean over the loci of their expected heterozygosity


class LocusCounts:
    """Filled in by `tally`. Doses are those of the zygosity rows."""

    def __init__(self, n_loci: int) -> None:
        self._states = np.zeros((n_loci, 4), np.int32)
        self.called, self.whole, self.middle, self._highest = self._states.T
        self.ploidy, self.monomorphic = np.zeros(n_loci, np.int16), np.zeros(n_loci, bool)

    def diversity(self, loci: I64) -> F64:
        frequency = (self.middle[loci] / 2 + self._highest[loci]) / np.maximum(self.whole[loci], 1)
        expected: F64 = 2 * frequency * (1 - frequency)
        return expected

    def tally(self, data: Genotypes, loci: I64) -> IndividualCounts:
        mask, lock = everyone(data), threading.Lock()
        totals = np.zeros((3, 64 * mask.size), np.int64)

        def add(run: slice, planes: Planes, rows: U64) -> None:
            own, states = loci[run], np.empty((len(rows), 4), np.int32)
            count_states(rows, states)
            self._states[own], self.ploidy[own] = states, planes.ploidy
            self.monomorphic[own] = np.diff(planes.allele_start) == 1
            gaps = rows[states[:, 0] < data.n_individuals]
            uncalled = ~(gaps[:, HOMOZYGOUS] | gaps[:, CARRIER] | gaps[:, HAPLOID])
            counts = [
                len(rows) - _column_sums(uncalled, 0, 1),
                _column_sums(rows, HETEROZYGOUS, 4),
                _column_sums(rows if rows[:, HAPLOID].any() else rows[:0], HAPLOID, 4),
            ]
            with lock:
                totals[:] += counts

        each_piece(data, loci, add)
        called, heterozygous, haploid = totals[:, : data.n_individuals]
        diversity = np.sum(self.diversity(loci) * self.called[loci]) / max(called.sum(), 1)
        return IndividualCounts(called, heterozygous, haploid, float(diversity))


def _column_sums(rows: U64, first: int, step: int) -> I64:
    flat = rows.reshape(-1, rows.shape[-1])
    sums: I64 = np.bitwise_count(by_individual(flat, np.arange(first, len(flat), step), 0)).sum(0, np.int32)
    return sums


def x_copies(x: IndividualCounts, autosomes: IndividualCounts) -> I8:
    """One X shows as haploid calls, or as far fewer heterozygous ones than the autosomes predict."""
    usual = autosomes.called * autosomes.diversity
    # Inbred lines have no heterozygotes anywhere. One call's worth is added for those with no autosomes.
    expected = x.called * x.diversity * np.minimum((autosomes.heterozygous + 1) / (usual + 1), 1)
    haploid = (2 * x.haploid > x.called) & (x.haploid >= _FEWEST_HAPLOID_CALLS)
    # Where the file marks those with one X, it marks the others too.
    marked = (haploid.mean() >= _LEAST_MARKED) & (x.called - x.haploid >= _FEWEST_HAPLOID_CALLS)
    share = x.heterozygous / np.where(expected >= _FEWEST_HETEROZYGOTES, expected, np.nan)
    rules = [haploid, marked, share < _MOST_WITH_ONE_X, share >= _LEAST_WITH_TWO]
    return np.select(rules, [1, 2, 1, 2]).astype(np.int8)
