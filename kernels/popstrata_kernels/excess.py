"""Pairs and triples of nearby loci whose minor alleles come together more often than by chance.

Labels play no part. A sample rich in cases is rich in any rare combination that causes the disease, so this
excess can steer the prior without using the labels twice (compare Murcray, Lewinger and Gauderman 2009).
"""

import math

import numpy as np

from popstrata_kernels.arrays import F64, I32, I64, U64
from popstrata_kernels.bits import count_common, index
from popstrata_kernels.classes import Classes
from popstrata_kernels.jit import inlined, kernel, subroutine

LARGEST_EXCESS_SET = 3


@inlined
def _log_ratio(observed: int, expected: float) -> float:
    """The Poisson log likelihood ratio, or 0 where the excess is within two standard deviations."""
    excess = observed - expected
    return (
        observed * math.log(observed / expected) - excess
        if excess > 0 and excess * excess > 4 * expected
        else 0.0
    )


@subroutine
def _search(carriers: U64, counts: F64, n: int, reach: I64, both: U64, ratios: F64, sets: I32) -> None:
    for a in range(ratios.shape[0]):
        for b in range(a + 1, reach[a]):
            for word in range(both.size):
                both[word] = carriers[a, word] & carriers[index(b), word]
            expected = counts[a] * counts[b] / n
            pair = _log_ratio(count_common(both, both), expected)
            if pair > ratios[a, 0]:
                ratios[a, 0], sets[a, 0, 0], sets[a, 0, 1] = pair, a, b
            for c in range(b + 1, reach[b] if ratios.shape[1] > 1 else 0):
                triple = _log_ratio(count_common(both, carriers[index(c)]), expected * counts[c] / n)
                # A triple must show more than any of its pairs does.
                if (
                    triple > max(ratios[a, 1], pair)
                    and triple > _log_ratio(count_common(carriers[a], carriers[c]), counts[a] * counts[c] / n)
                    and triple > _log_ratio(count_common(carriers[b], carriers[c]), counts[b] * counts[c] / n)
                ):
                    ratios[a, 1], sets[a, 1, 0], sets[a, 1, 1], sets[a, 1, 2] = triple, a, b, c


@kernel
def carrier_excess(
    classes: Classes, reach: I64, everyone: U64, n_anchors: int, max_size: int
) -> tuple[F64, I32]:
    """Each anchor's best log ratio [anchor, size - 2], or 0, and its set [anchor, size - 2, place]."""
    carriers, counts = np.zeros((reach.size, everyone.size), np.uint64), np.empty(reach.size)
    for locus in range(reach.size):
        for column in range(classes.start[locus] + 1, classes.start[locus + 1] - classes.has_missing[locus]):
            for word in range(everyone.size):
                carriers[locus, word] |= classes.bits[column, word] & everyone[word]
        counts[locus] = count_common(carriers[locus], carriers[locus])
    ratios, sets = (
        np.zeros((n_anchors, max_size - 1)),
        np.zeros((n_anchors, max_size - 1, max_size), np.int32),
    )
    _search(carriers, counts, count_common(everyone, everyone), reach, np.empty_like(everyone), ratios, sets)
    return ratios, sets
