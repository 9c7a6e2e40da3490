"""Bounds on what cells and sets can gain, with first loci along the vector lanes.

With p the population's share of cases, a set gains at most the sum of n · KL(x ‖ p) over its cells, where x
is a cell's own share; without missing calls, exactly that. KL(x ‖ p) / (x - p)² is convex in x, so a table of
its values at the ends of 15 intervals bounds it closely, with no logarithm.

Splitting a cell can only raise the sum. So a rough ceiling takes the fewest that can be in the cells that are
large where minor alleles are rare, and makes everyone else who may be called a cell alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import F32
from popstrata_kernels.bits import index
from popstrata_kernels.cell_counts import (
    CARRIER,
    EVERYONE,
    FIRST,
    LANES,
    MAJOR,
    OTHER,
    SECOND,
    Counter,
    read,
    tally,
)
from popstrata_kernels.jit import allocating, inlined, subroutine
from popstrata_kernels.lanes import less, look_up, truncated

_INTERVALS, _ROUNDING = 15, 1.001
_STEP, _TINY = np.float32(1 / _INTERVALS), np.float32(1e-9)
CARRIERS_MASK = 9
"""`rough_triple` needs this mask set to the carriers at both of its first loci."""


class Scale(NamedTuple):
    steepness: F32  # [interval]
    share: np.float32  # p, in intervals
    p: np.float32
    steepest: np.float32
    case_alone: np.float32
    control_alone: np.float32


@allocating
def make_scale(n_cases: int, n_members: int) -> Scale:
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
    return Scale(steepness, np.float32(_INTERVALS * p), np.float32(p), steepest, case, control)


@inlined
def cell_ceiling(tallies: Any, scale: Scale) -> Any:
    """The ceiling of one cell in each lane."""
    cases, controls = simd.to_float(tallies >> 16), simd.to_float(tallies & 0xFFFF)
    sizes = cases * _STEP + (controls * _STEP + _TINY)
    place = cases / sizes
    distance, table = place - scale.share, simd.load(simd.zeros(scale.steepness, 16), scale.steepness, 0)
    return (sizes * distance) * (distance * look_up(table, truncated(place)))


@inlined
def _chi_square(tallies: Any, scale: Scale) -> Any:
    """n · (x - p)²"""
    cases, controls = simd.to_float(tallies >> 16), simd.to_float(tallies & 0xFFFF)
    sizes = cases + controls
    excess = cases - sizes * scale.p
    return excess * excess / simd.at_least(sizes, _TINY)


@inlined
def _rough(everyone: Any, cells: Any, scale: Scale) -> Any:
    """The ceiling of four cells, with everyone else alone."""
    rest = everyone - (cells[0] + cells[1]) - (cells[2] + cells[3])
    alone = simd.to_float(rest >> 16) * scale.case_alone + simd.to_float(rest & 0xFFFF) * scale.control_alone
    two = _chi_square(cells[0], scale) + _chi_square(cells[1], scale)
    return alone + (two + (_chi_square(cells[2], scale) + _chi_square(cells[3], scale))) * scale.steepest


@inlined
def raised(left: Any, right: Any) -> Any:
    """The larger in each lane."""
    return left + simd.at_least(right - left, np.float32(0))


@inlined
def pair_tallies(counter: Counter, gap: int, locus: int) -> tuple[Any, Any, Any, Any]:
    pairs, stride = counter.pairs[index(gap)], counter.pairs.shape[2]
    first, second = read(pairs, locus), read(pairs, locus + stride)
    return first, second, read(pairs, locus + 2 * stride), read(pairs, locus + 3 * stride)


@inlined
def _missing(counter: Counter, locus: int) -> Any:
    return read(counter.singles[OTHER], locus) - read(counter.singles[SECOND], locus)


@inlined
def both_other(counter: Counter, a: int, b: int) -> Any:
    ff, fc, cf, cc = pair_tallies(counter, b - a, a)
    return cc - fc - cf + ff


@inlined
def _most_called(counter: Counter, a: int, b: int) -> Any:
    """The others are in no cell, and so add nothing."""
    newly_missing = less(_missing(counter, b), both_other(counter, a, b))
    return read(counter.singles[EVERYONE], a) - _missing(counter, a) - newly_missing


@inlined
def _fewest_missing_last(counter: Counter, a: int, b: int, c: int) -> Any:
    return less(less(_missing(counter, c), both_other(counter, a, c)), both_other(counter, b, c))


@inlined
def rough_pair(counter: Counter, a: int, b: int, scale: Scale) -> Any:
    """In the names, f is FIRST and c is CARRIER, at the earlier and the later locus of a pair."""
    singles, (ff, fc, cf, cc) = counter.singles, pair_tallies(counter, b - a, a)
    only_a, only_b = read(singles[FIRST], a) - fc, read(singles[FIRST], b) - cf
    none = read(singles[MAJOR], a) - read(singles[CARRIER], b) + cc
    return _rough(_most_called(counter, a, b), (none, only_a, only_b, ff), scale)


@subroutine
def roughest_triples(
    counter: Counter, complete: bool, a: int, b: int, window: int, scale: Scale, result: F32
) -> None:
    """Set result[c - b, lane], and result[0] to the largest."""
    singles, (_, ab_fc, ab_cf, ab_cc) = counter.singles, pair_tallies(counter, b - a, a)
    not_b, not_a = read(singles[FIRST], a) - ab_fc, read(singles[FIRST], b) - ab_cf
    neither = read(singles[MAJOR], a) - read(singles[CARRIER], b) + ab_cc
    at_both, largest = _most_called(counter, a, b), simd.zeros(result, LANES)
    for c in range(b + 1, b + 1 + window):
        _, ac_fc, ac_cf, ac_cc = pair_tallies(counter, c - a, a)
        _, bc_fc, bc_cf, bc_cc = pair_tallies(counter, c - b, b)
        # Of those who carry c, at least as many carry a or b as carry either one.
        none = less(neither, read(singles[CARRIER], c) - ac_cc - less(bc_cc, ac_cc))
        only_c = less(read(singles[FIRST], c) - ac_cf, bc_cf)
        called = at_both if complete else at_both - _fewest_missing_last(counter, a, b, c)
        ceiling = _rough(called, (none, less(not_b, ac_fc), less(not_a, bc_fc), only_c), scale)
        simd.store(result, (c - b) * LANES, ceiling)
        largest = raised(largest, ceiling)
    simd.store(result, 0, largest)


@inlined
def rough_triple(counter: Counter, complete: bool, a: int, b: int, c: int, scale: Scale) -> Any:
    singles, zero = counter.singles, simd.zeros(counter.bits, LANES)
    all_three = tally(zero, counter, CARRIERS_MASK, CARRIER, c)
    ab_ff, ab_fc, ab_cf, ab_cc = pair_tallies(counter, b - a, a)
    ac_ff, ac_fc, ac_cf, ac_cc = pair_tallies(counter, c - a, a)
    bc_ff, bc_fc, bc_cf, bc_cc = pair_tallies(counter, c - b, b)
    # Those with a minor allele at both other loci are taken away twice, and so given back once.
    only_a = less(read(singles[FIRST], a) - ab_fc + less(all_three, ab_cc - ab_fc), ac_fc)
    only_b = less(read(singles[FIRST], b) - ab_cf + less(all_three, ab_cc - ab_cf), bc_fc)
    only_c = less(read(singles[FIRST], c) - ac_cf + less(all_three, ac_cc - ac_cf), bc_cf)
    none = read(singles[MAJOR], a) - read(singles[CARRIER], b) + ab_cc
    none = none - read(singles[CARRIER], c) + ac_cc + bc_cc - all_three
    ab, ac, bc = less(ab_ff, all_three), less(ac_ff, all_three), less(bc_ff, all_three)
    called = _most_called(counter, a, b)
    if not complete:
        called = called - _fewest_missing_last(counter, a, b, c)
    four = _rough(called - ab - ac - bc, (none, only_a, only_b, only_c), scale)
    return four + (cell_ceiling(ab, scale) + cell_ceiling(ac, scale) + cell_ceiling(bc, scale))
