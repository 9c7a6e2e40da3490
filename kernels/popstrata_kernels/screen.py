"""Ceilings on the gain of every set of up to three loci, a vector of anchors at a time.

The roughest takes four cells, from counts of pairs. Where that leaves a set a chance, one count of three loci
gives seven, and only where that does too are all 27 cells tallied.
"""

from typing import Any

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import F32, F64, I64, U32
from popstrata_kernels.bits import index, opaque, wide
from popstrata_kernels.cell_counts import (
    CARRIER,
    EVERYONE,
    FIRST,
    FOUR,
    LANES,
    MAJOR,
    OTHER,
    SECOND,
    Counter,
    Sheet,
    count_population,
    read,
    room,
    set_mask,
    tally,
)
from popstrata_kernels.gain_bounds import (
    CARRIERS_MASK,
    Scale,
    both_other,
    cell_ceiling,
    make_scale,
    pair_tallies,
    raised,
    rough_pair,
    rough_triple,
    roughest_triples,
)
from popstrata_kernels.jit import inlined, kernel, subroutine

LARGEST_SCREENED_SET, WIDEST_SCREENED_WINDOW = 3, 64

_CLASSES = (MAJOR, FIRST, SECOND)
# The classes of two loci in each of their cells.
_LEFT, _RIGHT = (1, 1, 2, 2, 1, 2, 0, 0, 0), (1, 2, 1, 2, 0, 0, 1, 2, 0)
_PAIR = 3
_FAIR_TRIAL = 200  # rough ceilings, after which they are given up unless they settle a third of the sets


@subroutine
def _cells(tallies: U32, count: int, scale: Scale, result: F32) -> None:
    """Of a multiple of three cells, which lie one after another."""
    total, place = simd.zeros(result, LANES), 0
    while place < count * LANES:
        two = cell_ceiling(read(tallies, place), scale) + cell_ceiling(read(tallies, place + LANES), scale)
        total = total + (two + cell_ceiling(read(tallies, place + 2 * LANES), scale))
        place = opaque(place + 3 * LANES)
    simd.store(result, 0, total)


@inlined
def _fill_in(cells: U32, a1: Any, a2: Any, b1: Any, b2: Any, total: Any) -> None:
    """The last five cells of a table of two loci, from its first four, its margins and its total."""
    t11, t12, t21, t22 = read(cells, 0), read(cells, LANES), read(cells, 2 * LANES), read(cells, 3 * LANES)
    t01, t02 = b1 - t11 - t21, b2 - t12 - t22
    simd.store(cells, 4 * LANES, a1 - t11 - t12)
    simd.store(cells, 5 * LANES, a2 - t21 - t22)
    simd.store(cells, 6 * LANES, t01)
    simd.store(cells, 7 * LANES, t02)
    simd.store(cells, 8 * LANES, total - a1 - a2 - t01 - t02)


@subroutine
def _tally_nine(counter: Counter, plane: int, locus: int, cells: U32) -> None:
    for mask in range(0, 8, 4):
        simd.store(cells, mask * LANES, tally(simd.zeros(cells, FOUR), counter, mask, plane, locus))
    simd.store(cells, 8 * LANES, tally(simd.zeros(cells, LANES), counter, wide(8), plane, locus))


@subroutine
def _tally_pair(counter: Counter, complete: bool, a: int, b: int, cells: U32) -> None:
    """Set cells[_PAIR], and the masks that _tally_triple needs. Without missing calls OTHER is class 2."""
    for cell in range(4 if complete else 9):
        left, right = _LEFT[cell], _RIGHT[cell]
        set_mask(
            counter, cell, left if complete else _CLASSES[left], a, right if complete else _CLASSES[right], b
        )
    if not complete:
        return _tally_nine(counter, wide(EVERYONE), wide(0), cells[_PAIR])
    ff, fc, cf, _ = pair_tallies(counter, b - a, a)
    simd.store(cells[_PAIR], 0, ff)
    simd.store(cells[_PAIR], LANES, fc - ff)
    simd.store(cells[_PAIR], 2 * LANES, cf - ff)
    simd.store(cells[_PAIR], 3 * LANES, both_other(counter, a, b))
    first, other, total = counter.singles[FIRST], counter.singles[OTHER], read(counter.singles[EVERYONE], a)
    return _fill_in(cells[_PAIR], read(first, a), read(other, a), read(first, b), read(other, b), total)


@subroutine
def _tally_triple(counter: Counter, complete: bool, a: int, b: int, c: int, cells: U32) -> None:
    """Without missing calls, only the 8 cells with a minor allele at all three loci have to be counted."""
    if not complete:
        for j in range(3):
            _tally_nine(counter, _CLASSES[j], c, cells[j])
        return
    ac_ff, ac_fc, ac_cf, ac_cc = pair_tallies(counter, c - a, a)
    bc_ff, bc_fc, bc_cf, bc_cc = pair_tallies(counter, c - b, b)
    a1, a_carrier, b1, b_carrier = ac_ff, ac_cf, bc_ff, bc_cf
    for j in range(FIRST, OTHER + 1):
        simd.store(cells[index(j)], 0, tally(simd.zeros(cells, FOUR), counter, wide(0), j, c))
        _fill_in(cells[index(j)], a1, a_carrier - a1, b1, b_carrier - b1, read(counter.singles[index(j)], c))
        a1, a_carrier, b1, b_carrier = ac_fc - ac_ff, ac_cc - ac_cf, bc_fc - bc_ff, bc_cc - bc_cf
    for place in range(0, 9 * LANES, LANES):
        simd.store(cells, place, read(cells[_PAIR], place) - read(cells[1], place) - read(cells[2], place))


@inlined
def _raise(ceilings: F32, anchor: int, values: Any) -> None:
    simd.store(ceilings, anchor, raised(simd.load(values, ceilings, anchor), values))


@subroutine
def _screen(
    counter: Counter,
    sheet: Sheet,
    window: int,
    floors: F64,
    scale: Scale,
    cells: U32,
    spare: F32,
    ceilings: F32,
) -> None:
    complete, zero, tried, failed = len(sheet.words) < SECOND, simd.zeros(spare, LANES), 0, 0
    for a in range(0, sheet.screened.size, LANES):
        for j in range(3):
            simd.store(cells, j * LANES, read(counter.singles[j if complete else _CLASSES[j]], a))
        _cells(cells[0], wide(3), scale, ceilings[0, a:])
        worth_trying = tried < _FAIR_TRIAL or 3 * failed < 2 * tried
        for b in range(a + 1, a + 1 + window * (floors.size > 1)):
            reach, tallied = window * (floors.size > 2), False
            roughest_triples(counter, complete, a, b, reach, scale, spare)
            if simd.not_below(simd.load(zero, spare, 0), simd.filled(zero, floors[floors.size - 1])):
                set_mask(counter, wide(CARRIERS_MASK), wide(CARRIER), a, wide(CARRIER), b)
            else:
                _raise(ceilings[2], a, simd.load(zero, spare, 0))
                reach = 0
            simd.store(spare, 0, rough_pair(counter, a, b, scale))
            # c = b stands for the pair itself.
            for c in range(b, b + 1 + reach):
                last, ceiling = 1 + (c > b), simd.load(zero, spare, (c - b) * LANES)
                floor = simd.filled(zero, floors[index(last)])
                if worth_trying and c > b and simd.not_below(ceiling, floor):
                    ceiling = rough_triple(counter, complete, a, b, c, scale)
                    tried, failed = tried + 1, failed + (simd.not_below(ceiling, floor) != 0)
                if simd.not_below(ceiling, floor):
                    if not tallied:
                        _tally_pair(counter, complete, a, b, cells)
                        tallied = True
                    if c > b:
                        _tally_triple(counter, complete, a, b, c, cells)
                    _cells(cells[0 if c > b else _PAIR], 27 if c > b else 9, scale, spare)
                    ceiling = simd.load(zero, spare, 0)
                _raise(ceilings[index(last)], a, ceiling)


@kernel
def gain_ceilings(sheet: Sheet, cases: I64, controls: I64, window: int, floors: F64) -> F64:
    """For each anchor, the most by which a set's gain can exceed floors[size - 1], in nats.

    cases and controls list one population's members. A ceiling below 0 may be rough.
    """
    n_anchors, reach = sheet.screened.size, window * (floors.size > 2)
    ceilings = np.zeros((LARGEST_SCREENED_SET, n_anchors + LANES), np.float32)
    if cases.size and controls.size:
        counter = count_population(sheet, cases, controls, n_anchors, window, window + reach)
        scale = make_scale(cases.size, cases.size + controls.size)
        cells = room(wide(4 * 9 * LANES)).reshape(4, 9 * LANES)
        _screen(
            counter, sheet, window, floors, scale, cells, np.empty((window + 1) * LANES, np.float32), ceilings
        )
    excess = np.empty(n_anchors)
    for anchor in range(n_anchors):
        excess[anchor] = -np.inf if sheet.screened[anchor] else np.inf
        for last in range(floors.size):
            excess[anchor] = max(excess[anchor], ceilings[last, anchor] + 0.01 - floors[last])  # for rounding
    return excess
