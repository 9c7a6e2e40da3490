"""Ceilings on the gain of every set of up to three loci, a vector of anchors at a time.

With p the population's share of cases, a set gains at most the sum of n · KL(x ‖ p) over its cells, where x
is a cell's own share; without missing calls, exactly that. KL(x ‖ p) / (x - p)² is convex in x, so a table of
its values at the ends of 15 intervals bounds it closely, with no logarithm.

Splitting a cell can only raise the sum. So a rough ceiling takes the fewest that can be in the cells that are
large where minor alleles are rare, and makes everyone else a cell alone. The roughest takes four cells, from
counts of pairs. Where that leaves a set a chance, one count of three loci gives seven, and only where that
does too are all 27 cells tallied.
"""

import math
from typing import Any, NamedTuple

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
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine
from popstrata_kernels.lanes import less, look_up, truncated

LARGEST_SCREENED_SET, WIDEST_SCREENED_WINDOW = 3, 64

_INTERVALS, _ROUNDING = 15, 1.001
_STEP, _TINY = np.float32(1 / _INTERVALS), np.float32(1e-9)
_CLASSES = (MAJOR, FIRST, SECOND)
# The classes of two loci in each of their cells.
_LEFT, _RIGHT = (1, 1, 2, 2, 1, 2, 0, 0, 0), (1, 2, 1, 2, 0, 0, 1, 2, 0)
_CARRIERS_MASK, _PAIR = 9, 3
_FAIR_TRIAL = 200  # rough ceilings, after which they are given up unless they settle a third of the sets


class _Scale(NamedTuple):
    steepness: F32  # [interval]
    share: np.float32  # p, in intervals
    p: np.float32
    steepest: np.float32
    case_alone: np.float32
    control_alone: np.float32


@allocating
def _make_scale(n_cases: int, n_members: int) -> _Scale:
    p, steepness = n_cases / n_members, np.empty(_INTERVALS + 1, np.float32)
    for i in range(_INTERVALS + 1):
        x, at_end = i / _INTERVALS, 0.5 / (p * (1 - p))
        if i * n_members != _INTERVALS * n_cases:
            divergence = x * math.log(max(x, 1e-9) / p) + (1 - x) * math.log(max(1 - x, 1e-9) / (1 - p))
            at_end = divergence / (x - p) ** 2
        steepness[i] = _ROUNDING * at_end / _INTERVALS
        steepness[max(i - 1, 0)] = max(steepness[max(i - 1, 0)], steepness[i])
    case, control = np.float32(-_ROUNDING * math.log(p)), np.float32(-_ROUNDING * math.log(1 - p))
    steepest = np.float32(_INTERVALS * max(steepness[0], steepness[_INTERVALS]))
    return _Scale(steepness, np.float32(_INTERVALS * p), np.float32(p), steepest, case, control)


@inlined
def _cell(tallies: Any, scale: _Scale) -> Any:
    """The ceiling of one cell in each lane."""
    cases, controls = simd.to_float(tallies >> 16), simd.to_float(tallies & 0xFFFF)
    sizes = cases * _STEP + (controls * _STEP + _TINY)
    place = cases / sizes
    distance, table = place - scale.share, simd.load(simd.zeros(scale.steepness, 16), scale.steepness, 0)
    return (sizes * distance) * (distance * look_up(table, truncated(place)))


@inlined
def _chi_square(tallies: Any, scale: _Scale) -> Any:
    """n · (x - p)²"""
    cases, controls = simd.to_float(tallies >> 16), simd.to_float(tallies & 0xFFFF)
    sizes = cases + controls
    excess = cases - sizes * scale.p
    return excess * excess / simd.at_least(sizes, _TINY)


@inlined
def _rough(everyone: Any, cells: Any, scale: _Scale) -> Any:
    """The ceiling of four cells, with everyone else alone."""
    rest = everyone - (cells[0] + cells[1]) - (cells[2] + cells[3])
    alone = simd.to_float(rest >> 16) * scale.case_alone + simd.to_float(rest & 0xFFFF) * scale.control_alone
    two = _chi_square(cells[0], scale) + _chi_square(cells[1], scale)
    return alone + (two + (_chi_square(cells[2], scale) + _chi_square(cells[3], scale))) * scale.steepest


@inlined
def _larger(left: Any, right: Any) -> Any:
    return left + simd.at_least(right - left, np.float32(0))


@subroutine
def _cells(tallies: U32, count: int, scale: _Scale, result: F32) -> None:
    """Of a multiple of three cells, which lie one after another."""
    total, place = simd.zeros(result, LANES), 0
    while place < count * LANES:
        two = _cell(read(tallies, place), scale) + _cell(read(tallies, place + LANES), scale)
        total = total + (two + _cell(read(tallies, place + 2 * LANES), scale))
        place = opaque(place + 3 * LANES)
    simd.store(result, 0, total)


@inlined
def _pair(counter: Counter, gap: int, locus: int) -> tuple[Any, Any, Any, Any]:
    pairs, stride = counter.pairs[index(gap)], counter.pairs.shape[2]
    first, second = read(pairs, locus), read(pairs, locus + stride)
    return first, second, read(pairs, locus + 2 * stride), read(pairs, locus + 3 * stride)


@inlined
def _rough_pair(counter: Counter, a: int, b: int, scale: _Scale) -> Any:
    """In the names, f is FIRST and c is CARRIER, at the earlier and the later locus of a pair."""
    singles, (ff, fc, cf, cc) = counter.singles, _pair(counter, b - a, a)
    only_a, only_b = read(singles[FIRST], a) - fc, read(singles[FIRST], b) - cf
    none = read(singles[MAJOR], a) - read(singles[CARRIER], b) + cc
    return _rough(read(singles[EVERYONE], a), (none, only_a, only_b, ff), scale)


@subroutine
def _roughest_triples(counter: Counter, a: int, b: int, window: int, scale: _Scale, result: F32) -> None:
    """Set result[c - b, lane], and result[0] to the largest."""
    singles, (_, ab_fc, ab_cf, ab_cc) = counter.singles, _pair(counter, b - a, a)
    not_b, not_a = read(singles[FIRST], a) - ab_fc, read(singles[FIRST], b) - ab_cf
    neither, everyone = (
        read(singles[MAJOR], a) - read(singles[CARRIER], b) + ab_cc,
        read(singles[EVERYONE], a),
    )
    largest = simd.zeros(result, LANES)
    for c in range(b + 1, b + 1 + window):
        _, ac_fc, ac_cf, ac_cc = _pair(counter, c - a, a)
        _, bc_fc, bc_cf, bc_cc = _pair(counter, c - b, b)
        # Of those who carry c, at least as many carry a or b as carry either one.
        none = less(neither, read(singles[CARRIER], c) - ac_cc - less(bc_cc, ac_cc))
        only_c = less(read(singles[FIRST], c) - ac_cf, bc_cf)
        ceiling = _rough(everyone, (none, less(not_b, ac_fc), less(not_a, bc_fc), only_c), scale)
        simd.store(result, (c - b) * LANES, ceiling)
        largest = _larger(largest, ceiling)
    simd.store(result, 0, largest)


@inlined
def _rough_triple(counter: Counter, a: int, b: int, c: int, scale: _Scale) -> Any:
    singles, zero = counter.singles, simd.zeros(counter.bits, LANES)
    all_three = tally(zero, counter, _CARRIERS_MASK, CARRIER, c)
    ab_ff, ab_fc, ab_cf, ab_cc = _pair(counter, b - a, a)
    ac_ff, ac_fc, ac_cf, ac_cc = _pair(counter, c - a, a)
    bc_ff, bc_fc, bc_cf, bc_cc = _pair(counter, c - b, b)
    # Those with a minor allele at both other loci are taken away twice, and so given back once.
    only_a = less(read(singles[FIRST], a) - ab_fc + less(all_three, ab_cc - ab_fc), ac_fc)
    only_b = less(read(singles[FIRST], b) - ab_cf + less(all_three, ab_cc - ab_cf), bc_fc)
    only_c = less(read(singles[FIRST], c) - ac_cf + less(all_three, ac_cc - ac_cf), bc_cf)
    none = read(singles[MAJOR], a) - read(singles[CARRIER], b) + ab_cc
    none = none - read(singles[CARRIER], c) + ac_cc + bc_cc - all_three
    ab, ac, bc = less(ab_ff, all_three), less(ac_ff, all_three), less(bc_ff, all_three)
    four = _rough(read(singles[EVERYONE], a) - ab - ac - bc, (none, only_a, only_b, only_c), scale)
    return four + (_cell(ab, scale) + _cell(ac, scale) + _cell(bc, scale))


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
    ff, fc, cf, cc = _pair(counter, b - a, a)
    simd.store(cells[_PAIR], 0, ff)
    simd.store(cells[_PAIR], LANES, fc - ff)
    simd.store(cells[_PAIR], 2 * LANES, cf - ff)
    simd.store(cells[_PAIR], 3 * LANES, cc - fc - cf + ff)
    first, other, total = counter.singles[FIRST], counter.singles[OTHER], read(counter.singles[EVERYONE], a)
    return _fill_in(cells[_PAIR], read(first, a), read(other, a), read(first, b), read(other, b), total)


@subroutine
def _tally_triple(counter: Counter, complete: bool, a: int, b: int, c: int, cells: U32) -> None:
    """Without missing calls, only the 8 cells with a minor allele at all three loci have to be counted."""
    if not complete:
        for j in range(3):
            _tally_nine(counter, _CLASSES[j], c, cells[j])
        return
    ac_ff, ac_fc, ac_cf, ac_cc = _pair(counter, c - a, a)
    bc_ff, bc_fc, bc_cf, bc_cc = _pair(counter, c - b, b)
    a1, a_carrier, b1, b_carrier = ac_ff, ac_cf, bc_ff, bc_cf
    for j in range(FIRST, OTHER + 1):
        simd.store(cells[index(j)], 0, tally(simd.zeros(cells, FOUR), counter, wide(0), j, c))
        _fill_in(cells[index(j)], a1, a_carrier - a1, b1, b_carrier - b1, read(counter.singles[index(j)], c))
        a1, a_carrier, b1, b_carrier = ac_fc - ac_ff, ac_cc - ac_cf, bc_fc - bc_ff, bc_cc - bc_cf
    for place in range(0, 9 * LANES, LANES):
        simd.store(cells, place, read(cells[_PAIR], place) - read(cells[1], place) - read(cells[2], place))


@inlined
def _raise(ceilings: F32, anchor: int, values: Any) -> None:
    simd.store(ceilings, anchor, _larger(simd.load(values, ceilings, anchor), values))


@subroutine
def _screen(
    counter: Counter,
    sheet: Sheet,
    window: int,
    floors: F64,
    scale: _Scale,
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
            _roughest_triples(counter, a, b, reach, scale, spare)
            if simd.not_below(simd.load(zero, spare, 0), simd.filled(zero, floors[floors.size - 1])):
                set_mask(counter, wide(_CARRIERS_MASK), wide(CARRIER), a, wide(CARRIER), b)
            else:
                _raise(ceilings[2], a, simd.load(zero, spare, 0))
                reach = 0
            simd.store(spare, 0, _rough_pair(counter, a, b, scale))
            # c = b stands for the pair itself.
            for c in range(b, b + 1 + reach):
                last, ceiling = 1 + (c > b), simd.load(zero, spare, (c - b) * LANES)
                floor = simd.filled(zero, floors[index(last)])
                if worth_trying and c > b and simd.not_below(ceiling, floor):
                    ceiling = _rough_triple(counter, a, b, c, scale)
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
        scale = _make_scale(cases.size, cases.size + controls.size)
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
