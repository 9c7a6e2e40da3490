"""How likely each individual's calls are, beside those of a typical individual with the same ancestry."""

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I16, I64
from popstrata_kernels.bits import index
from popstrata_kernels.completion import own_chances
from popstrata_kernels.jit import kernel

LOCI, OBSERVED, EXPECTED, VARIANCE = range(4)
"""Rows of the totals: the loci with a call, their ln L, and its mean and variance under the model."""


@kernel
def add_fit(calls: I16, allele_start: I64, memberships: F32, frequencies: F32, totals: F64) -> None:
    """Add to totals[row, individual]. calls[locus, copy, individual] are numbers of alleles, or negative."""
    n_individuals = memberships.shape[1]
    room = np.empty((np.diff(allele_start).max(), n_individuals), np.float32)
    mean, square = np.empty(n_individuals), np.empty(n_individuals)
    for locus in range(calls.shape[0]):
        values = room[: allele_start[locus + 1] - allele_start[locus]]
        own_chances(memberships, frequencies, allele_start[locus], values)
        mean[:], square[:] = 0, 0
        for allele in range(values.shape[0]):
            for n in range(n_individuals):
                chance = values[allele, n]
                value = values[allele, n] = maths.log(chance)
                mean[n] += chance * value
                square[n] += chance * value * value
        for n in range(n_individuals):
            copies = 0
            for copy in range(calls.shape[1]):
                if calls[locus, copy, n] >= 0:
                    totals[OBSERVED, n] += values[index(calls[locus, copy, n]), n]
                    copies += 1
            totals[LOCI, n] += copies > 0
            totals[EXPECTED, n] += copies * mean[n]
            totals[VARIANCE, n] += copies * (square[n] - mean[n] * mean[n])
