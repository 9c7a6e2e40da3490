"""Allele copies one by one, as the admixture model needs them.

A row holds up to two copies an individual. Each is of the row's allele, of its complement, or not there. A
diploid SNP is one row, and higher ploidy takes more. At a locus with more than two alleles, each allele has
rows of its own, with no complement. So every row needs one frequency, whatever the data. Few
individuals have any one such allele, so the kernels skip the rows that are empty in the lanes at hand.
"""

from typing import Any, NamedTuple

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import F32, I32, U32, U64
from popstrata_kernels.bits import index, lowest_bit, opaque, wide
from popstrata_kernels.counts import Chunk
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine
from popstrata_kernels.lanes import aligned_zeros

TILE = 32
"""Individuals who are taken together, one in each vector lane."""
FIRST, SECOND, FIRST_OTHER, SECOND_OTHER = 0, 1, 2, 3
"""Whether each of the two copies is of the allele, and whether it is of the complement."""

ROWS_A_WORD = 64
_ROWS_IN_CACHE, _GROUP = 16, 8

RAREST = np.float32(1e-8)
"""No copy is taken to be less likely. Four such chances can be multiplied in float32."""


class Copies(NamedTuple):
    bits: U32  # [tile, row, 4] bit i is of individual 32 · tile + i
    slot: I32  # [row] the allele
    other: I32  # [row] its complement, or the spare slot after the last allele
    occupied: U64  # [tile, row // 64, lane // 8] a bit for each row in which those lanes have a copy


@subroutine
def _add_plane(at_least: U64, plane: U64, copies: int) -> None:
    """Update at_least[count, word], which says who has that many copies or more."""
    for count in range(at_least.shape[0] - 1, 0, -1):
        fewer = at_least[max(count - copies, 0)]
        for word in range(plane.size):
            at_least[count, word] |= fewer[word] & plane[word]


@subroutine
def _start_tally(at_least: U64, individuals: U64) -> None:
    for count in range(at_least.shape[0]):
        for word in range(individuals.size):
            at_least[count, word] = individuals[word] if count == 0 else np.uint64(0)


@subroutine
def _put(source: U64, target: U64) -> None:
    for word in range(source.size):
        target[word] = source[word]


@allocating
def _by_tiles(by_rows: U64) -> U32:
    halves = by_rows.view(np.uint32)
    n_rows, _, n_tiles = halves.shape
    result = np.empty((n_tiles, n_rows, 4), np.uint32)
    for start in range(0, n_rows, _ROWS_IN_CACHE):
        for tile in range(n_tiles):
            for row in range(start, min(start + _ROWS_IN_CACHE, n_rows)):
                for place in range(4):
                    result[tile, index(row), place] = halves[index(row), place, tile]
    return result


@allocating
def _occupied(bits: U32) -> U64:
    n_tiles, n_rows, _ = bits.shape
    result = np.zeros((n_tiles, -(-n_rows // ROWS_A_WORD), TILE // _GROUP), np.uint64)
    for tile in range(n_tiles):
        for word in range(result.shape[1]):
            own = bits[tile, ROWS_A_WORD * word : ROWS_A_WORD * (word + 1)]
            for group in range(TILE // _GROUP):
                found, lanes = np.uint64(0), np.uint32(0xFF << _GROUP * group)
                for row in range(own.shape[0]):
                    anyone = (own[row, 0] | own[row, 1] | own[row, 2] | own[row, 3]) & lanes
                    found |= np.uint64(anyone != 0) << np.uint64(row)
                result[tile, word, group] = found
    return result


@inlined
def rows_of(occupied: U64, word: int, lane: int, n_lanes: int) -> Any:
    """From a tile's occupied[word, group]: a bit for each row in which any of these lanes has a copy."""
    rows = np.uint64(0)
    for group in range(n_lanes // _GROUP):
        rows |= occupied[index(word), index(lane // _GROUP + group)]
    return rows


@inlined
def take_row(rows: Any) -> tuple[int, Any]:
    """The first of them, and the others."""
    return lowest_bit(rows), rows & (rows - np.uint64(1))


@kernel
def list_copies(chunk: Chunk, individuals: U64) -> Copies:
    """The copies of the individuals in a mask. A locus with one allele says nothing, and has no row."""
    starts, n_rows, most = chunk.allele_start, 0, 0
    for locus in range(starts.size - 1):
        n_alleles = starts[locus + 1] - starts[locus]
        if n_alleles > 1:
            ploidy = chunk.implied[starts[locus]]
            n_rows, most = n_rows + (ploidy + 1) // 2 * (n_alleles if n_alleles > 2 else 1), max(most, ploidy)
    by_rows = np.zeros((n_rows, 4, individuals.size), np.uint64)
    slot, other = np.empty(n_rows, np.int32), np.empty(n_rows, np.int32)
    tallies = np.empty((2, most + 1, individuals.size), np.uint64)
    row, end = 0, 0
    for locus in range(starts.size - 1):
        first, n_alleles = starts[locus], starts[locus + 1] - starts[locus]
        if n_alleles < 2:
            continue
        start = end
        while chunk.major[start] != first:
            start += 1
        end = start
        while end < chunk.major.size and chunk.major[end] == first:
            end += 1
        ploidy = chunk.implied[first]
        own, major = tallies[0, : ploidy + 1], tallies[1, : ploidy + 1]
        # Copies of the first allele are what the planes leave over. They take the last places.
        _start_tally(major, individuals)
        for plane in range(start, end):
            _add_plane(major, chunk.bits[plane], wide(chunk.copies[plane]))
        for copy in range(1, ploidy + 1):
            for word in range(individuals.size):
                major[copy, word] ^= individuals[word]
        for allele in range(first + (n_alleles == 2), first + n_alleles):
            _start_tally(own, individuals)
            for plane in range(start, end):
                if chunk.slot[plane] == allele:
                    _add_plane(own, chunk.bits[plane], wide(chunk.copies[plane]))
            for copy in range(ploidy):
                place = row + copy // 2
                slot[place], other[place] = allele, first if n_alleles == 2 else chunk.locus.size
                _put(tallies[np.int64(allele == first), copy + 1], by_rows[place, FIRST + copy % 2])
                if n_alleles == 2:
                    _put(major[copy + 1], by_rows[place, FIRST_OTHER + copy % 2])
            row += (ploidy + 1) // 2
    bits = _by_tiles(by_rows)
    return Copies(bits, slot, other, _occupied(bits))


@kernel
def by_tile(values: F32) -> F32:
    """values[chain, population, individual] as [chain, tile, population, lane], padded like the masks."""
    n_chains, n_populations, n_individuals = values.shape
    n_tiles = (n_individuals + 63) // 64 * 2
    room = aligned_zeros(n_chains * n_tiles * n_populations * TILE)
    result = room.reshape(n_chains, n_tiles, n_populations, TILE)
    for chain in range(n_chains):
        for k in range(n_populations):
            for n in range(n_individuals):
                value = values[chain, k, n]
                # Products with less would be subnormal, and slow.
                result[chain, index(n) // TILE, k, index(n) % TILE] = value if value > 1e-20 else 0
    return result


@allocating
def by_row(copies: Copies, frequencies: F32) -> F32:
    """frequencies[population, allele] as [row, population]."""
    result = np.empty((copies.slot.size, frequencies.shape[0]), np.float32)
    for k in range(frequencies.shape[0]):
        for row in range(copies.slot.size):
            result[row, k] = max(frequencies[k, index(copies.slot[row])], RAREST)
    return result


@inlined
def own_frequency(zero: Any, proportions: F32, lane: int, frequencies: F32, row: int) -> Any:
    """The chance that a copy is of the row's allele, from a tile's proportions[population, lane]."""
    total = simd.load(zero, proportions, lane) * frequencies[index(row), 0]
    for step in range(1, frequencies.shape[1]):
        k = opaque(step)
        total = total + simd.load(zero, proportions, k * TILE + lane) * frequencies[index(row), index(k)]
    return total


@inlined
def complement(frequency: Any) -> Any:
    return simd.at_least(np.float32(1) - frequency, RAREST)
