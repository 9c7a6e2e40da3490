"""The search over sets of up to three SNPs, for many groups of individuals at once.

search.py visits carriers one by one, which suits rare alleles. Here every cell is a popcount, whatever the
frequencies. Anchors lie along the lanes, so no vector is ever summed. Individuals are sorted into runs that
share their label and their groups, so each is counted once for all groups.

Where no call is missing, 8 of a triple's 27 cells and the tables of its pairs give the rest. So where few
are missing, triples are scored with another member of the run's call in each gap. That keeps the frequencies
of each label, which is enough to rank sets for proposals.
"""

from typing import Any, NamedTuple

import numpy as np

from popstrata_kernels import maths, simd
from popstrata_kernels.arrays import F32, I32, I64, U32, Bool
from popstrata_kernels.bits import index, wide
from popstrata_kernels.jit import inlined, kernel, subroutine
from popstrata_kernels.lanes import bit_counts, settled

CLASSES, LARGEST_SET = 3, 3
LONGEST_RUN = 31
"""In words, so that each byte of a word can hold its count."""
_LANES, _CELLS = 16, CLASSES**LARGEST_SET
_CARRIERS, _OTHERS, _CALLED, _SLOTS = range(_CELLS, _CELLS + 4)
_TINY = np.float32(1e-9)


class Runs(NamedTuple):
    """Words of 32 individuals."""

    start: I64  # [run + 1]
    label: I64  # [run] 1 for cases and 0 for controls
    inside: Bool  # [run, group]
    present: U32  # [word] the bits that are individuals
    sizes: F32  # [group, label]


@inlined
def _classes(tile: U32, place: int, width: int) -> Any:
    zero = simd.zeros(tile, _LANES)
    return (
        simd.load(zero, tile, place),
        simd.load(zero, tile, place + width),
        simd.load(zero, tile, place + 2 * width),
    )


@inlined
def _split(counts: Any, both: Any, last: Any, lowest: int) -> Any:
    return (
        counts[0] if lowest else counts[0] + bit_counts(both & last[0]),
        counts[1] + bit_counts(both & last[1]),
        counts[2] + bit_counts(both & last[2]),
    )


@inlined
def _add_one(totals: F32, slot: int, counts: Any) -> None:
    so_far = simd.load(simd.zeros(totals, _LANES), totals, slot * _LANES)
    simd.store(totals, slot * _LANES, so_far + simd.to_float(settled(counts)))


@inlined
def _add(totals: F32, slot: int, counts: Any, lowest: int) -> None:
    if not lowest:
        _add_one(totals, slot, counts[0])
    _add_one(totals, slot + 1, counts[1])
    _add_one(totals, slot + 2, counts[2])


@inlined
def _count_from(lowest: int, tile: U32, runs: Runs, places: tuple[int, int, int], counts: F32) -> None:
    """Set counts[group, label, slot and lane] of the loci at these places, for classes from `lowest` on."""
    width, zero = tile.shape[2], simd.zeros(tile, _LANES)
    for place in range(0, counts.size, _LANES):
        simd.store(counts, place, simd.zeros(counts, _LANES))
    for run in range(runs.label.size):
        for first in range(lowest, CLASSES):
            low = middle = high = (zero, zero, zero)
            for word in range(runs.start[run], runs.start[run + 1]):
                place = CLASSES * width * word
                own = simd.load(zero, tile, place + places[0] + first * width)
                following = _classes(tile, place + places[1], width)
                last = _classes(tile, place + places[2], width)
                if not lowest:
                    low = _split(low, own & following[0], last, lowest)
                middle = _split(middle, own & following[1], last, lowest)
                high = _split(high, own & following[2], last, lowest)
            for group in range(counts.shape[0]):
                if runs.inside[run, group]:
                    slot = (2 * group + runs.label[run]) * _SLOTS + CLASSES**2 * first
                    if not lowest:
                        _add(counts, slot, low, lowest)
                    _add(counts, slot + CLASSES, middle, lowest)
                    _add(counts, slot + 2 * CLASSES, high, lowest)


@subroutine
def _count_all(tile: U32, runs: Runs, places: tuple[int, int, int], counts: F32) -> None:
    _count_from(wide(0), tile, runs, places, counts)


@subroutine
def _count_carriers(tile: U32, runs: Runs, places: tuple[int, int, int], counts: F32) -> None:
    _count_from(wide(1), tile, runs, places, counts)


@subroutine
def _fill_gaps(tile: U32, present: U32, span: int) -> None:
    """Give each missing call the one beside it. Class 0 is left to stand for all who are in no other."""
    for word in range(tile.shape[0]):
        for i in range(span):
            gaps = present[word] & ~(tile[word, 0, i] | tile[word, 1, i] | tile[word, 2, i])
            for own in range(1, CLASSES):
                tile[word, own, i] |= gaps & (tile[word, own, i] >> 1 | tile[word, own, i] << 31)


@subroutine
def _count_pairs(tile: U32, runs: Runs, window: int, counts: F32, pairs: F32) -> None:
    """Set pairs[gap, group, label, class - 1, class - 1, place]. At gap 0 a locus is paired with itself."""
    absent, zero = pairs.shape[5], simd.zeros(counts, _LANES)
    for start in range(0, absent, _LANES):
        for gap in range(1 + window * ((start == 0) + (start < _LANES + window))):
            _count_carriers(tile, runs, (start, start + gap, absent), counts)
            for table in range(2 * counts.shape[0]):
                for cell in range(4):
                    slot = table * _SLOTS + CLASSES**2 * (1 + cell // 2) + CLASSES * (1 + cell % 2) + 1
                    place = (4 * (2 * counts.shape[0] * gap + table) + cell) * absent + start
                    simd.store(pairs, place, simd.load(zero, counts, slot * _LANES))


@inlined
def _copy(tables: F32, cell: int, place: int, counts: F32, slot: int) -> None:
    own = simd.load(simd.zeros(counts, _LANES), tables, cell * tables.shape[2] + place)
    simd.store(counts, slot * _LANES, own)


@subroutine
def _complete(pairs: F32, sizes: F32, gap: int, next_gap: int, counts: F32) -> None:
    """Find the cells with a class 0. It first stands for any class, and then the others are taken off."""
    zero = simd.zeros(counts, _LANES)
    for group in range(counts.shape[0]):
        for label in range(2):
            own = counts[group, label]
            simd.store(own, 0, zero + sizes[group, label])
            for i in range(1, CLASSES):
                _copy(pairs[0, group, label], 3 * (i - 1), wide(0), own, CLASSES**2 * i)
                _copy(pairs[0, group, label], 3 * (i - 1), gap, own, CLASSES * i)
                _copy(pairs[0, group, label], 3 * (i - 1), gap + next_gap, own, i)
                for j in range(1, CLASSES):
                    cell = 2 * (i - 1) + j - 1
                    _copy(pairs[gap, group, label], cell, wide(0), own, CLASSES**2 * i + CLASSES * j)
                    _copy(pairs[gap + next_gap, group, label], cell, wide(0), own, CLASSES**2 * i + j)
                    _copy(pairs[next_gap, group, label], cell, gap, own, CLASSES * i + j)
            for step in (_LANES, CLASSES * _LANES, CLASSES**2 * _LANES):
                for start in range(0, _CELLS * _LANES, CLASSES * step):
                    for place in range(start, start + step, _LANES):
                        others = simd.load(zero, own, place + step) + simd.load(zero, own, place + 2 * step)
                        simd.store(own, place, simd.load(zero, own, place) - others)


@inlined
def _margins(counts: F32) -> None:
    carriers = called = zero = simd.zeros(counts, _LANES)
    for cell in range(_CELLS):
        own = simd.load(zero, counts, cell * _LANES)
        called = called + own
        if cell % CLASSES and cell // CLASSES % CLASSES and cell // CLASSES**2:
            carriers = carriers + own
    simd.store(counts, _CARRIERS * _LANES, carriers)
    simd.store(counts, _OTHERS * _LANES, called - carriers)
    simd.store(counts, _CALLED * _LANES, called)


@subroutine
def _gains(controls: F32, cases: F32, share: np.float32, terms: F32) -> None:
    """Leave each lane's gain as a table, and then as carriers against others, at the start of `terms`.

    Cells are measured against the group's case share, which keeps the terms small enough for float32.
    """
    _margins(controls)
    _margins(cases)
    for_case, for_control = np.float32(1) / share, np.float32(1) / (np.float32(1) - share)
    # Short loops, because the processor cannot overlap the turns of a long one.
    own, others = terms[: cases.size], terms[cases.size :]
    for i in range(own.size):
        inverse = np.float32(1) / (cases[i] + controls[i] + _TINY)
        own[i], others[i] = cases[i] * inverse * for_case + _TINY, controls[i] * inverse * for_control + _TINY
    for i in range(terms.size):
        terms[i] = maths.log(terms[i])
    for i in range(own.size):
        own[i] = cases[i] * own[i] + controls[i] * others[i]
    table = zero = simd.zeros(terms, _LANES)
    for cell in range(_CELLS):
        table = table + simd.load(zero, terms, cell * _LANES)
    called = simd.load(zero, terms, _CALLED * _LANES)
    two = simd.load(zero, terms, _CARRIERS * _LANES) + simd.load(zero, terms, _OTHERS * _LANES)
    simd.store(terms, 0, table - called)
    simd.store(terms, _LANES, two - called)


@subroutine
def _keep(terms: F32, reach: I64, start: int, gap: int, next_gap: int, gains: F32, sets: I32) -> None:
    size = index((gap > 0) + (next_gap > 0))
    for lane in range(min(_LANES, gains.shape[0] - start)):
        first = index(start + lane)
        for pattern in range(2):
            gain, second = terms[index(pattern * _LANES + lane)], start + lane + gap
            third = second + next_gap
            if gain > gains[first, pattern, size] and second < reach[first] and third < reach[second]:
                gains[first, pattern, size], own = gain, sets[first, pattern, size]
                own[0], own[index(gap > 0)], own[size] = first, second, third


@subroutine
def _score(
    counts: F32, sizes: F32, terms: F32, reach: I64, where: tuple[int, int, int], gains: F32, sets: I32
) -> None:
    for group in range(counts.shape[0]):
        share = np.float32((sizes[group, 1] + 0.5) / (sizes[group, 0] + sizes[group, 1] + 1))
        _gains(counts[group, 0], counts[group, 1], share, terms)
        _keep(terms, reach, where[0], where[1], where[2], gains[group], sets[group])


@kernel
def best_snp_sets(
    columns: U32, gappy: I64, runs: Runs, reach: I64, n_anchors: int, window: int, max_size: int
) -> tuple[F32, I32]:
    """As best_sets does, but for each group: gains[group, anchor, pattern, size - 1] in nats, and sets.

    columns[class, word, locus] has those who are in each class, and gappy[locus] counts the earlier loci that
    lack too many calls to be filled. The gain is -inf where there is no set.
    """
    n_groups, span = runs.sizes.shape[0], _LANES + (max_size - 1) * window
    gains = np.full((n_groups, n_anchors, 2, max_size), -np.inf, np.float32)
    sets = np.full((n_groups, n_anchors, 2, max_size, max_size), -1, np.int32)
    counts = np.empty((n_groups, 2, _SLOTS * _LANES), np.float32)
    terms, first = np.empty(2 * _SLOTS * _LANES, np.float32), wide(0)
    # Smaller sets are filled up with a locus at which everyone is a carrier, at the end of the tile.
    absent = -(-span // _LANES) * _LANES
    tile = np.zeros((columns.shape[1], CLASSES, absent + _LANES), np.uint32)
    tile[:, 1, absent:] = 0xFFFFFFFF
    pairs = np.empty((2 * window + 1, n_groups, 2, 2, 2, absent), np.float32)
    for start in range(0, n_anchors, _LANES):
        for word in range(tile.shape[0]):
            for own in range(CLASSES):
                for i in range(min(span, columns.shape[2] - start)):
                    tile[word, own, i] = columns[own, word, index(start + i)]
        for gap in range(1 + window * (max_size > 1)):
            _count_all(tile, runs, (first, gap if gap else absent, absent), counts)
            _score(counts, runs.sizes, terms, reach, (start, gap, first), gains, sets)
        filled = max_size > 2 and gappy[min(start + span, gappy.size - 1)] == gappy[start]
        if filled:
            _fill_gaps(tile, runs.present, span)
            _count_pairs(tile, runs, window, counts, pairs)
        for gap in range(1, 1 + window * (max_size > 2)):
            for next_gap in range(1, 1 + window):
                if filled:
                    _count_carriers(tile, runs, (first, gap, gap + next_gap), counts)
                    _complete(pairs, runs.sizes, gap, next_gap, counts)
                else:
                    _count_all(tile, runs, (first, gap, gap + next_gap), counts)
                _score(counts, runs.sizes, terms, reach, (start, gap, next_gap), gains, sets)
    return gains, sets
