"""Allele counts by population (eq. 15), by AND and popcount against each population's bit mask."""

from typing import NamedTuple

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import I32, I64, U32, U64, Array
from popstrata_kernels.bits import by_individual, count_common, index, list_common, opaque, popcount, wide
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine
from popstrata_kernels.lanes import REGISTER_BYTES, word_counts
from popstrata_kernels.planes import Planes
from popstrata_kernels.product import in_tiles

_WORDS = REGISTER_BYTES // 8


class Chunk(NamedTuple):
    """Planes indexed for sweeps. Allele slots run over all loci; one spare slot at the end is "no allele"."""

    bits: U64  # [plane, word]
    tiles: Array  # `in_tiles` of the planes with many carriers
    n_tiled: int
    entries: U32  # [entry, 2] the place and the individual of each bit of the other planes
    place: I32  # [plane] those in `tiles` come first
    slot: I32  # [plane] the allele that the plane adds copies to
    major: I32  # [plane] the implied allele that it takes them from
    copies: I32  # [plane]
    totals: I32  # [allele slot] what all planes add to it, less what they take
    locus: I32  # [allele]
    implied: I32  # [allele] the ploidy for a locus's first allele, else 0
    allele_start: I64  # [locus + 1]


@allocating
def _arrange(bits: U64, set_bits: I32) -> tuple[I32, Array, int, U32]:
    """A plane with fewer set bits than words is quicker to use as a list, and no larger."""
    n_planes, n_words = bits.shape
    place, dense = np.empty(n_planes, np.int32), np.empty(n_planes, np.int64)
    n_dense, n_entries = 0, 0
    for plane in range(n_planes):
        place[plane], dense[n_dense] = n_dense, plane
        n_dense += set_bits[plane] > n_words
        n_entries += set_bits[plane] * (set_bits[plane] <= n_words)
    entries, members = np.empty((n_entries, 2), np.uint32), np.empty(n_words + 2, np.uint32)
    next_place, entry = n_dense, 0
    for plane in range(n_planes):
        if set_bits[plane] <= n_words:
            place[plane] = next_place
            for i in range(list_common(bits[plane], bits[plane], members)):
                entries[entry, 0], entries[entry, 1] = next_place, members[i]
                entry += 1
            next_place += 1
    return place, in_tiles(by_individual(bits, dense[:n_dense], wide(0))), n_dense, entries


@kernel
def index_planes(planes: Planes, n_loci: int) -> Chunk:
    """Index the first `n_loci` loci."""
    n_planes, n_alleles = planes.plane_start[n_loci], planes.allele_start[n_loci]
    bits = planes.bits[:n_planes]
    slot, major = np.empty(n_planes, np.int32), np.empty(n_planes, np.int32)
    copies, set_bits = np.empty(n_planes, np.int32), np.empty(n_planes, np.int32)
    locus_of, implied = np.empty(n_alleles, np.int32), np.zeros(n_alleles, np.int32)
    totals = np.zeros(n_alleles + 1, np.int32)
    for locus in range(n_loci):
        first, end = planes.allele_start[locus], planes.allele_start[locus + 1]
        for allele in range(first, end):
            locus_of[allele] = locus
        if end > first:
            implied[first] = planes.ploidy[locus]
        for plane in range(planes.plane_start[locus], planes.plane_start[locus + 1]):
            slot[plane] = first + planes.allele[plane] if planes.allele[plane] > 0 else n_alleles
            major[plane] = first if end > first else n_alleles
            copies[plane] = planes.copies[plane]
            set_bits[plane] = count_common(bits[plane], bits[plane])
            totals[slot[plane]] += set_bits[plane] * copies[plane]
            totals[major[plane]] -= set_bits[plane] * copies[plane]
    place, tiles, n_tiled, entries = _arrange(bits, set_bits)
    return Chunk(
        bits,
        tiles,
        n_tiled,
        entries,
        place,
        slot,
        major,
        copies,
        totals,
        locus_of,
        implied,
        planes.allele_start[: n_loci + 1],
    )


@inlined
def _count_two(left: U64, right: U64, mask: U64) -> int:
    """The members in two planes, in the halves of one number. They share the work of adding up lanes."""
    zero, word = simd.zeros(mask, _WORDS), 0
    in_left = in_right = zero
    while word + _WORDS <= mask.size:
        members = simd.load(zero, mask, word)
        in_left = in_left + word_counts(simd.load(zero, left, word) & members)
        in_right = in_right + word_counts(simd.load(zero, right, word) & members)
        word = opaque(word + _WORDS)
    both = wide(simd.total(in_left + (in_right << 32)))
    while word < mask.size:
        place = index(word)
        both += popcount(left[place] & mask[place]) + (popcount(right[place] & mask[place]) << 32)
        word = opaque(word + 1)
    return int(both)


@inlined
def _move_copies(chunk: Chunk, plane: int, carriers: int, counts: I32) -> None:
    copies = carriers * chunk.copies[index(plane)]
    counts[index(chunk.slot[index(plane)])] += copies
    counts[index(chunk.major[index(plane)])] -= copies


@subroutine
def _count_planes(chunk: Chunk, mask: U64, counts: I32) -> None:
    # The two planes are far apart, so that neither waits for the other's counts.
    half = (chunk.slot.size + 1) // 2
    for plane in range(half):
        other = min(plane + half, chunk.slot.size - 1)
        both = _count_two(chunk.bits[plane], chunk.bits[index(other)], mask)
        _move_copies(chunk, plane, both & 0xFFFFFFFF, counts)
        _move_copies(chunk, other, (both >> 32) * (other == plane + half), counts)


@kernel
def count_alleles(chunk: Chunk, masks: U64) -> I32:
    """counts[chain, population, allele slot], from masks[chain, population, word] that cover everyone."""
    n_chains, n_populations, _ = masks.shape
    counts = np.zeros((n_chains, n_populations, chunk.totals.size), np.int32)
    for chain in range(n_chains):
        last = counts[chain, n_populations - 1]
        for slot in range(last.size):
            last[slot] = chunk.totals[slot]
        for k in range(n_populations):
            mask, own = masks[chain, k], counts[chain, k]
            if k < n_populations - 1:
                _count_planes(chunk, mask, own)
                for slot in range(last.size):
                    last[slot] -= own[slot]
            size = np.int32(count_common(mask, mask))
            for allele in range(chunk.implied.size):
                own[allele] += chunk.implied[allele] * size
    return counts
