"""Relatives and duplicates among all pairs of individuals, by popcounts.

bits[block, individual] holds BLOCK_LOCI loci: their HOMOZYGOUS words, then their CARRIER words. Each locus
of a pair speaks for kinship, against it, or not at all:

- Between relatives, two heterozygotes are for and opposite homozygotes against. Unrelated members of one
  population have a third against, whatever the allele frequencies.
- Between duplicates, equal calls are for and unequal ones against.
"""

from typing import NamedTuple

import numpy as np

from popstrata_kernels.arrays import F32, I32, I64, U64
from popstrata_kernels.bits import index, popcount, wide
from popstrata_kernels.jit import inlined, kernel, subroutine

BLOCK_WORDS = 16
BLOCK_LOCI = 64 * BLOCK_WORDS
_SCREEN_DEVIATIONS = 1.75


class Test(NamedTuple):
    """What a pair must show to be listed."""

    duplicates_only: bool
    chance: float  # the share of loci against, in unrelated pairs
    tolerated: float  # the same in a pair at the threshold
    least_evidence: float
    least_kinship: float


@inlined
def _votes(bits: U64, block: int, i: int, j: int, duplicates_only: bool) -> tuple[int, int]:
    """How many loci of a block speak, and how many of them against."""
    left, right, packed = bits[index(block), index(i)], bits[index(block), index(j)], 0
    # One sum for both counts halves the work of adding up the vector's lanes.
    if duplicates_only:
        for word in range(BLOCK_WORDS):
            a, b, c, d = left[word], left[word + BLOCK_WORDS], right[word], right[word + BLOCK_WORDS]
            both = (a | b) & (c | d)
            packed += popcount(both & ~((a ^ c) | (b ^ d))) + (popcount(both & ((a ^ c) | (b ^ d))) << 32)
    else:
        for word in range(BLOCK_WORDS):
            a, b, c, d = left[word], left[word + BLOCK_WORDS], right[word], right[word + BLOCK_WORDS]
            packed += popcount(b & d & ~(a | c)) + (popcount(a & c & (b ^ d)) << 32)
    return (packed & 0xFFFFFFFF) + (packed >> 32), packed >> 32


@subroutine
def _shared_calls(bits: U64, i: int, j: int) -> tuple[int, int, int]:
    """The loci called in both, and each one's heterozygous calls among them."""
    both = first = second = 0
    for block in range(bits.shape[0]):
        left, right = bits[block, i], bits[block, j]
        for word in range(BLOCK_WORDS):
            a, b, c, d = left[word], left[word + BLOCK_WORDS], right[word], right[word + BLOCK_WORDS]
            called = (a | b) & (c | d)
            both += popcount(called)
            first += popcount(called & ~a)
            second += popcount(called & ~c)
    return both, first, second


@kernel
def evidence(speaking: float, against: float, chance: float) -> float:
    """Minus the log of Chernoff's bound on the chance that so few loci are against."""
    if against >= chance * speaking:
        return 0.0
    total = (speaking - against) * np.log((1 - against / speaking) / (1 - chance))
    return float(total + against * np.log(max(against, 1e-9) / (speaking * chance)))


@kernel
def count_votes(bits: U64, pairs: I32, duplicates_only: bool, counts: I64) -> None:
    """Add to counts[pair] the loci that speak, those against, and those called in both."""
    for pair in range(pairs.shape[0]):
        i, j = wide(pairs[pair, 0]), wide(pairs[pair, 1])
        for block in range(bits.shape[0]):
            speaking, against = _votes(bits, block, i, j, duplicates_only)
            counts[pair, 0] += speaking
            counts[pair, 1] += against
        counts[pair, 2] += _shared_calls(bits, i, j)[0]


@inlined
def _kinship(bits: U64, i: int, j: int, test: Test) -> float:
    """KING-robust kinship, or 0 as soon as the pair looks unrelated."""
    speaking = against = 0
    allowance = _SCREEN_DEVIATIONS**2 * test.tolerated * (1 - test.tolerated)
    for block in range(bits.shape[0]):
        more, more_against = _votes(bits, block, i, j, test.duplicates_only)
        speaking, against = speaking + more, against + more_against
        excess = against - test.tolerated * speaking
        if excess * abs(excess) > allowance * speaking:
            return 0.0
    # The evidence is at most chi-square, which is much quicker to work out.
    shortfall = test.chance * speaking - against
    if shortfall * abs(shortfall) < test.least_evidence * speaking * test.chance * (1 - test.chance):
        return 0.0
    if evidence(float(speaking), float(against), test.chance) < test.least_evidence:
        return 0.0
    if test.duplicates_only:
        return 0.5 - 0.5 * against / (speaking * test.chance)
    _, first, second = _shared_calls(bits, i, j)
    return (speaking - 3 * against - abs(first - second) / 2) / (2 * min(first, second))


@kernel
def find_closest(bits: U64, rows: I64, columns: I64, test: Test, partners: I32, kinships: F32) -> None:
    """Update the closest partners[individual, slot] of a range of rows, from the columns before each."""
    # Downwards, so that among equals each keeps its neighbours, and a clone is listed as a chain.
    for j in range(columns[1] - 1, columns[0] - 1, -1):
        for i in range(max(rows[0], j + 1), rows[1]):
            kinship = np.float32(_kinship(bits, i, j, test))
            if kinship >= test.least_kinship:
                weakest = 0
                for slot in range(kinships.shape[1]):
                    if kinships[i, slot] < kinships[i, weakest]:
                        weakest = slot
                if kinship > kinships[i, weakest]:
                    partners[i, weakest], kinships[i, weakest] = j, kinship
