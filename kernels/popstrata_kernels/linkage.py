"""Thinning for linkage: each locus against the kept loci before it, by popcounts."""

from typing import NamedTuple

import numpy as np

from popstrata_kernels.arrays import F64, I64, U64, Bool
from popstrata_kernels.bits import index, popcount, wide
from popstrata_kernels.jit import inlined, kernel, subroutine
from popstrata_kernels.zygosity import CARRIER, HOMOZYGOUS

LEAST_R2 = 0.2
MARGIN = 0.15
"""By which r² must exceed what population structure gives."""
LEAST_EVIDENCE = 13.0
"""The log-likelihood ratio of dependence. Unlike r², it allows for rare alleles and small samples."""
REGIONS = 8

_FILLED = 2
# Filling in missing calls weakens a correlation, so the quick estimate has a lower bar.
_QUICK_SLACK = 0.7


class Doses(NamedTuple):
    """Loci as doses of -1, 0 and 1. A missing call is filled with the dose nearest the mean."""

    bits: U64  # [locus, row, word] HOMOZYGOUS, CARRIER, and HOMOZYGOUS once filled
    centre: F64  # [locus] the sum of doses, over the root of their number
    spread: F64  # [locus] the sum of squared deviations, times the share of calls
    entropy: F64  # [locus] of all its calls together: the most evidence that it can give
    xlogx: F64  # [count]


@kernel
def fill_doses(doses: Doses, everyone: U64) -> None:
    """Work out the rest from the first two rows of bits."""
    n, xlogx = doses.xlogx.size - 1, doses.xlogx
    for locus in range(doses.centre.size):
        homozygous, carrier = doses.bits[locus, HOMOZYGOUS], doses.bits[locus, CARRIER]
        low = middle = high = 0
        for word in range(everyone.size):
            low += popcount(homozygous[word] & ~carrier[word])
            middle += popcount(carrier[word] & ~homozygous[word])
            high += popcount(carrier[word] & homozygous[word])
        called = low + middle + high
        doses.entropy[locus] = xlogx[called] - xlogx[low] - xlogx[middle] - xlogx[high]
        rare = 2 * (low - high) > called
        for word in range(everyone.size):
            filled = everyone[word] & ~carrier[word] if rare else np.uint64(0)
            doses.bits[locus, _FILLED, word] = homozygous[word] | filled
        low += rare * (n - called)
        doses.centre[locus] = (high - low) / np.sqrt(n)
        doses.spread[locus] = (high + low - doses.centre[locus] ** 2) * called / n


@inlined
def _quick_r2(left: Doses, i: int, right: Doses, j: int) -> float:
    total, i, j = 0, index(i), index(j)
    for word in range(left.bits.shape[2]):
        both = left.bits[i, _FILLED, word] & right.bits[j, _FILLED, word]
        opposite = both & (left.bits[i, CARRIER, word] ^ right.bits[j, CARRIER, word])
        total += popcount(both) - 2 * popcount(opposite)
    covariance = total - left.centre[i] * right.centre[j]
    return float(covariance * covariance / (left.spread[i] * right.spread[j]))


@subroutine
def _dependence(left: U64, right: U64, xlogx: F64, table: I64) -> tuple[float, float]:
    """r² and the evidence, among individuals called at both loci. `table` is room for 4 × 4 counts."""
    table[:] = 0
    for word in range(left.shape[1]):
        a, b = left[HOMOZYGOUS, word], left[CARRIER, word]
        c, d = right[HOMOZYGOUS, word], right[CARRIER, word]
        rows, columns = (a & ~b, b & ~a, a & b), (c & ~d, d & ~c, c & d)
        for x in range(3):
            for y in range(3):
                table[4 * x + y] += popcount(rows[x] & columns[y])
    evidence, n = 0.0, 0
    for x in range(3):
        for y in range(3):
            count = table[4 * x + y]
            table[4 * x + 3] += count
            table[12 + y] += count
            n += count
            evidence += xlogx[count]
    for x in range(3):
        evidence -= xlogx[table[4 * x + 3]] + xlogx[table[12 + x]]
    sum_x, sum_y = table[11] - table[3], table[14] - table[12]
    covariance = n * (table[0] + table[10] - table[2] - table[8]) - sum_x * sum_y
    variances = (n * (table[11] + table[3]) - sum_x**2) * (n * (table[14] + table[12]) - sum_y**2)
    return covariance**2 / max(variances, 1), evidence + xlogx[n]


@subroutine
def _bar(doses: Doses, locus: int, landmarks: Doses, region: int, table: I64) -> float:
    """The r² that shows linkage to a locus.

    Structure correlates it with loci everywhere, and linkage only nearby. So its background is its
    highest r² with the landmarks of the two adjacent regions in which that is lowest.
    """
    n_landmarks, background, previous = landmarks.centre.size, 1.0, 1.0
    for step in range(REGIONS + 1):
        far, highest = (region + REGIONS // 2 + step) % REGIONS, 0.0
        for other in range(far * n_landmarks // REGIONS, (far + 1) * n_landmarks // REGIONS):
            if _quick_r2(doses, locus, landmarks, other) > max(highest, LEAST_R2 - MARGIN):
                r2, _ = _dependence(doses.bits[locus], landmarks.bits[other], doses.xlogx, table)
                highest = max(highest, r2)
        background, previous = min(background, max(highest, previous)), highest
        if background + MARGIN <= LEAST_R2:
            break
    return max(background + MARGIN, LEAST_R2)


@kernel
def mark_linked(
    doses: Doses, chromosome: I64, region: I64, landmarks: Doses, window: I64, linked: Bool
) -> None:
    """Mark the loci to leave out. `window` is room for the kept loci that a new one is compared with.

    A kept locus moves to the front of the window whenever it matches, so that it stands for a block of
    any length. It gives way to a more variable locus that matches no other.
    """
    bars, table, size = np.zeros(linked.size), np.empty(16, np.int64), 0
    for locus in range(linked.size):
        if chromosome[locus] != chromosome[max(locus - 1, 0)]:
            size = 0
        if doses.entropy[locus] < LEAST_EVIDENCE:
            continue
        match, front = -1, locus
        for place in range(size):
            kept = window[place]
            if _quick_r2(doses, locus, doses, kept) < _QUICK_SLACK * max(bars[index(kept)], LEAST_R2):
                continue
            r2, evidence = _dependence(doses.bits[locus], doses.bits[kept], doses.xlogx, table)
            if r2 <= LEAST_R2 or evidence < LEAST_EVIDENCE:
                continue
            if not bars[kept]:
                bars[kept] = _bar(doses, wide(kept), landmarks, region[kept], table)
            if r2 > bars[kept]:
                stays = match >= 0 or doses.entropy[kept] >= doses.entropy[locus]
                match = place
                if stays:
                    front = kept
                    break
        if match < 0:
            size = min(size + 1, window.size)
            match = size - 1
        else:
            linked[window[match] if front == locus else locus] = True
        for place in range(match, 0, -1):
            window[index(place)] = window[index(place - 1)]
        window[0] = front
