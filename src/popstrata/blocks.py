"""The forms in which readers deliver a run of loci. Each is packed to the same planes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from popstrata.gathering import ranges, take_loci
from popstrata.genotypes import CallBlock, Loci, offsets, pack
from popstrata_kernels import repacking
from popstrata_kernels.arrays import I8, I64, Array
from popstrata_kernels.planes import ABSENT, MISSING, Planes

# Of the three planes that a diploid SNP can have.
_SNP_ALLELES, _SNP_COPIES = np.array([MISSING, 1, 1], np.int16), np.array([2, 1, 2], np.int16)


@dataclass(frozen=True)
class SnpBlock:
    """Diploid loci with two alleles each, as the two-bit codes[locus, byte] of a PLINK bed."""

    loci: Loci
    codes: Array
    n_individuals: int


class PackedBlock(NamedTuple):
    loci: Loci
    planes: Planes


Block = CallBlock | SnpBlock | PackedBlock


def snp_block(loci: Loci, dosages: I8) -> SnpBlock:
    """From dosages[locus, individual], the copies of the second allele, negative where missing."""
    codes = np.empty((len(dosages), -(-dosages.shape[1] // 4)), np.uint8)
    repacking.dosage_codes(np.ascontiguousarray(dosages), codes)
    return SnpBlock(loci, codes, dosages.shape[1])


def packed(block: Block) -> PackedBlock:
    if isinstance(block, PackedBlock):
        return block
    return PackedBlock(*pack(block)) if isinstance(block, CallBlock) else _packed_snps(block)


def _packed_snps(block: SnpBlock) -> PackedBlock:
    n_loci, names = len(block.loci), block.loci.alleles.reshape(-1, 2)
    bits = np.empty((3 * n_loci, -(-block.n_individuals // 64)), np.uint64)
    used, copies = np.empty((n_loci, 3), np.bool_), np.empty((n_loci, 2), np.int64)
    second_wins_tie = names[:, 1] < names[:, 0]
    repacking.pack_codes(block.codes, block.n_individuals, second_wins_tie, bits, used, copies)
    second_major = np.where(copies[:, 0] == copies[:, 1], second_wins_tie, copies[:, 1] > copies[:, 0])
    order = np.arange(2 * n_loci) ^ np.repeat(second_major, 2)
    kind, allele_start = np.nonzero(used)[1], offsets(np.count_nonzero(copies, axis=1))
    planes = Planes(
        bits=bits[: len(kind)],
        allele=_SNP_ALLELES[kind],
        copies=_SNP_COPIES[kind],
        plane_start=offsets(used.sum(axis=1)),
        allele_start=allele_start,
        ploidy=np.full(n_loci, 2, np.int16),
    )
    alleles = block.loci.alleles[order[copies.ravel()[order] > 0]]
    return PackedBlock(replace(block.loci, alleles=alleles, allele_start=allele_start), planes)


def of_individuals(block: Block, individuals: I64) -> Block:
    """The same loci for these individuals, in this order."""
    if isinstance(block, CallBlock):
        return CallBlock(block.loci, np.take(block.calls, individuals, axis=2))
    n = len(individuals)
    if isinstance(block, SnpBlock):
        words = np.pad(block.codes, ((0, 0), (0, -block.codes.shape[1] % 8))).view(np.uint64)
        codes = repacking.take_bits(words, (2 * individuals[:, None] + np.arange(2)).ravel())
        return SnpBlock(block.loci, codes.view(np.uint8), n)
    # Fewer individuals may have other alleles, in another order, so the planes must be made again.
    planes = block.planes._replace(bits=repacking.take_bits(block.planes.bits, individuals))
    calls = np.full((len(block.loci), planes.ploidy.max(), n), ABSENT, np.int16)
    repacking.fill_calls(planes, calls)
    return CallBlock(block.loci, calls)


def of_loci(block: PackedBlock, chosen: I64) -> PackedBlock:
    """`chosen` is rising."""
    loci, counts = block.loci, np.diff(block.loci.allele_start)[chosen]
    alleles = loci.alleles[ranges(loci.allele_start[chosen], counts)]
    return PackedBlock(
        Loci(loci.names[chosen], loci.chromosomes[chosen], loci.positions[chosen], alleles, offsets(counts)),
        take_loci(block.planes, chosen),
    )
