"""Allele counts by population (eq. 15), by AND and popcount against each population's bit mask."""

from typing import NamedTuple

import numpy as np

from popstrata_kernels.arrays import I32, I64, U32, U64
from popstrata_kernels.bits import by_individual, count_common, index, list_common, wide
from popstrata_kernels.jit import allocating, kernel, subroutine
from popstrata_kernels.planes import Planes


class Chunk(NamedTuple):
    """Planes indexed for sweeps. Allele slots run over all loci; one spare slot at the end is "no allele"."""

    bits: U64  # [plane, word]
    rows: U32  # [place // 32, individual] the planes with many carriers
    entries: U32  # [entry, 2] the place and the individual of each bit of the other planes
    place: I32  # [plane] those in `rows` come first
    slot: I32  # [plane] the allele that the plane adds copies to
    major: I32  # [plane] the implied allele that it takes them from
    copies: I32  # [plane]
    set_bits: I32  # [plane]
    locus: I32  # [allele]
    implied: I32  # [allele] the ploidy for a locus's first allele, else 0
    allele_start: I64  # [locus + 1]


@allocating
def _arrange(bits: U64, set_bits: I32) -> tuple[I32, U32, U32]:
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
    return place, by_individual(bits, dense[:n_dense], wide(0)), entries


@kernel
def index_planes(planes: Planes, n_loci: int) -> Chunk:
    """Index the first `n_loci` loci."""
    n_planes, n_alleles = planes.plane_start[n_loci], planes.allele_start[n_loci]
    bits = planes.bits[:n_planes]
    slot, major = np.empty(n_planes, np.int32), np.empty(n_planes, np.int32)
    copies, set_bits = np.empty(n_planes, np.int32), np.empty(n_planes, np.int32)
    locus_of, implied = np.empty(n_alleles, np.int32), np.zeros(n_alleles, np.int32)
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
    place, rows, entries = _arrange(bits, set_bits)
    return Chunk(
        bits,
        rows,
        entries,
        place,
        slot,
        major,
        copies,
        set_bits,
        locus_of,
        implied,
        planes.allele_start[: n_loci + 1],
    )


@subroutine
def _count_population(chunk: Chunk, mask: U64, last: bool, uncounted: I32, counts: I32) -> None:
    size = count_common(mask, mask)
    for allele in range(chunk.implied.size):
        counts[allele] = chunk.implied[allele] * size
    for plane in range(chunk.slot.size):
        carriers = uncounted[plane] if last else count_common(chunk.bits[plane], mask)
        uncounted[plane] -= carriers
        counts[index(chunk.slot[plane])] += carriers * chunk.copies[plane]
        counts[index(chunk.major[plane])] -= carriers * chunk.copies[plane]


@kernel
def count_alleles(chunk: Chunk, masks: U64) -> I32:
    """counts[chain, population, allele slot], from masks[chain, population, word] that cover everyone."""
    n_chains, n_populations, _ = masks.shape
    counts = np.zeros((n_chains, n_populations, chunk.locus.size + 1), np.int32)
    for chain in range(n_chains):
        uncounted = chunk.set_bits.copy()
        for k in range(n_populations):
            _count_population(chunk, masks[chain, k], k == n_populations - 1, uncounted, counts[chain, k])
    return counts
