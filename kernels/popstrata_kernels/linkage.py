"""Thinning for linkage: each locus against the kept loci before it, by popcounts."""

from typing import NamedTuple

import numpy as np

from popstrata_kernels.arrays import F64, I64, U64, Bool
from popstrata_kernels.bits import count_common, index, popcount, wide
from popstrata_kernels.jit import inlined, kernel, subroutine
from popstrata_kernels.zygosity import CARRIER, HOMOZYGOUS

LEAST_R2 = 0.2
MARGIN = 0.15
"""By which r² must exceed what population structure gives."""
LEAST_EVIDENCE = 13.0
"""The log-likelihood ratio of dependence. Unlike r², it allows for rare alleles and small samples."""
REGIONS = 8
HEAD_WORDS = 4
"""Most pairs are dismissed on the individuals in so many first words."""

_FILLED = 2
# Sampling and filled-in calls weaken a correlation, so quick estimates of r² have lower bars.
_HEAD_SLACK, _FILLED_SLACK = 0.25, 0.7
# With fewer copies of its minor allele in the head, a locus is never dismissed there.
_LEAST_HEAD_SPREAD = 8.0


class Doses(NamedTuple):
    """Loci as doses of -1, 0 and 1. A missing call is filled with the dose nearest the mean."""

    bits: U64  # [locus, row, word] HOMOZYGOUS, CARRIER, and HOMOZYGOUS once filled
    moments: F64  # [locus, head or all, 2] the sum of doses over the root of their number, and their spread
    entropy: F64  # [locus] of all its calls together: the most evidence that it can give
    xlogx: F64  # [count]


@kernel
def fill_doses(rows: U64, words: I64, everyone: U64, doses: Doses, first: int) -> None:
    """Fill loci from `first` on, with the given words of rows of zygosity, whose bits are `everyone`."""
    xlogx = doses.xlogx
    for locus in range(first, first + rows.shape[0]):
        homozygous, carrier = doses.bits[locus, HOMOZYGOUS], doses.bits[locus, CARRIER]
        for word in range(words.size):
            homozygous[word] = rows[locus - first, HOMOZYGOUS, index(words[word])]
            carrier[word] = rows[locus - first, CARRIER, index(words[word])]
        filled, high = doses.bits[locus, _FILLED], count_common(homozygous, carrier)
        low, middle = count_common(homozygous, homozygous) - high, count_common(carrier, carrier) - high
        called = low + middle + high
        doses.entropy[locus] = xlogx[called] - xlogx[low] - xlogx[middle] - xlogx[high]
        rare, n, total, squares = 2 * (low - high) > called, 0, 0, 0
        for word in range(everyone.size):
            filled[word] = homozygous[word] | (everyone[word] & ~carrier[word] if rare else np.uint64(0))
            n, squares = n + popcount(everyone[word]), squares + popcount(filled[word])
            total += 2 * popcount(filled[word] & carrier[word]) - popcount(filled[word])
            if word == HEAD_WORDS - 1:
                spread = (squares - total**2 / n) * called / (xlogx.size - 1)
                doses.moments[locus, 0, 0] = total / np.sqrt(n)
                doses.moments[locus, 0, 1] = spread if spread >= _LEAST_HEAD_SPREAD else 0
        doses.moments[locus, 1, 0] = total / np.sqrt(n)
        doses.moments[locus, 1, 1] = (squares - total**2 / n) * called / n


@inlined
def _reaches(left: Doses, i: int, right: Doses, j: int, part: int, n_words: int, r2: float) -> bool:
    total, i, j = 0, index(i), index(j)
    for word in range(n_words):
        both = left.bits[i, _FILLED, word] & right.bits[j, _FILLED, word]
        opposite = both & (left.bits[i, CARRIER, word] ^ right.bits[j, CARRIER, word])
        total += popcount(both) - 2 * popcount(opposite)
    covariance = total - left.moments[i, part, 0] * right.moments[j, part, 0]
    return bool(covariance * covariance >= r2 * left.moments[i, part, 1] * right.moments[j, part, 1])


@inlined
def _may_reach(left: Doses, i: int, right: Doses, j: int, r2: float) -> bool:
    first, second = left.moments[index(i), 1, 1], right.moments[index(j), 1, 1]
    # Between alleles, r² is at most the ratio of their variances.
    if min(first, second) < _FILLED_SLACK * r2 * max(first, second):
        return False
    return _reaches(left, i, right, j, wide(0), wide(HEAD_WORDS), _HEAD_SLACK * r2) and _reaches(
        left, i, right, j, wide(1), left.bits.shape[2], _FILLED_SLACK * r2
    )


@inlined
def _count_cells(left: U64, right: U64, homozygous: int, carrier: int) -> tuple[int, int, int]:
    """How many in one state on the left have each dose on the right."""
    packed = 0
    for word in range(left.shape[1]):
        own = (left[HOMOZYGOUS, word] ^ np.uint64(homozygous - 1)) & (
            left[CARRIER, word] ^ np.uint64(carrier - 1)
        )
        even, minor = right[HOMOZYGOUS, word] & own, right[CARRIER, word] & own
        packed += popcount(even) + (popcount(minor) << 20) + (popcount(even & minor) << 40)
    high = packed >> 40
    return (packed & 0xFFFFF) - high, (packed >> 20 & 0xFFFFF) - high, high


@subroutine
def _dependence(left: U64, right: U64, xlogx: F64) -> tuple[float, float]:
    """r² and the evidence, among individuals called at both loci."""
    evidence = 0.0
    lows = middles = highs = sum_x = sum_xx = sum_xy = 0
    for x in range(-1, 2):
        low, middle, high = _count_cells(left, right, x * x, wide(x >= 0))
        row = low + middle + high
        evidence += xlogx[low] + xlogx[middle] + xlogx[high] - xlogx[row]
        lows, middles, highs = lows + low, middles + middle, highs + high
        sum_x, sum_xx, sum_xy = sum_x + x * row, sum_xx + x * x * row, sum_xy + x * (high - low)
    n, sum_y = lows + middles + highs, highs - lows
    evidence += xlogx[n] - xlogx[lows] - xlogx[middles] - xlogx[highs]
    variances = (n * sum_xx - sum_x**2) * (n * (highs + lows) - sum_y**2)
    return (n * sum_xy - sum_x * sum_y) ** 2 / max(variances, 1), evidence


@subroutine
def _reached_everywhere(doses: Doses, locus: int, landmarks: Doses, region: int, r2: float) -> bool:
    """Structure correlates a locus with others everywhere. Linkage leaves two adjacent regions clear."""
    n_landmarks, clear = landmarks.entropy.size, 0
    for step in range(REGIONS + 1):
        far, clear = (region + REGIONS // 2 + step) % REGIONS, clear + 1
        for other in range(far * n_landmarks // REGIONS, (far + 1) * n_landmarks // REGIONS):
            if _may_reach(doses, locus, landmarks, other, r2) and (
                _dependence(doses.bits[locus], landmarks.bits[other], doses.xlogx)[0] >= r2
            ):
                clear = 0
                break
        if clear == 2:
            return False
    return True


@kernel
def mark_linked(
    doses: Doses, chromosome: I64, region: I64, landmarks: Doses, window: I64, linked: Bool
) -> None:
    """Mark the loci to leave out. `window` is room for the kept loci that a new one is compared with.

    A kept locus moves to the front of the window whenever it matches, so that it stands for a block of
    any length. It gives way to a more variable locus that matches no other.
    """
    # For each kept locus, the highest r² known not to show linkage, and the lowest known to.
    too_low, enough, size = np.full(linked.size, LEAST_R2), np.full(linked.size, 2.0), 0
    for locus in range(linked.size):
        if chromosome[locus] != chromosome[max(locus - 1, 0)]:
            size = 0
        if doses.entropy[locus] < LEAST_EVIDENCE:
            continue
        match, front = -1, locus
        for place in range(size):
            kept = window[place]
            if not _may_reach(doses, locus, doses, kept, LEAST_R2):
                continue
            r2, evidence = _dependence(doses.bits[locus], doses.bits[kept], doses.xlogx)
            if r2 <= too_low[kept] or evidence < LEAST_EVIDENCE:
                continue
            if r2 < enough[kept] and _reached_everywhere(doses, kept, landmarks, region[kept], r2 - MARGIN):
                too_low[kept] = r2
                continue
            enough[kept] = min(enough[kept], r2)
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
