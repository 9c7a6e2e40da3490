"""One population's cases and controls in the cells of nearby loci, with first loci along the vector lanes.

A tally is cases · 2¹⁶ + controls. The population's bits are closed up, cases first, so each is counted once.
"""

from typing import Any, NamedTuple

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import I64, U32, Bool
from popstrata_kernels.bits import index, opaque, wide
from popstrata_kernels.classes import Classes
from popstrata_kernels.jit import allocating, inlined, subroutine
from popstrata_kernels.lanes import MOST_BIT_COUNTS, WIDE, aligned, bit_counts, settled, tiled

MOST_OF_A_LABEL = 2**16 - 1
LANES = 16 if WIDE else 8
FOUR = 4 * LANES
_TWO = 2 * LANES
MAJOR, FIRST, OTHER, SECOND, CARRIER, EVERYONE = range(6)
"""Planes: class 0, class 1, all the rest with the missing calls, class 2, all but class 0, and all."""


class Sheet(NamedTuple):
    """Loci ready to be counted."""

    words: U32  # [plane - FIRST, individual // 32, locus]; SECOND is left out if no call is missing
    screened: Bool  # [anchor] whether no locus within its reach has more than three classes


def lay_out(classes: Classes, n_anchors: int, window: int) -> Sheet:
    n_classes, halves = np.diff(classes.start) - classes.has_missing, classes.bits.view(np.uint32)
    # Empty loci follow, to an odd number of cache lines a row, so that rows spread over the cache.
    stride = 16 * ((n_anchors + 3 * window) // 16 + 3 | 1)
    words = np.zeros((2 + classes.has_missing.any(), halves.shape[1], stride), np.uint32)
    for plane, j in zip(words, (1, 0, 2), strict=False):
        loci = np.flatnonzero(n_classes[: n_anchors + 2 * window] > j)
        own = halves[classes.start[loci] + j].T
        plane[:, loci] = own if j else ~(own | words[0][:, loci])
    crowded, anchors = np.append(0, np.cumsum(n_classes > 3)), np.arange(n_anchors)
    return Sheet(words, crowded[anchors] == crowded[np.minimum(anchors + 2 * window + 1, len(n_classes))])


class Counter(NamedTuple):
    bits: U32  # [plane, word, locus]
    case_words: int
    masks: U32  # [mask // 4, word, mask % 4, lane] whom to tally
    singles: U32  # [plane, locus] tallies
    pairs: U32  # [gap, 2 · plane + later plane, locus] tallies, with FIRST as 0 and CARRIER as 1


@inlined
def read(array: U32, offset: int) -> Any:
    return simd.load(simd.zeros(array, LANES), array, offset)


@inlined
def set_mask(counter: Counter, mask: int, plane: int, locus: int, other_plane: int, other_locus: int) -> None:
    """To those who are in both planes."""
    _, n_words, stride = counter.bits.shape
    left, right = counter.bits[index(plane)], counter.bits[index(other_plane)]
    own, word = counter.masks[index(mask >> 2), 0, index(mask & 3)], 0
    while word < n_words:
        simd.store(
            own, word * FOUR, read(left, word * stride + locus) & read(right, word * stride + other_locus)
        )
        word = opaque(word + 1)


@inlined
def _count(zero: Any, masks: U32, plane: U32, locus: int, word: int, end: int) -> Any:
    total = zero
    while word < end:
        sums, stop = zero, min(word + MOST_BIT_COUNTS, end)
        while word < stop:
            own = tiled(read(plane, word * plane.shape[1] + locus), zero)
            sums = sums + bit_counts(simd.load(zero, masks, word * FOUR) & own)
            word = opaque(word + 1)
        total = total + settled(sums)
    return total


@inlined
def tally(zero: Any, counter: Counter, mask: int, plane: int, locus: int) -> Any:
    """Those in a plane, for as many masks from this one as `zero` has room for. They stay within a four."""
    masks, bits = counter.masks[index(mask >> 2), 0, index(mask & 3)], counter.bits[index(plane)]
    cases = _count(zero, masks, bits, locus, wide(0), counter.case_words)
    return (cases << 16) + _count(zero, masks, bits, locus, counter.case_words, bits.shape[0])


@subroutine
def _close_up(words: U32, members: I64, bits: U32, first_word: int) -> None:
    """Fill the sheet's planes from this word on, and the first locus of EVERYONE."""
    stride, zero = words.shape[2], simd.zeros(bits, 32)
    for start in range(0, members.size, 32):
        some, word = members[start : start + 32], index(first_word + start // 32)
        bits[EVERYONE, word, 0] = (1 << some.size) - 1
        for plane in range(words.shape[0]):
            for step in range(0, stride, 32):
                locus, closed, i = min(step, stride - 32), zero, 0
                while i < some.size:
                    n = some[index(i)]
                    own = simd.load(zero, words[plane], (n >> 5) * stride + locus)
                    closed, i = (closed + closed) | (own >> (n & 31) & 1), opaque(i + 1)
                simd.store(bits[FIRST + plane, word], locus, closed)


@subroutine
def _complete_planes(counter: Counter, n_given: int) -> None:
    bits, singles, zero = counter.bits, counter.singles, simd.zeros(counter.bits, LANES)
    for word in range(bits.shape[1]):
        everyone = simd.filled(zero, bits[EVERYONE, word, 0])
        for locus in range(0, bits.shape[2], LANES):
            carriers = read(bits[FIRST, word], locus) | read(bits[OTHER, word], locus)
            simd.store(bits[CARRIER, word], locus, carriers)
            # Only tables with missing calls are tallied from these.
            if n_given == SECOND or not locus:
                simd.store(bits[MAJOR, word], locus, carriers ^ everyone)
                simd.store(bits[EVERYONE, word], locus, everyone)
    set_mask(counter, wide(0), wide(EVERYONE), wide(0), wide(EVERYONE), wide(0))
    everyone = tally(zero, counter, wide(0), wide(EVERYONE), wide(0))
    for locus in range(0, bits.shape[2], LANES):
        for plane in range(FIRST, FIRST + n_given):
            simd.store(singles[plane], locus, tally(zero, counter, wide(0), plane, locus))
        carriers = read(singles[FIRST], locus) + read(singles[OTHER], locus)
        simd.store(singles[SECOND], locus, read(singles[n_given], locus))  # OTHER, if no call is missing
        simd.store(singles[CARRIER], locus, carriers)
        simd.store(singles[MAJOR], locus, everyone - carriers)
        simd.store(singles[EVERYONE], locus, everyone)


@subroutine
def _count_pairs(counter: Counter, n_anchors: int, window: int, spare: U32) -> None:
    widest = counter.pairs.shape[0] - 1
    # A pair may also begin at the second locus of a set.
    for locus in range(0, -(-n_anchors // LANES) * LANES + widest - window, LANES):
        for mask, plane in enumerate((FIRST, CARRIER)):
            set_mask(counter, mask, plane, locus, plane, locus)
        for gap in range(1, 1 + (widest if locus < n_anchors else window)):
            for later, plane in enumerate((FIRST, CARRIER)):
                simd.store(spare, 0, tally(simd.zeros(spare, _TWO), counter, wide(0), plane, locus + gap))
                simd.store(counter.pairs[gap, later], locus, read(spare, wide(0)))
                simd.store(counter.pairs[gap, 2 + later], locus, read(spare, wide(LANES)))


@allocating
def room(size: int) -> U32:
    words: U32 = aligned(size).view(np.uint32)
    return words


@allocating
def count_population(
    sheet: Sheet, cases: I64, controls: I64, n_anchors: int, window: int, widest_gap: int
) -> Counter:
    """Tally every locus, and the pairs in the anchors' sets. It takes lists of individuals."""
    case_words, stride = (cases.size + 31) // 32, sheet.words.shape[2]
    n_words = case_words + (controls.size + 31) // 32
    bits = room(6 * n_words * stride).reshape(6, n_words, stride)
    counter = Counter(
        bits,
        case_words,
        room(3 * n_words * FOUR).reshape(3, n_words, 4, LANES),
        room(6 * stride).reshape(6, stride),
        room((widest_gap + 1) * 4 * stride).reshape(widest_gap + 1, 4, stride),
    )
    for members, word in ((cases, 0), (controls, case_words)):
        _close_up(sheet.words, members, bits, word)
    _complete_planes(counter, len(sheet.words))
    _count_pairs(counter, n_anchors, window, room(wide(_TWO)))
    return counter
