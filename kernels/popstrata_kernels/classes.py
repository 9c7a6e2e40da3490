"""Genotype classes: the unordered genotypes of a locus, of which a set's cells are made.

Alleles rarer than RARE_ALLELE_SHARE count as one allele. Class 0 has only the commonest allele. A call
with any missing copy is in no class.
"""

from typing import NamedTuple

import numpy as np

from popstrata_kernels.arrays import I64, U64, Array, Bool
from popstrata_kernels.bits import count_common, list_common, wide
from popstrata_kernels.jit import kernel, subroutine
from popstrata_kernels.planes import MAX_PLOIDY, MISSING, Planes

RARE_ALLELE_SHARE = 0.05
MAX_CLASSES = 254
"""Only polyploid loci can have more genotypes. Those that differ in the rarest alleles then share a class."""
UNCALLED = 255

_DIGITS = MAX_PLOIDY.bit_length()


class Classes(NamedTuple):
    """One column for each class of each locus, and after them one for its missing calls, if it has any."""

    bits: U64  # [column, word]
    dose: Array  # [column] copies of alleles other than the commonest
    start: I64  # [locus + 1]
    has_missing: Bool  # [locus]
    common_alleles: I64  # [locus] how many alleles keep their own name; the rest are pooled


@subroutine
def _count_common_alleles(planes: Planes, locus: int, n_individuals: int, totals: I64) -> int:
    n_alleles = planes.allele_start[locus + 1] - planes.allele_start[locus]
    if n_alleles <= 2:
        return 2
    totals[:n_alleles] = 0
    called = planes.ploidy[locus] * n_individuals
    for plane in range(planes.plane_start[locus], planes.plane_start[locus + 1]):
        copies = planes.copies[plane] * count_common(planes.bits[plane], planes.bits[plane])
        if planes.allele[plane] > 0:
            totals[planes.allele[plane]] += copies
        else:
            called -= copies
    common = 1
    while common < n_alleles and totals[common] >= RARE_ALLELE_SHARE * called:
        common += 1
    return common


@subroutine
def _add_copies(digits: U64, carriers: U64, copies: int) -> None:
    """Add to binary counters digits[digit, word], one for each individual."""
    for word in range(carriers.size):
        carry = carriers[word]
        for digit in range(_DIGITS):
            if (1 << digit) >= copies:
                digits[digit, word], carry = digits[digit, word] ^ carry, digits[digit, word] & carry


@subroutine
def _split(bits: U64, dose: Array, first: int, end: int, carriers: U64, copies: int) -> int:
    """Split the classes in columns first to end by who is a carrier, and return the new end."""
    for column in range(first, end):
        inside = count_common(bits[column], carriers)
        if inside == 0:
            continue
        if column > first and inside == count_common(bits[column], bits[column]):
            dose[column] += copies
        elif end - first < MAX_CLASSES:
            for word in range(carriers.size):
                bits[end, word] = bits[column, word] & carriers[word]
                bits[column, word] &= ~carriers[word]
            dose[end] = dose[column] + copies
            end += 1
    return end


@kernel
def classify(planes: Planes, n_individuals: int) -> Classes:
    n_loci, n_words = planes.ploidy.size, planes.bits.shape[1]
    room, most_alleles = 0, 0
    for locus in range(n_loci):
        n_planes = planes.plane_start[locus + 1] - planes.plane_start[locus]
        room += min(1 << min(n_planes, 8), MAX_CLASSES) + 1
        most_alleles = max(most_alleles, planes.allele_start[locus + 1] - planes.allele_start[locus])
    bits, dose = np.empty((room, n_words), np.uint64), np.zeros(room, np.uint8)
    start, common_alleles = np.zeros(n_loci + 1, np.int64), np.empty(n_loci, np.int64)
    has_missing, totals = np.zeros(n_loci, np.bool_), np.empty(most_alleles, np.int64)
    missing, pooled = np.empty(n_words, np.uint64), np.zeros((_DIGITS, n_words), np.uint64)
    for locus in range(n_loci):
        own_planes = range(planes.plane_start[locus], planes.plane_start[locus + 1])
        first, end = start[locus], start[locus] + 1
        missing[:] = 0
        for plane in own_planes:
            if planes.allele[plane] == MISSING:
                has_missing[locus] = True
                for word in range(n_words):
                    missing[word] |= planes.bits[plane, word]
        for word in range(n_words):
            bits[first, word] = ~missing[word]
        bits[first, n_words - 1] &= ~np.uint64(0) >> np.uint64(64 * n_words - n_individuals)
        common_alleles[locus] = _count_common_alleles(planes, locus, n_individuals, totals)
        any_rare = False
        for plane in own_planes:
            if planes.allele[plane] >= common_alleles[locus]:
                any_rare = True
                _add_copies(pooled, planes.bits[plane], planes.copies[plane])
            elif planes.allele[plane] > 0:
                end = _split(bits, dose, first, end, planes.bits[plane], wide(planes.copies[plane]))
        if any_rare:
            for digit in range(_DIGITS):
                end = _split(bits, dose, first, end, pooled[digit], 1 << digit)
            pooled[:] = 0
        for word in range(n_words):
            bits[end, word] = missing[word]
        start[locus + 1] = end + has_missing[locus]
    return Classes(bits[: start[-1]], dose[: start[-1]], start, has_missing, common_alleles)


class Codes(NamedTuple):
    """Loci unpacked to one byte an individual, UNCALLED where the call is missing."""

    classes: Array  # [row, individual]
    doses: Array  # [row, individual]
    n_classes: I64  # [row]
    top_dose: I64  # [row]


@kernel
def write_codes(classes: Classes, codes: Codes, first_row: int) -> None:
    members = np.empty(codes.classes.shape[1] + 2, np.uint32)
    for locus in range(classes.has_missing.size):
        row, first = first_row + locus, classes.start[locus]
        codes.n_classes[row] = classes.start[locus + 1] - first - classes.has_missing[locus]
        codes.classes[row], codes.doses[row], codes.top_dose[row] = 0, 0, 0
        for column in range(first + 1, classes.start[locus + 1]):
            called = column - first < codes.n_classes[row]
            codes.top_dose[row] = max(codes.top_dose[row], classes.dose[column] * called)
            for i in range(list_common(classes.bits[column], classes.bits[column], members)):
                codes.classes[row, members[i]] = column - first if called else UNCALLED
                codes.doses[row, members[i]] = classes.dose[column] if called else UNCALLED
