"""Genotypes as bit planes, the one layout for SNPs, many-allele loci and any ploidy.

A locus's alleles are numbered by falling count, and allele 0 is implied. For every other allele, and for
the symbols MISSING and ABSENT, each individual's number of copies is written in binary, and each binary
digit that is set in anyone becomes a plane: one bit an individual. A complete diploid SNP has two planes
(one minor copy, two minor copies).
"""

from typing import NamedTuple

import numpy as np

from popstrata_kernels.arrays import I16, I64, U64, Array
from popstrata_kernels.bits import pack_flags
from popstrata_kernels.jit import kernel, subroutine

MISSING = -1
"""An allele copy that exists but was not called."""
ABSENT = -2
"""No such copy: the call's ploidy is below the locus's."""
MAX_PLOIDY = 127


class Planes(NamedTuple):
    """A run of loci. Bit n % 64 of word n // 64 is individual n, and spare bits are zero."""

    bits: U64  # [plane, word]
    allele: I16  # [plane] number within the locus, from 1, or MISSING or ABSENT
    copies: I16  # [plane] a power of two
    plane_start: I64  # [locus + 1]
    allele_start: I64  # [locus + 1] offsets into arrays with one entry for each observed allele
    ploidy: I16  # [locus]


@subroutine
def _count_copies(calls: Array, symbol: int, copies: Array) -> None:
    """Set copies[individual] to the number of `symbol` in calls[copy, individual]."""
    wanted = calls.dtype.type(symbol)
    for n in range(calls.shape[1]):
        copies[n] = calls[0, n] == wanted
    for copy in range(1, calls.shape[0]):
        row = calls[copy]
        for n in range(row.size):
            copies[n] += row[n] == wanted


@kernel
def tally_symbols(calls: Array, symbol_start: I64) -> tuple[I64, I64]:
    """Each symbol's total count, and the binary digits that its copy numbers use.

    calls is [locus, copy, individual]. A locus's symbols are ABSENT, MISSING, 0, 1 ... in that order.
    """
    totals = np.zeros(symbol_start[-1], np.int64)
    digits = np.zeros(symbol_start[-1], np.int64)
    copies = np.zeros(calls.shape[2], np.uint8)
    for locus in range(calls.shape[0]):
        for index in range(symbol_start[locus], symbol_start[locus + 1]):
            _count_copies(calls[locus], index - symbol_start[locus] + ABSENT, copies)
            total, used = np.uint32(0), np.uint8(0)
            for n in range(copies.size):
                total = np.uint32(total + copies[n])
                used = np.uint8(used | copies[n])
            totals[index], digits[index] = total, used
    return totals, digits


@kernel
def pack_planes(calls: Array, plane_locus: I64, plane_symbol: I64, plane_digit: I64, bits: U64) -> None:
    """Fill bits[plane, word] with the given binary digit of the copies of a symbol at a locus."""
    copies = np.zeros(bits.shape[1] * 64, np.uint8)
    eights = copies.view(np.uint64)
    for plane in range(bits.shape[0]):
        locus, symbol = plane_locus[plane], plane_symbol[plane]
        if plane == 0 or locus != plane_locus[plane - 1] or symbol != plane_symbol[plane - 1]:
            _count_copies(calls[locus], symbol, copies)
        pack_flags(eights, plane_digit[plane], bits[plane].view(np.uint8))
