"""A cheap ceiling on the gain of every set of up to three loci that begins at each anchor.

With p the share of cases, a cell of n individuals whose labels exceed p by R in all gains at most c R² / n,
because KL(x ‖ p) / (x - p)² is convex in x and so is largest at 0 or 1. Splitting cells can only raise the
sum of R² / n. So anyone with minor alleles at two of the loci, or with a locus's rarer genotypes or a missing
call, is made a cell alone, and the remaining four cells are bounded from counts over pairs of loci. The
ceiling is tight enough to be useful where minor alleles are rare.
"""

import math

import numpy as np

from popstrata_kernels.arrays import F32, F64, U64
from popstrata_kernels.bits import count_common, index, popcount
from popstrata_kernels.classes import Classes
from popstrata_kernels.jit import inlined, kernel, subroutine

LARGEST_SCREENED_SET, WIDEST_SCREENED_WINDOW = 3, 64

# For each locus: its first minor class, all who are not in class 0, and the R² of those who stand alone.
_CORE_SIZE, _CORE_EXCESS, _SIZE, _EXCESS, _ALONE = range(5)
_CASES, _CONTROLS = range(2)
_ONE = np.float32(1)


@inlined
def _core(
    size: np.float32, excess: np.float32, cases: np.float32, controls: np.float32, p: np.float32
) -> np.float32:
    """The most that R² / n can be once up to this many cases and controls have left a cell."""
    farthest = max(excess + p * controls, (_ONE - p) * cases - excess)
    return np.float32(farthest * farthest / max(size - cases - controls, _ONE))


@subroutine
def _count_pairs(carriers: U64, cases: U64, widest: int, pairs: F32) -> None:
    for locus in range(carriers.shape[0]):
        for gap in range(1, min(widest + 1, carriers.shape[0] - locus)):
            both, both_cases = 0, 0
            for word in range(cases.size):
                common = carriers[locus, word] & carriers[index(locus + gap), word]
                both, both_cases = both + popcount(common), both_cases + popcount(common & cases[word])
            pairs[_CASES, locus, index(gap)], pairs[_CONTROLS, locus, index(gap)] = (
                both_cases,
                both - both_cases,
            )


@subroutine
def _raise_to_triples(
    single: F32, pairs: F32, a: int, gap: int, everyone: np.float32, p: np.float32, largest: F32
) -> None:
    """Bound the sum of R² / n for loci a, a + gap and each of the loci that follow."""
    b, q = index(a + gap), _ONE - p
    ab_cases, ab_controls = pairs[_CASES, a, index(gap)], pairs[_CONTROLS, a, index(gap)]
    a_size, a_excess, b_size, b_excess = (
        single[_CORE_SIZE, a],
        single[_CORE_EXCESS, a],
        single[_CORE_SIZE, b],
        single[_CORE_EXCESS, b],
    )
    alone, size, excess = (
        single[_ALONE, a] + single[_ALONE, b],
        single[_SIZE, a] + single[_SIZE, b],
        single[_EXCESS, a] + single[_EXCESS, b],
    )
    for i in range(largest.size):
        c = index(a + gap + i + 1)
        ac_cases, ac_controls = pairs[_CASES, a, index(gap + i + 1)], pairs[_CONTROLS, a, index(gap + i + 1)]
        bc_cases, bc_controls = pairs[_CASES, b, index(i + 1)], pairs[_CONTROLS, b, index(i + 1)]
        cases, controls = ab_cases + ac_cases + bc_cases, ab_controls + ac_controls + bc_controls
        total = alone + single[_ALONE, c] + q * q * cases + p * p * controls
        total += _core(a_size, a_excess, ab_cases + ac_cases, ab_controls + ac_controls, p)
        total += _core(b_size, b_excess, ab_cases + bc_cases, ab_controls + bc_controls, p)
        total += _core(
            single[_CORE_SIZE, c], single[_CORE_EXCESS, c], ac_cases + bc_cases, ac_controls + bc_controls, p
        )
        # Those with no minor allele have the opposite excess to all carriers, in which overlaps count once.
        total += _core(
            everyone - size - single[_SIZE, c] + cases + controls,
            excess + single[_EXCESS, c],
            cases,
            controls,
            p,
        )
        largest[i] = max(largest[i], total)


@kernel
def gain_ceilings(classes: Classes, cases: U64, controls: U64, n_anchors: int, window: int) -> F64:
    """In nats. cases and controls are the masks of one population."""
    n_cases, n_controls = count_common(cases, cases), count_common(controls, controls)
    ceilings = np.zeros(n_anchors)
    if not n_cases or not n_controls:
        return ceilings
    n_loci, p = classes.has_missing.size, n_cases / (n_cases + n_controls)
    largest = np.empty((window + 7) // 8 * 8, np.float32)
    # Empty loci past the end, and empty pairs past the window, keep the loops free of tests.
    single = np.zeros((5, n_loci + 2 * largest.size + 1), np.float32)
    pairs = np.zeros((2, single.shape[1], 2 * largest.size + 1), np.float32)
    carriers = np.empty((n_loci, cases.size), np.uint64)
    for locus in range(n_loci):
        first = classes.start[locus]
        for word in range(cases.size):
            carriers[locus, word] = (cases[word] | controls[word]) & ~classes.bits[first, word]
        all_cases, all_controls = (
            count_common(carriers[locus], cases),
            count_common(carriers[locus], controls),
        )
        core_cases, core_controls = 0, 0
        if classes.start[locus + 1] - first - classes.has_missing[locus] > 1:
            core_cases, core_controls = (
                count_common(classes.bits[first + 1], cases),
                count_common(classes.bits[first + 1], controls),
            )
        single[_CORE_SIZE, locus], single[_CORE_EXCESS, locus] = (
            core_cases + core_controls,
            (1 - p) * core_cases - p * core_controls,
        )
        single[_SIZE, locus], single[_EXCESS, locus] = (
            all_cases + all_controls,
            (1 - p) * all_cases - p * all_controls,
        )
        single[_ALONE, locus] = (1 - p) ** 2 * (all_cases - core_cases) + p**2 * (
            all_controls - core_controls
        )
    _count_pairs(carriers, cases, 2 * window, pairs)
    steepest = max(-math.log(p) / (1 - p) ** 2, -math.log(1 - p) / p**2)
    for anchor in range(n_anchors):
        largest[:] = 0
        for gap in range(1, window + 1):
            _raise_to_triples(
                single, pairs, anchor, gap, np.float32(n_cases + n_controls), np.float32(p), largest
            )
        for i in range(window):
            ceilings[anchor] = max(ceilings[anchor], 1.001 * steepest * largest[i] + 0.01)  # for rounding
    return ceilings
