"""The search over sets of up to three SNPs, for many groups of individuals at once.

search.py visits carriers one by one, which suits rare alleles. Here every cell is a popcount, whatever the
frequencies. Anchors lie along the lanes, so no vector is ever summed. Individuals are sorted into runs that
share their label and their groups, so each is counted once for all groups.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from popstrata_kernels import maths, simd
from popstrata_kernels.arrays import F32, I32, I64, U32, Bool
from popstrata_kernels.bits import index
from popstrata_kernels.jit import inlined, intrinsic, kernel, subroutine

CLASSES, LARGEST_SET = 3, 3
_LANES, _CELLS = 16, CLASSES**LARGEST_SET
_CARRIERS, _OTHERS, _CALLED, _SLOTS = range(_CELLS, _CELLS + 4)
_TINY = np.float32(1e-9)


class Runs(NamedTuple):
    """Words of 32 individuals."""

    start: I64  # [run + 1]
    label: I64  # [run] 1 for cases and 0 for controls
    inside: Bool  # [run, group]
    case_shares: F32  # [group] strictly between 0 and 1


@intrinsic
def _popcounts(_: Any, words: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        count = cgutils.get_or_insert_function(builder.module, kind, f"llvm.ctpop.v{words.lanes}i32")
        return builder.call(count, values)

    return words(words), generate


@inlined
def _classes(tile: U32, place: int, width: int) -> Any:
    zero = simd.zeros(tile, _LANES)
    return (
        simd.load(zero, tile, place),
        simd.load(zero, tile, place + width),
        simd.load(zero, tile, place + 2 * width),
    )


@inlined
def _split(counts: Any, both: Any, last: Any) -> Any:
    return (
        counts[0] + _popcounts(both & last[0]),
        counts[1] + _popcounts(both & last[1]),
        counts[2] + _popcounts(both & last[2]),
    )


@inlined
def _add(totals: F32, place: int, counts: Any) -> None:
    zero = simd.zeros(totals, _LANES)
    simd.store(totals, place, simd.load(zero, totals, place) + simd.to_float(counts[0]))
    place += _LANES
    simd.store(totals, place, simd.load(zero, totals, place) + simd.to_float(counts[1]))
    place += _LANES
    simd.store(totals, place, simd.load(zero, totals, place) + simd.to_float(counts[2]))


@subroutine
def _count(tile: U32, runs: Runs, second: int, third: int, counts: F32) -> None:
    """Set counts[group, label, slot and lane], for the loci at these places after each anchor."""
    width, zero = tile.shape[2], simd.zeros(tile, _LANES)
    for place in range(0, counts.size, _LANES):
        simd.store(counts, place, simd.zeros(counts, _LANES))
    for run in range(runs.label.size):
        for first in range(CLASSES):
            low = middle = high = (zero, zero, zero)
            for word in range(runs.start[run], runs.start[run + 1]):
                place = CLASSES * width * word
                own = simd.load(zero, tile, place + first * width)
                following, last = _classes(tile, place + second, width), _classes(tile, place + third, width)
                low = _split(low, own & following[0], last)
                middle = _split(middle, own & following[1], last)
                high = _split(high, own & following[2], last)
            for group in range(counts.shape[0]):
                if runs.inside[run, group]:
                    place = ((2 * group + runs.label[run]) * _SLOTS + CLASSES**2 * first) * _LANES
                    _add(counts, place, low)
                    _add(counts, place + CLASSES * _LANES, middle)
                    _add(counts, place + 2 * CLASSES * _LANES, high)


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
    for i in range(terms.size):
        inverse = np.float32(1) / (cases[i] + controls[i] + _TINY)
        of_cases = cases[i] * maths.log(cases[i] * inverse * for_case + _TINY)
        terms[i] = of_cases + controls[i] * maths.log(controls[i] * inverse * for_control + _TINY)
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


@kernel
def best_snp_sets(
    columns: U32, runs: Runs, reach: I64, n_anchors: int, window: int, max_size: int
) -> tuple[F32, I32]:
    """As best_sets does, but for each group: gains[group, anchor, pattern, size - 1] in nats, and sets.

    columns[class, word, locus] has those who are in each class. The gain is -inf where there is no set.
    """
    n_groups, span = runs.case_shares.size, _LANES + (max_size - 1) * window
    gains = np.full((n_groups, n_anchors, 2, max_size), -np.inf, np.float32)
    sets = np.full((n_groups, n_anchors, 2, max_size, max_size), -1, np.int32)
    counts, terms = (
        np.empty((n_groups, 2, _SLOTS * _LANES), np.float32),
        np.empty(_SLOTS * _LANES, np.float32),
    )
    # Smaller sets are filled up with a locus at which everyone is a carrier, at the end of the tile.
    absent = -(-span // _LANES) * _LANES
    tile = np.zeros((columns.shape[1], CLASSES, absent + _LANES), np.uint32)
    tile[:, 1, absent:] = 0xFFFFFFFF
    for start in range(0, n_anchors, _LANES):
        for word in range(tile.shape[0]):
            for own in range(CLASSES):
                for i in range(min(span, columns.shape[2] - start)):
                    tile[word, own, i] = columns[own, word, index(start + i)]
        for gap in range(1 + window * (max_size > 1)):
            for next_gap in range(1 + window * (max_size > 2 and gap > 0)):
                _count(tile, runs, gap if gap else absent, gap + next_gap if next_gap else absent, counts)
                for group in range(n_groups):
                    _gains(counts[group, 0], counts[group, 1], runs.case_shares[group], terms)
                    _keep(terms, reach, start, gap, next_gap, gains[group], sets[group])
    return gains, sets
