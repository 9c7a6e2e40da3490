"""Any locus as a few rows of bits, which treat it as a SNP: its commonest allele against all the others.

Two rows give four states. HOMOZYGOUS alone is the lowest dose, CARRIER alone the middle one, both the
highest, and neither a missing call. A polyploid's doses are cut on each side of the locus's mean.
"""

import numpy as np

from popstrata_kernels.arrays import I32, U64
from popstrata_kernels.bits import count_common, wide
from popstrata_kernels.jit import inlined, kernel
from popstrata_kernels.planes import MISSING, Planes

HOMOZYGOUS, CARRIER = 0, 1
HETEROZYGOUS = 2
"""Has two different alleles, whichever they are."""
HAPLOID = 3
"""Has exactly one called copy."""


@inlined
def _unite(target: U64, left: U64, right: U64) -> None:
    for word in range(target.size):
        target[word] |= left[word] & right[word]


@inlined
def _fill_rows(planes: Planes, locus: int, at_least: U64, rows: U64) -> None:
    """at_least[count] marks who has that many copies, or more, of anything but the commonest allele."""
    ploidy, first = wide(planes.ploidy[locus]), planes.plane_start[locus]
    everyone, full, all_but_one = at_least[0], at_least[ploidy], at_least[ploidy - 1]
    # Until the last loop, the first two rows hold who lacks a call, and who has another allele.
    uncalled, minor, mixed, haploid = rows[HOMOZYGOUS], rows[CARRIER], rows[HETEROZYGOUS], rows[HAPLOID]
    for count in range(1, ploidy + 1):
        at_least[count][:] = 0
    if ploidy == 1:
        _unite(haploid, everyone, everyone)
    minor_copies = 0
    # ABSENT and MISSING come before the alleles.
    for plane in range(first, planes.plane_start[locus + 1]):
        bits, allele, copies = planes.bits[plane], planes.allele[plane], wide(planes.copies[plane])
        for count in range(ploidy, 0, -1):
            _unite(at_least[count], at_least[max(count - copies, 0)], bits)
        if allele < 0:
            _unite(uncalled, bits if allele == MISSING else full, bits)
            for word in range(bits.size):
                haploid[word] = all_but_one[word] & ~full[word]
            continue
        if allele > 1:
            for other in range(first, plane):
                if 0 < planes.allele[other] < allele:
                    _unite(mixed, planes.bits[other], bits)
        _unite(minor, bits, bits)
        if ploidy > 2:
            minor_copies += copies * count_common(bits, bits)
    middle = 1
    if ploidy > 2:
        n_called = count_common(everyone, everyone) - count_common(uncalled, uncalled)
        middle = min(max(wide(minor_copies / max(n_called, 1) + 0.5), 1), ploidy - 1)
    low, high = at_least[middle], at_least[min(middle + 1, ploidy)]
    for word in range(everyone.size):
        called = everyone[word] & ~uncalled[word]
        mixed[word] = called & (mixed[word] | (minor[word] & ~full[word]))
        minor[word] &= called & low[word]
        uncalled[word] = called & (~minor[word] | high[word])


@kernel
def fill_zygosity(planes: Planes, at_least: U64, rows: U64) -> None:
    """Fill rows[locus, row, word], which are zero. at_least[ploidy + 1, word] begins with everyone's bits."""
    for locus in range(planes.ploidy.size):
        _fill_rows(planes, locus, at_least, rows[locus])


def zygosity(planes: Planes, everyone: U64) -> U64:
    """rows[locus, row, word]"""
    rows = np.zeros((planes.ploidy.size, 4, everyone.size), np.uint64)
    fill_zygosity(planes, np.tile(everyone, (int(planes.ploidy.max()) + 1, 1)), rows)
    return rows


@kernel
def count_states(rows: U64, counts: I32) -> None:
    """counts[locus]: calls of any ploidy, whole calls, and those of the middle and of the highest dose."""
    for locus in range(rows.shape[0]):
        homozygous, carrier, haploid = rows[locus, HOMOZYGOUS], rows[locus, CARRIER], rows[locus, HAPLOID]
        highest = count_common(homozygous, carrier)
        middle = count_common(carrier, carrier) - highest
        whole = count_common(homozygous, homozygous) + middle
        partial = count_common(haploid, haploid) - count_common(haploid, homozygous)
        counts[locus, 0], counts[locus, 1] = whole + partial, whole
        counts[locus, 2], counts[locus, 3] = middle, highest
