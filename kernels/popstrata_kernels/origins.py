"""Draws the population that each allele copy comes from. Only the counts are kept."""

from typing import Any

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import F32, I32, U32, U64
from popstrata_kernels.bits import index, opaque
from popstrata_kernels.copies import (
    FIRST,
    FIRST_OTHER,
    SECOND,
    SECOND_OTHER,
    TILE,
    Copies,
    by_row,
    own_frequency,
)
from popstrata_kernels.jit import inlined, kernel, subroutine
from popstrata_kernels.random import ORIGIN_SITES, fill_uniforms, open_lanes, open_stream

_LANES, _ROWS = 16, 32
# A lane's tally has all copies in its low half, and those of the row's allele in its high half.
_ANY, _OF_THE_ALLELE, _LOW_HALF = 1, 0x10001, 0xFFFF
_TILES_IN_A_TALLY = 4096


@inlined
def _add(tallies: I32, place: int, amounts: Any) -> None:
    simd.store(tallies, place, simd.load(amounts, tallies, place) + amounts)


@inlined
def _copy(none: Any, is_allele: Any, is_other: Any, frequency: Any, uniform: Any) -> tuple[Any, Any, Any]:
    """What a copy adds to a tally, 1 if it is not of the allele, and a uniform share of its chance."""
    weight = simd.where(
        is_allele, simd.filled(none, _OF_THE_ALLELE), simd.where(is_other, simd.filled(none, _ANY), none)
    )
    other = simd.where(is_allele, simd.filled(frequency, 0), simd.filled(frequency, 1))
    return weight, other, simd.magnitude(other - frequency) * uniform


@subroutine
def _draw_lanes(
    bits: U32, lane: int, proportions: F32, frequencies: F32, noise: F32, by_rows: I32, by_lanes: I32
) -> None:
    """Entry k of both tallies counts the copies from population k or a later one."""
    zero, none, n_populations = simd.zeros(noise, _LANES), simd.zeros(by_rows, _LANES), frequencies.shape[1]
    for row in range(bits.shape[0]):
        frequency = own_frequency(zero, proportions, lane, frequencies, row)
        first, first_other, first_rest = _copy(
            none,
            bits[row, FIRST] >> lane,
            bits[row, FIRST_OTHER] >> lane,
            frequency,
            simd.load(zero, noise, 2 * _LANES * row),
        )
        second, second_other, second_rest = _copy(
            none,
            bits[row, SECOND] >> lane,
            bits[row, SECOND_OTHER] >> lane,
            frequency,
            simd.load(zero, noise, 2 * _LANES * row + _LANES),
        )
        later, start = first + second, row * n_populations * _LANES
        _add(by_rows, start, later)
        _add(by_lanes, 0, later)
        first_rest, second_rest = zero - first_rest, zero - second_rest
        for step in range(1, n_populations):
            k = opaque(step)
            share, own = simd.load(zero, proportions, (k - 1) * TILE + lane), frequencies[row, index(k - 1)]
            first_rest = first_rest + share * simd.magnitude(own - first_other)
            second_rest = second_rest + share * simd.magnitude(own - second_other)
            later = simd.where_negative(first_rest, first) + simd.where_negative(second_rest, second)
            _add(by_rows, start + k * _LANES, later)
            _add(by_lanes, k * _LANES, later)


@subroutine
def _flush_lanes(by_lanes: I32, first: int, origins: I32) -> None:
    none = simd.zeros(by_lanes, _LANES)
    later = none
    for k in range(by_lanes.shape[0] - 1, -1, -1):
        from_here = simd.load(none, by_lanes, k * _LANES) & _LOW_HALF
        _add(origins, k * origins.shape[1] + first, from_here - later)
        simd.store(by_lanes, k * _LANES, none)
        later = from_here


@subroutine
def _flush_rows(by_rows: I32, slot: I32, other: I32, counts: I32) -> None:
    for row in range(slot.size):
        later, later_own = 0, 0
        for k in range(by_rows.shape[1] - 1, -1, -1):
            tally = simd.load(simd.zeros(by_rows, _LANES), by_rows[row], k * _LANES)
            every, own = simd.total(tally & _LOW_HALF), simd.total(tally >> 16)
            counts[k, index(slot[row])] += own - later_own
            counts[k, index(other[row])] += every - later - (own - later_own)
            later, later_own = every, own
    by_rows[:] = 0


@kernel
def draw_origins(
    copies: Copies, keys: U64, sweep: int, site: int, proportions: F32, frequencies: F32, origins: I32
) -> I32:
    """Return counts[chain, population, allele slot], and add to origins[chain, population, individual].

    proportions are by tile, frequencies are [chain, population, allele], and origins are padded to tiles.
    """
    n_chains, n_populations, n_alleles = frequencies.shape
    n_tiles, n_rows, _ = copies.bits.shape
    counts = np.zeros((n_chains, n_populations, n_alleles + 1), np.int32)
    by_rows = np.zeros((_ROWS, n_populations, _LANES), np.int32)
    by_lanes, noise = np.zeros((n_populations, _LANES), np.int32), np.empty(2 * _ROWS * _LANES, np.float32)
    for chain in range(n_chains):
        state = open_lanes(open_stream(keys[chain], sweep, ORIGIN_SITES + site))
        own = by_row(copies, frequencies[chain])
        for start in range(0, n_rows, _ROWS):
            stop = min(start + _ROWS, n_rows)
            for tile in range(n_tiles):
                bits = copies.bits[tile, start:stop]
                for lane in range(0, TILE, _LANES):
                    fill_uniforms(state, noise[: 2 * (stop - start) * _LANES])
                    _draw_lanes(
                        bits, lane, proportions[chain, tile], own[start:stop], noise, by_rows, by_lanes
                    )
                    _flush_lanes(by_lanes, tile * TILE + lane, origins[chain])
                if (tile + 1) % _TILES_IN_A_TALLY == 0 or tile + 1 == n_tiles:
                    _flush_rows(by_rows, copies.slot[start:stop], copies.other[start:stop], counts[chain])
    return counts
