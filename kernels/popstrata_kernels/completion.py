"""Draws the genotypes behind calls that show only which alleles are present (Falush et al. 2007).

Each copy is of an allele with the chance memberships · frequencies. A call shows every allele that it has,
except that the locus's recessive allele may be there unseen.
"""

import math

import numpy as np

from popstrata_kernels.arrays import F32, F64, I16, I32, I64, U64
from popstrata_kernels.bits import index, wide
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine
from popstrata_kernels.planes import Planes
from popstrata_kernels.random import uniform

NONE = -1
"""In place of a recessive allele's number: the locus's calls are what they seem."""
DOSAGE_ONLY = -2
"""In place of it: no allele is recessive, but a polyploid call does not say how many copies each has."""

_RAREST, _SMALLEST_PRODUCT = np.float32(1e-30), 1e-200


@inlined
def _digits(ploidy: int) -> int:
    count = 1
    while ploidy >> count:
        count += 1
    return count


@allocating
def _with_room(planes: Planes, hidden: I16) -> Planes:
    """Each ambiguous locus ends with an empty plane for every digit of every allele but the first."""
    n_loci, most = hidden.size, planes.plane_start[hidden.size]
    for locus in range(n_loci):
        n_alleles = planes.allele_start[locus + 1] - planes.allele_start[locus]
        most += (hidden[locus] != NONE) * n_alleles * _digits(planes.ploidy[locus])
    bits = np.zeros((most, planes.bits.shape[1]), np.uint64)
    allele, copies = np.empty(most, np.int16), np.empty(most, np.int16)
    plane_start, end = np.zeros(n_loci + 1, np.int64), 0
    for locus in range(n_loci):
        for plane in range(planes.plane_start[locus], planes.plane_start[locus + 1]):
            if hidden[locus] == NONE or planes.allele[plane] < 0:
                allele[end], copies[end] = planes.allele[plane], planes.copies[plane]
                for word in range(bits.shape[1]):
                    bits[end, word] = planes.bits[plane, word]
                end += 1
        n_alleles = planes.allele_start[locus + 1] - planes.allele_start[locus]
        for number in range(1, n_alleles if hidden[locus] != NONE else 0):
            for digit in range(_digits(planes.ploidy[locus])):
                allele[end], copies[end] = number, 1 << digit
                end += 1
        plane_start[locus + 1] = end
    return Planes(bits[:end], allele[:end], copies[:end], plane_start, planes.allele_start, planes.ploidy)


@subroutine
def own_chances(memberships: F32, frequencies: F32, first: int, chances: F32) -> None:
    """Set chances[allele, individual], for the locus whose alleles begin at slot `first`."""
    for allele in range(chances.shape[0]):
        chances[allele] = _RAREST
        for k in range(memberships.shape[0]):
            frequency = frequencies[k, first + allele]
            for n in range(memberships.shape[1]):
                chances[allele, n] += memberships[k, n] * frequency


@subroutine
def _share_out(stream: U64, weights: F64, extra: int, counts: I64, ways: F64) -> None:
    """Add `extra` copies to the counts, by the multinomial law given that none ends lower than it began.

    ways[i, e] becomes the weight of all ways to give e more copies to the alleles from i on.
    """
    size, largest = weights.size, 0.0
    for i in range(size):
        largest = max(largest, weights[i])
    ways[size], ways[size, 0] = 0, 1
    for i in range(size - 1, -1, -1):
        weights[i] /= largest
        for left in range(extra + 1):
            total, term = 0.0, 1.0
            for more in range(left + 1):
                total += term * ways[i + 1, left - more]
                term *= weights[i] / (counts[i] + more + 1)
            ways[i, left] = total
    for i in range(size - 1):
        rest, term = uniform(stream) * ways[i, extra] - ways[i + 1, extra], 1.0
        while rest > 0 and extra:
            counts[i], extra = counts[i] + 1, extra - 1
            term *= weights[i] / counts[i]
            rest -= term * ways[i + 1, extra]
    counts[size - 1] += extra


@inlined
def _list_alleles(calls: I32, n: int, first: int, n_alleles: int, alleles: I64, counts: I64) -> int:
    """Fill in an individual's different alleles and their copies, and return how many there are."""
    size = 0
    for copy in range(calls.shape[0]):
        allele, place = calls[copy, n] - first, 0
        if allele < n_alleles:
            while place < size and alleles[place] != allele:
                place += 1
            if place == size:
                alleles[size], counts[size] = allele, 0
                size += 1
            counts[place] += 1
    return size


@inlined
def _set_copies(bits: U64, digits: int, allele: int, count: int, n: int) -> None:
    for digit in range(digits if allele else 0):
        bit = np.uint64((count >> digit) & 1) << np.uint64(n & 63)
        bits[index((allele - 1) * digits + digit), index(n >> 6)] |= bit


@subroutine
def _complete_diploids(stream: U64, calls: I32, first: int, recessive: int, chances: F32, bits: U64) -> float:
    n_alleles, log_likelihood, product = chances.shape[0], 0.0, 1.0
    for n in range(calls.shape[1]):
        one, other = calls[0, n] - first, calls[1, n] - first
        chance = np.float64(chances[index(other), n]) if other < n_alleles else 1.0
        if one == other != recessive and one < n_alleles:
            unseen = np.float64(chances[recessive, n])
            other = recessive if uniform(stream) * (chance + 2 * unseen) > chance else other
            chance += unseen
        if one < n_alleles:
            chance *= chances[index(one), n]
            _set_copies(bits, 2, one, 1 + (one == other), n)
        if one != other < n_alleles:
            _set_copies(bits, 2, other, 1, n)
        product *= chance
        if product < _SMALLEST_PRODUCT:
            log_likelihood, product = log_likelihood + math.log(product), 1.0
    return log_likelihood + math.log(product)


@allocating
def _complete_any(stream: U64, calls: I32, first: int, recessive: int, chances: F32, bits: U64) -> float:
    ploidy, log_likelihood, product = calls.shape[0], 0.0, 1.0
    alleles, counts = np.empty(ploidy + 1, np.int64), np.empty(ploidy + 1, np.int64)
    weights, ways, digits = np.empty(ploidy + 1), np.empty((ploidy + 2, ploidy)), _digits(ploidy)
    for n in range(calls.shape[1]):
        size = _list_alleles(calls, n, first, chances.shape[0], alleles, counts)
        extra, may_hide = 0, recessive >= 0
        for i in range(size if recessive != NONE else 0):
            extra, counts[i] = extra + counts[i] - 1, 1
            may_hide &= alleles[i] != recessive
        if extra:
            alleles[size], counts[size] = recessive, 0
            size += may_hide
            for i in range(size):
                weights[i] = chances[index(alleles[i]), n]
            _share_out(stream, weights[:size], extra, counts, ways)
        for i in range(size):
            if recessive != NONE:
                _set_copies(bits, digits, alleles[i], counts[i], n)
            for _ in range(counts[i]):
                product *= chances[index(alleles[i]), n]
                if product < _SMALLEST_PRODUCT:
                    log_likelihood, product = log_likelihood + math.log(product), 1.0
    return log_likelihood + math.log(product)


@kernel
def complete_calls(
    stream: U64, planes: Planes, calls: I32, hidden: I16, memberships: F32, frequencies: F32
) -> tuple[Planes, float]:
    """One chain's genotypes at the first loci of `planes`, whose unpacked calls these are, and their ln L.

    ln L is STRUCTURE's. It is that of the drawn genotypes, but a diploid that may hide the recessive allele
    counts as p · (p + p of the recessive).
    """
    result, log_likelihood, starts, most = _with_room(planes, hidden), 0.0, planes.allele_start, 0
    for locus in range(hidden.size):
        most = max(most, starts[locus + 1] - starts[locus])
    room = np.empty((most, memberships.shape[1]), np.float32)
    for locus in range(hidden.size):
        first, n_alleles, ploidy = starts[locus], starts[locus + 1] - starts[locus], planes.ploidy[locus]
        if not n_alleles:
            continue
        chances, own, recessive = room[:n_alleles], calls[locus, :ploidy], wide(hidden[locus])
        own_chances(memberships, frequencies, first, chances)
        end = result.plane_start[locus + 1]
        bits = result.bits[end - (recessive != NONE) * (n_alleles - 1) * _digits(ploidy) : end]
        if ploidy == 2 and recessive >= 0:
            log_likelihood += _complete_diploids(stream, own, first, recessive, chances, bits)
        else:
            log_likelihood += _complete_any(stream, own, first, recessive, chances, bits)
    return result, log_likelihood
