"""Counts the genotype tables of all pairs of loci.

As in the set search, only the carriers of the first locus (the anchor) are visited, the second loci (its
partners) lie along the lanes, and the cells of each locus's commonest class follow by subtraction. Here a
lane is one bit wide: rows of 256 partners go through carry-save adders (Harley and Seal's method).

A stratum is the controls (2k) or the cases (2k + 1) of population k.
"""

from typing import Any, NamedTuple

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import F32, I16, I64, U32, U64
from popstrata_kernels.bits import count_common, index, list_common, opaque
from popstrata_kernels.classes import Classes
from popstrata_kernels.jit import inlined, kernel, subroutine

LANES = 8
PANEL = 32 * LANES
"""Partners that are counted together. Bit b of lane w in a row is partner LANES · b + w."""
COLUMNS, UNCALLED = 3, 2
"""A locus's columns are its two lesser classes and its missing calls."""
STRATUM_COUNTS = COLUMNS * COLUMNS * PANEL

_STEP = 8
_BATCH = 256 - _STEP  # so that a count fits in a byte


class Anchors(NamedTuple):
    """The members of each [anchor, stratum, column], as offsets of rows, padded with that of an empty row."""

    members: U32
    start: I64  # [list + 1]
    totals: F32  # [anchor, stratum, column]
    odds: F32  # [anchor, population, class] ratios to the population's own odds


class Partners(NamedTuple):
    rows: U32  # [panel, individual, column, lane], with an empty row last, and no column that is never used
    totals: F32  # [panel, stratum, column, partner]
    odds: F32  # [panel, population, class, partner]
    used: I64  # [panel, column] whether anyone is in it
    n_loci: int


@kernel
def pool_classes(classes: Classes, ploidy: I16, everyone: U64) -> U64:
    """[locus, column, word]. Other alleles than the commonest make up none, up to half, or more of a call."""
    columns = np.zeros((ploidy.size, COLUMNS, everyone.size), np.uint64)
    for locus in range(ploidy.size):
        first, stop, own = classes.start[locus], classes.start[locus + 1], columns[locus]
        for column in range(first + 1, stop):
            uncalled = classes.has_missing[locus] and column == stop - 1
            target = own[UNCALLED if uncalled else int(2 * classes.dose[column] > ploidy[locus])]
            for word in range(everyone.size):
                target[word] |= classes.bits[column, word] & everyone[word]
        # The test does not depend on which class is left implied, so that is the largest.
        if count_common(own[0], own[0]) > count_common(classes.bits[first], everyone):
            for word in range(everyone.size):
                own[0, word] = classes.bits[first, word] & everyone[word]
    return columns


@kernel
def column_totals(columns: U64, strata: U64) -> F32:
    """[locus, stratum, column]."""
    totals = np.empty((columns.shape[0], strata.shape[0], COLUMNS), np.float32)
    for locus in range(columns.shape[0]):
        for stratum in range(strata.shape[0]):
            for column in range(COLUMNS):
                totals[locus, stratum, column] = count_common(columns[locus, column], strata[stratum])
    return totals


@kernel
def list_anchors(columns: U64, strata: U64, totals: F32, odds: F32, row_length: int) -> Anchors:
    sizes = totals.reshape(totals.size)
    start = np.zeros(sizes.size + 1, np.int64)
    for i in range(sizes.size):
        start[i + 1] = start[i] + (int(sizes[i]) + _STEP - 1) // _STEP * _STEP
    members = np.empty(start[-1] + 2, np.uint32)
    for i in range(sizes.size):
        if sizes[i]:
            column = columns[i // (COLUMNS * strata.shape[0]), i % COLUMNS]
            count = list_common(column, strata[i // COLUMNS % strata.shape[0]], members[start[i] :])
            for spare in range(start[i] + count, start[i + 1]):
                members[spare] = 64 * strata.shape[1]
    for i in range(start[-1]):
        members[i] *= row_length
    return Anchors(members, start, totals, odds)


@inlined
def _add(low: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """The sum and the carry of three bits."""
    odd = first ^ second
    return low ^ odd, (first & second) | (low & odd)


@inlined
def _add_rows(low: Any, rows: U32, members: U32, at: int) -> tuple[Any, Any]:
    first, second = members[index(at)], members[index(at + 1)]
    return _add(low, simd.load(low, rows, first), simd.load(low, rows, second))


@inlined
def _swap(low: Any, high: Any, shift: int, mask: int) -> tuple[Any, Any]:
    moved = ((low >> shift) ^ high) & mask
    return low ^ (moved << shift), high ^ moved


@inlined
def _unpack(packed: Any, bit: int, counts: U32, at: int, add: bool) -> None:
    """Byte i of each lane is the count of its bit 8 · i + `bit`."""
    for byte in range(4):
        place, count = at + LANES * (8 * byte + bit), (packed >> 8 * byte) & 255
        simd.store(counts, place, count + simd.load(count, counts, place) if add else count)


@inlined
def _tally_batch(rows: U32, members: U32, begin: int, end: int, counts: U32, at: int, add: bool) -> None:
    d0 = d1 = d2 = d3 = d4 = d5 = d6 = d7 = simd.zeros(rows, LANES)  # binary digits
    while begin < end:
        d0, twos = _add_rows(d0, rows, members, begin)
        d0, more_twos = _add_rows(d0, rows, members, begin + 2)
        d1, fours = _add(d1, twos, more_twos)
        d0, twos = _add_rows(d0, rows, members, begin + 4)
        d0, more_twos = _add_rows(d0, rows, members, begin + 6)
        d1, more_fours = _add(d1, twos, more_twos)
        d2, carry = _add(d2, fours, more_fours)
        d3, carry = d3 ^ carry, d3 & carry
        d4, carry = d4 ^ carry, d4 & carry
        d5, carry = d5 ^ carry, d5 & carry
        d6, d7 = d6 ^ carry, d7 | (d6 & carry)
        begin += _STEP
    # Transposing each 8 × 8 bits puts a count's digits in one byte.
    (d0, d1), (d2, d3) = _swap(d0, d1, 1, 0x55555555), _swap(d2, d3, 1, 0x55555555)
    (d4, d5), (d6, d7) = _swap(d4, d5, 1, 0x55555555), _swap(d6, d7, 1, 0x55555555)
    (d0, d2), (d1, d3) = _swap(d0, d2, 2, 0x33333333), _swap(d1, d3, 2, 0x33333333)
    (d4, d6), (d5, d7) = _swap(d4, d6, 2, 0x33333333), _swap(d5, d7, 2, 0x33333333)
    (d0, d4), (d1, d5) = _swap(d0, d4, 4, 0x0F0F0F0F), _swap(d1, d5, 4, 0x0F0F0F0F)
    (d2, d6), (d3, d7) = _swap(d2, d6, 4, 0x0F0F0F0F), _swap(d3, d7, 4, 0x0F0F0F0F)
    digits = (d0, d1, d2, d3, d4, d5, d6, d7)
    if add:
        for bit in range(8):
            _unpack(digits[bit], bit, counts, at, True)
    else:
        for bit in range(8):
            _unpack(digits[bit], bit, counts, at, False)


@subroutine
def tally_population(
    anchors: Anchors, anchor: int, partners: Partners, panel: int, population: int, counts: U32, dirty: I64
) -> None:
    """Fill a population's part of counts[stratum, anchor's column, partner's column, partner].

    `dirty` has one entry for each row of `counts`, and is 0 where that is known to hold zeros.
    """
    first_list = anchor * anchors.totals.shape[1] * COLUMNS
    for own in range(2 * COLUMNS * population, 2 * COLUMNS * (population + 1)):
        begin, end = anchors.start[index(first_list + own)], anchors.start[index(first_list + own + 1)]
        # An individual's columns lie together, so only the first of these passes waits for memory.
        for column in range(partners.rows.shape[2]):
            row, last = COLUMNS * own + column, end if partners.used[index(panel), column] else begin
            if begin == last and not dirty[index(row)]:
                continue
            rows, dirty[index(row)], batch = partners.rows[index(panel), 0, column], last - begin, begin
            while True:
                stop = min(batch + _BATCH, last)
                _tally_batch(rows, anchors.members, batch, stop, counts, PANEL * row, batch > begin)
                batch = opaque(stop)
                if batch == last:
                    break


@inlined
def read_table(
    anchors: Anchors,
    anchor: int,
    partners: Partners,
    panel: int,
    counts: U32,
    stratum: int,
    lane: int,
    size: Any,
) -> Any:
    """A stratum's 3 × 3 tables for LANES partners.

    Rows are the anchor's classes, and class 0 is the implied one. `size` is that of the stratum.
    """
    whole, real = simd.zeros(counts, LANES), simd.zeros(partners.totals, LANES)
    at = STRATUM_COUNTS * stratum + lane
    x11, x12, x1m = _three(whole, counts, at)
    x21, x22, x2m = _three(whole, counts, at + COLUMNS * PANEL)
    xm1, xm2, xmm = _three(whole, counts, at + 2 * COLUMNS * PANEL)
    own = anchors.totals[index(anchor), index(stratum)]
    at = (panel * anchors.totals.shape[1] + stratum) * COLUMNS * PANEL + lane
    row1, row2 = own[0] - x1m, own[1] - x2m
    column1 = simd.load(real, partners.totals, at) - xm1
    column2 = simd.load(real, partners.totals, at + PANEL) - xm2
    total = (size - own[UNCALLED]) - simd.load(real, partners.totals, at + UNCALLED * PANEL) + xmm
    x01, x02 = column1 - x11 - x21, column2 - x12 - x22
    x00 = (total - row1 - row2) - (x01 + x02)
    return (x00, x01, x02), (row1 - x11 - x12, x11, x12), (row2 - x21 - x22, x21, x22)


@inlined
def read_odds(
    anchors: Anchors, anchor: int, partners: Partners, panel: int, population: int, lane: int
) -> Any:
    """The factors of the three rows, and those of the three columns for LANES partners."""
    own, like = anchors.odds[index(anchor), index(population)], simd.zeros(partners.odds, LANES)
    at, odds = (panel * anchors.odds.shape[1] + population) * 3 * PANEL + lane, partners.odds
    columns = (
        simd.load(like, odds, at),
        simd.load(like, odds, at + PANEL),
        simd.load(like, odds, at + 2 * PANEL),
    )
    return (own[0], own[1], own[2]), columns


@inlined
def _three(like: Any, counts: U32, at: int) -> Any:
    return (
        simd.to_float(simd.load(like, counts, at)),
        simd.to_float(simd.load(like, counts, at + PANEL)),
        simd.to_float(simd.load(like, counts, at + 2 * PANEL)),
    )
