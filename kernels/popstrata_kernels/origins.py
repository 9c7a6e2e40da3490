"""Draws the population that each allele copy comes from. Only the counts are kept.

A copy's chance is the sum over populations of q · p, or of q · (1 - p) if it is of the complement. A running
sum starts at minus a uniform share of that, and the origin is the population at which it passes 0. For the
complement all signs are turned, so that one subtraction serves both kinds of copy.
"""

from typing import Any

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import F32, I32, U32, U64
from popstrata_kernels.bits import index, opaque, wide
from popstrata_kernels.copies import (
    FIRST,
    FIRST_OTHER,
    ROWS_A_WORD,
    SECOND,
    SECOND_OTHER,
    TILE,
    Copies,
    by_row,
    own_frequency,
    rows_of,
    take_row,
)
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine
from popstrata_kernels.lanes import aligned_zeros
from popstrata_kernels.masks import HAS_MASKS, add_if_negative, where
from popstrata_kernels.random import ORIGIN_SITES, next_words, open_stream, uniform

_LANES = TILE if HAS_MASKS else 8
_TALLIES_IN_CACHE, _FEWEST_ROWS = 256, 16
# A lane's tally has copies of the row's allele in its low half, and those of the complement in its high half.
_OF_THE_ALLELE, _OF_THE_OTHER, _LOW_HALF = 1, 0x10000, 0xFFFF
_TILES_IN_A_TALLY = 512
_BITS_OF_ONE, _LEADING_BITS = 0x3F800001, 0x7FFF80


@allocating
def _open_lanes(stream: U64) -> U32:
    """The state of a generator for each lane, as [4, lane]."""
    state = np.empty(2 * TILE, np.uint64)
    for i in range(state.size):
        state[i] = np.uint64(uniform(stream) * 2.0**32) << np.uint64(32) | np.uint64(
            uniform(stream) * 2.0**32
        )
    return state.view(np.uint32)


@inlined
def _add(tallies: I32, place: int, amounts: Any) -> None:
    simd.store(tallies, place, simd.load(amounts, tallies, place) + amounts)


@inlined
def _copy(none: Any, lane: int, is_allele: Any, is_other: Any, frequency: Any, from_one_to_two: Any) -> Any:
    """What a copy adds to a tally, 1 if it is of the complement, and where its running sum starts."""
    weight = where(
        is_allele,
        lane,
        simd.filled(none, _OF_THE_ALLELE),
        where(is_other, lane, simd.filled(none, _OF_THE_OTHER), none),
    )
    other = where(is_other, lane, simd.filled(frequency, 1), simd.filled(frequency, 0))
    chance = frequency - other
    return weight, other, chance - chance * simd.reinterpret(from_one_to_two, frequency)


@subroutine
def _draw_lanes(
    bits: U32,
    rows: Any,
    lane: int,
    proportions: F32,
    frequencies: F32,
    lanes: U32,
    by_rows: I32,
    by_lanes: I32,
) -> None:
    """Entry 0 of both tallies counts all copies, and entry k those whose sum is negative after k populations.

    One random word gives the leading 16 bits of both copies' uniforms. Their last bits are drawn once a call,
    which leaves each uniform exact, and ties two draws together with a chance of 2^-32.
    """
    zero, none, like = simd.zeros(proportions, _LANES), simd.zeros(by_rows, _LANES), simd.zeros(lanes, _LANES)
    n_populations, lane = frequencies.shape[1], lane if _LANES < TILE else 0
    state = (
        simd.load(like, lanes, lane),
        simd.load(like, lanes, TILE + lane),
        simd.load(like, lanes, 2 * TILE + lane),
        simd.load(like, lanes, 3 * TILE + lane),
    )
    words, state = next_words(state)
    last_bits = (words >> 25) | _BITS_OF_ONE
    while rows:
        row, rows = take_row(rows)
        words, state = next_words(state)
        frequency, own = own_frequency(zero, proportions, lane, frequencies, row), bits[index(row)]
        first, first_other, first_sum = _copy(
            none,
            lane,
            own[FIRST],
            own[FIRST_OTHER],
            frequency,
            (words >> 9) & _LEADING_BITS | last_bits,
        )
        second, second_other, second_sum = _copy(
            none,
            lane,
            own[SECOND],
            own[SECOND_OTHER],
            frequency,
            (words << 7) & _LEADING_BITS | last_bits,
        )
        start = row * n_populations * _LANES
        _add(by_rows, start, first + second)
        _add(by_lanes, 0, first + second)
        for step in range(1, n_populations):
            k = opaque(step)
            share, own_chance = (
                simd.load(zero, proportions, (k - 1) * TILE + lane),
                frequencies[index(row), index(k - 1)],
            )
            first_sum = first_sum + share * (own_chance - first_other)
            second_sum = second_sum + share * (own_chance - second_other)
            negative = add_if_negative(add_if_negative(none, first_sum, first), second_sum, second)
            _add(by_rows, start + k * _LANES, negative)
            _add(by_lanes, k * _LANES, negative)
    simd.store(lanes, lane, state[0])
    simd.store(lanes, TILE + lane, state[1])
    simd.store(lanes, 2 * TILE + lane, state[2])
    simd.store(lanes, 3 * TILE + lane, state[3])


@inlined
def _from_here(tallies: I32, start: int, k: int) -> Any:
    """A tally of the copies from population k or a later one. The complement's were counted the other way."""
    none = simd.zeros(tallies, _LANES)
    every, negative = simd.load(none, tallies, start), simd.load(none, tallies, start + k * _LANES)
    return (negative & _LOW_HALF) | (((every >> 16) - (negative >> 16)) << 16) if k else every


@subroutine
def _flush_lanes(by_lanes: I32, first: int, origins: I32) -> None:
    later = none = simd.zeros(by_lanes, _LANES)
    for k in range(by_lanes.shape[0] - 1, -1, -1):
        tally = _from_here(by_lanes, 0, k)
        from_here = (tally & _LOW_HALF) + (tally >> 16)
        _add(origins, k * origins.shape[1] + first, from_here - later)
        simd.store(by_lanes, k * _LANES, none)
        later = from_here


@subroutine
def _flush_rows(by_rows: I32, slot: I32, other: I32, counts: I32) -> None:
    n_populations, none = by_rows.shape[1], simd.zeros(by_rows, _LANES)
    for row in range(slot.size):
        later, start = 0, row * n_populations * _LANES
        for k in range(n_populations - 1, -1, -1):
            from_here = wide(np.uint32(simd.total(_from_here(by_rows, start, k))))
            counts[index(k), index(slot[row])] += (from_here - later) & _LOW_HALF
            counts[index(k), index(other[row])] += (from_here - later) >> 16
            simd.store(by_rows, start + k * _LANES, none)
            later = from_here


@kernel
def draw_origins(
    copies: Copies, keys: U64, sweep: int, site: int, proportions: F32, frequencies: F32, origins: I32
) -> I32:
    """Return counts[chain, population, allele slot], and add to origins[chain, population, individual].

    proportions are by tile, frequencies are [chain, population, allele], and origins are padded to tiles.
    """
    n_chains, n_populations, n_alleles = frequencies.shape
    n_tiles, n_rows, _ = copies.bits.shape
    together = ROWS_A_WORD
    while together * n_populations > _TALLIES_IN_CACHE and together > _FEWEST_ROWS:
        together //= 2
    block = ~np.uint64(0) >> np.uint64(ROWS_A_WORD - together)
    counts = np.zeros((n_chains, n_populations, n_alleles + 1), np.int32)
    by_rows = aligned_zeros(together * n_populations * _LANES).view(np.int32).reshape(together, -1, _LANES)
    by_lanes = aligned_zeros(n_populations * _LANES).view(np.int32).reshape(-1, _LANES)
    for chain in range(n_chains):
        lanes = _open_lanes(open_stream(keys[chain], sweep, ORIGIN_SITES + site))
        own = by_row(copies, frequencies[chain])
        for start in range(0, n_rows, together):
            stop = min(start + together, n_rows)
            for tile in range(n_tiles):
                bits = copies.bits[tile, start:stop]
                for lane in range(0, TILE, _LANES):
                    rows = rows_of(copies.occupied[tile], start // ROWS_A_WORD, lane, _LANES)
                    rows = rows >> np.uint64(start % ROWS_A_WORD) & block
                    _draw_lanes(
                        bits, rows, lane, proportions[chain, tile], own[start:stop], lanes, by_rows, by_lanes
                    )
                    _flush_lanes(by_lanes, tile * TILE + lane, origins[chain])
                if (tile + 1) % _TILES_IN_A_TALLY == 0 or tile + 1 == n_tiles:
                    _flush_rows(by_rows, copies.slot[start:stop], copies.other[start:stop], counts[chain])
    return counts
