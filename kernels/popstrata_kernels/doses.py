"""Allele doses as rows of reals, centred on what each individual's memberships predict.

A locus with one or two alleles has one row, for its last allele. Any other has a row for every allele.
"""

import numpy as np

from popstrata_kernels.arrays import F32, F64, I64, U32, Array
from popstrata_kernels.bits import index, lowest_bit, wide
from popstrata_kernels.jit import kernel, reduction, subroutine
from popstrata_kernels.planes import Planes

_EIGHT_CALLED = np.uint64(0x0101010101010101)


@subroutine
def _add_bits(halves: U32, amount: np.float32, row: F32) -> None:
    for half in range(halves.size):
        bits = halves[half]
        for i in range(32 if bits else 0):
            row[index(32 * half + i)] += amount if bits & np.uint32(np.uint32(1) << np.uint32(i)) else 0


@reduction
def _dot(left: F32, right: F32) -> np.float32:
    """In float32, which is exact for whole numbers and four times as quick."""
    total = np.float32(0)
    for n in range(left.size):
        total += left[n] * right[n]
    return total


@subroutine
def _count(
    planes: Planes, halves: U32, locus: int, allele: int, scratch: F32, individuals: I64, out: F32
) -> None:
    """Each individual's copies of an allele, or with allele -1 of any allele."""
    scratch[:] = planes.ploidy[locus] if allele <= 0 else 0
    for plane in range(planes.plane_start[locus], planes.plane_start[locus + 1]):
        own, copies = planes.allele[plane], np.float32(planes.copies[plane])
        if own == allele > 0:
            _add_bits(halves[plane], copies, scratch)
        elif allele == 0 or (allele < 0 and own < 0):
            _add_bits(halves[plane], -copies, scratch)
    if individuals[-1] == individuals.size - 1:
        for n in range(out.size):
            out[n] = scratch[n]
    else:
        for n in range(out.size):
            out[n] = scratch[index(individuals[n])]


@kernel
def centred_doses(
    planes: Planes, row_start: I64, individuals: I64, weights: F32
) -> tuple[F32, Array, F32, F32]:
    """Doses and who is called [row, individual], then frequencies and numbers called [row, population].

    `individuals` rise, and weights are [population, individual]. A dose is the share of the called copies,
    times the locus's ploidy, so a haploid carrier counts as a homozygote. A missing call has the mean, 0.
    """
    n_populations, n_individuals = weights.shape
    halves = planes.bits.view(np.uint32)
    doses = np.empty((row_start[-1], n_individuals), np.float32)
    present = np.ones(doses.shape, np.uint8)
    frequencies = np.zeros((row_start[-1], n_populations), np.float32)
    sizes, everyone = np.empty_like(frequencies), np.empty(n_populations, np.float32)
    scratch = np.empty(32 * halves.shape[1], np.float32)
    copies, called = np.empty(n_individuals, np.float32), np.empty(n_individuals, np.float32)
    called[:] = 1
    for k in range(n_populations):
        everyone[k] = _dot(weights[k], called)
    for locus in range(planes.ploidy.size):
        ploidy, first = np.float32(planes.ploidy[locus]), planes.plane_start[locus]
        # The planes of missing and absent copies come first.
        complete = first == planes.plane_start[locus + 1] or planes.allele[first] > 0
        if not complete:
            _count(planes, halves, locus, wide(-1), scratch, individuals, copies)
            for n in range(n_individuals):
                called[n] = min(copies[n], np.float32(1))
        n_rows = row_start[locus + 1] - row_start[locus]
        for i in range(n_rows):
            row, dose = row_start[locus] + i, doses[row_start[locus] + i]
            _count(planes, halves, locus, i + (n_rows == 1), scratch, individuals, dose)
            for n in range(0 if complete else n_individuals):
                dose[n] *= ploidy / max(copies[n], np.float32(1))
            for k in range(n_populations):
                sizes[row, k] = everyone[k] if complete else _dot(weights[k], called)
                frequencies[row, k] = _dot(weights[k], dose) / (ploidy * max(sizes[row, k], 1e-9))
            for k in range(n_populations):
                mean = ploidy * frequencies[row, k]
                for n in range(n_individuals):
                    dose[n] -= mean * weights[k, n]
            for n in range(0 if complete else n_individuals):
                dose[n] *= called[n]
                present[row, n] = called[n] > 0
    return doses, present, frequencies, sizes


@kernel
def sums_over_gaps(called: Array, lanes: F32) -> F64:
    """[row, lane]: the sum of lanes[individual, lane] over those who are not called[row, individual]."""
    n_rows, n_individuals = called.shape
    sums, flat = np.zeros((n_rows, lanes.shape[1])), called.reshape(called.size)
    eights = flat[: flat.size - flat.size % 8].view(np.uint64)
    for word in range(eights.size + 1):
        gaps = eights[word] ^ _EIGHT_CALLED if word < eights.size else np.uint64(0)
        for byte in range(flat.size % 8 if word == eights.size else 0):
            gaps |= np.uint64(flat[8 * word + byte] ^ 1) << np.uint64(8 * byte)
        while gaps:
            row, n = divmod(index(8 * word + lowest_bit(gaps) // 8), index(n_individuals))
            gaps &= gaps - np.uint64(1)
            for lane in range(lanes.shape[1]):
                sums[row, lane] += lanes[n, lane]
    return sums
