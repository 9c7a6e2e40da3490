"""Finds duplicates and relatives, down to the lowest kinship that the loci can tell from chance."""

from typing import NamedTuple

import numpy as np

from popstrata.chunks import Genotypes, to_mask
from popstrata.survey.reading import each_piece, evenly, everyone
from popstrata.survey.tallies import LocusCounts
from popstrata_kernels.arrays import F32, I32, I64, U64, Bool
from popstrata_kernels.bits import by_individual
from popstrata_kernels.kinship import BLOCK_LOCI, BLOCK_WORDS, Test, count_votes, evidence, find_closest
from popstrata_kernels.planes import Planes

DEGREES = {"duplicate": 2**-1.5, "first degree": 2**-2.5, "second degree": 2**-3.5, "third degree": 2**-4.5}
"""The lowest kinship of each."""
MOST_PARTNERS = 32

_FALSE_PAIRS = 0.05
# Between duplicates, as a share of the differences between others.
_TOLERATED_DIFFERENCES = 0.05
_FEWEST_BLOCKS, _MOST_BLOCKS, _MOST_GENOTYPES = 4, 16, 1 << 29
_FEWEST_FOR_FREQUENCIES = 32
_SAMPLED_INDIVIDUALS, _SAMPLED_PAIRS = 512, 4096
_TILE_ROWS, _TILE_COLUMNS, _SECONDS_A_PAIR = 64, 8192, 2e-8


class Relatives(NamedTuple):
    pairs: I32
    kinship: F32
    ibs0: F32
    kinship_threshold: float
    kinship_loci: int
    duplicates_only: bool


def _most_loci(n_individuals: int) -> int:
    blocks = np.clip(_MOST_GENOTYPES // (n_individuals * BLOCK_LOCI), _FEWEST_BLOCKS, _MOST_BLOCKS)
    return int(blocks) * BLOCK_LOCI


def search_bytes(n_individuals: int, n_loci: int) -> int:
    """Two bits a genotype, a block more while they are transposed, and the lists of partners."""
    return n_individuals * (
        (min(n_loci, _most_loci(n_individuals)) + 2 * BLOCK_LOCI) // 4 + 16 * MOST_PARTNERS
    )


def _choose(counts: LocusCounts, loci: I64, n_individuals: int) -> I64:
    """The most telling loci, best first."""
    loci = loci[counts.diversity(loci) > 0]
    whole = counts.whole[loci]
    diploid = counts.ploidy[loci] == 2
    # Paralogues that were read as one locus make everyone a heterozygote, and so everyone's relative.
    sound = diploid & (counts.middle[loci] <= whole / 2 + 1.5 * np.sqrt(whole))
    if 2 * sound.sum() > len(loci):
        loci = loci[sound]
    worth = (counts.whole[loci] / n_individuals) ** 2
    # In a handful of individuals, choosing by frequency would choose for what relatives share.
    if n_individuals >= _FEWEST_FOR_FREQUENCIES:
        worth *= counts.diversity(loci)
    # Near-equals are taken in an order that spreads any number of them over the genome.
    order = np.lexsort((np.arange(len(loci)) * (5**0.5 - 1) / 2 % 1, -np.round(20 * worth)))
    return loci[order[: _most_loci(n_individuals)]]


def _read(data: Genotypes, loci: I64) -> U64:
    """bits[block, individual, word]"""
    by_locus = np.zeros((-(-len(loci) // BLOCK_LOCI), 2, BLOCK_LOCI, everyone(data).size), np.uint64)
    order = np.argsort(loci)

    def place(run: slice, _: Planes, rows: U64) -> None:
        by_locus[order[run] // BLOCK_LOCI, :, order[run] % BLOCK_LOCI] = rows[:, :2]

    each_piece(data, loci[order], place)
    # Each block is transposed into its own memory.
    bits = by_locus.reshape(len(by_locus), -1, 2 * BLOCK_WORDS)
    for rows, block in zip(by_locus, bits, strict=True):
        block.view(np.uint32)[:] = by_individual(
            rows.reshape(2 * BLOCK_LOCI, -1), np.arange(2 * BLOCK_LOCI), 0
        ).T
    return bits


def _votes(bits: U64, pairs: I32, duplicates_only: bool) -> I64:
    """[3, pair]: the loci that speak, those against kinship, and those called in both."""
    counts = np.zeros((len(pairs), 3), np.int64)
    for start in range(0, len(pairs), 1 << 16):
        run = slice(start, start + (1 << 16))
        count_votes(bits, pairs[run], duplicates_only, counts[run])
    return counts.T


def _sample_votes(bits: U64, n_individuals: int, loci: I64, duplicates_only: bool) -> I64:
    """[2, half of the genome, pair] for a sample of pairs."""
    sample = bits.take(evenly(n_individuals, _SAMPLED_INDIVIDUALS), axis=1)
    every = np.stack(np.triu_indices(sample.shape[1], 1), axis=1, dtype=np.int32)
    pairs = every[evenly(len(every), _SAMPLED_PAIRS)]
    early: Bool = np.pad(loci < np.median(loci), (0, -len(loci) % BLOCK_LOCI))
    mask = np.tile(to_mask(early.reshape(-1, 1, BLOCK_LOCI)), 2)
    return np.stack([_votes(sample & half, pairs, duplicates_only)[:2] for half in (mask, ~mask)], axis=1)


def _least_evidence(sample: I64, n_individuals: int) -> float:
    """Linked loci repeat each other, by as much as the genome's two halves disagree more than by chance."""
    (first, second), against = sample.astype(float)
    total = against.sum(axis=0)
    variance = first * second * total * (first + second - total) / np.maximum(first + second - 1, 1)
    squares = (against[0] * second - against[1] * first) ** 2
    inflation = np.mean(squares[variance > 0] / variance[variance > 0]) if variance.any() else 1
    return float(max(inflation, 1) * np.log(n_individuals * (n_individuals - 1) / 2 / _FALSE_PAIRS))


def _test_of_relatives(bits: U64, counts: LocusCounts, loci: I64, n_individuals: int) -> Test | None:
    """The threshold is the kinship at which a usual pair has just enough evidence."""
    observed = counts.middle[loci] / counts.whole[loci]
    if (counts.ploidy[loci] != 2).any() or 5 * observed.sum() < counts.diversity(loci).sum():
        return None
    least = _least_evidence(_sample_votes(bits, n_individuals, loci, False), n_individuals)
    shared, observed = (counts.whole[loci] / n_individuals) ** 2, np.minimum(observed, 0.5)
    heterozygous, both = np.sum(shared * observed), np.sum(shared * observed**2)
    for kinship in np.linspace(DEGREES["third degree"], 0.25, 200).tolist():
        against = (1 - 4 * kinship) * both / 2
        speaking = 3 * against + 2 * kinship * heterozygous
        if evidence(speaking, against, 1 / 3) >= least:
            # Siblings have more loci against than others of their kinship, a quarter of what chance gives.
            against = max(against, both / 8)
            return Test(False, 1 / 3, against / (3 * against + 2 * kinship * heterozygous), least, kinship)
    return None


def _test_of_duplicates(bits: U64, loci: I64, n_individuals: int) -> Test | None:
    sample = _sample_votes(bits, n_individuals, loci, True)
    speaking, against = sample.sum(axis=1)
    if not against.any():
        return None
    differences = against / np.maximum(speaking, 1)
    # A low quantile stands for pairs within a population. Clones are left out of it.
    others = differences[differences > 2 * _TOLERATED_DIFFERENCES * np.quantile(differences, 0.9)]
    chance, least = min(float(np.quantile(others, 0.25)), 0.9), _least_evidence(sample, n_individuals)
    if evidence(float(np.quantile(speaking, 0.75)), 0.0, chance) < least:
        return None
    return Test(True, chance, _TOLERATED_DIFFERENCES * chance, least, (1 - _TOLERATED_DIFFERENCES) / 2)


def _closest_pairs(data: Genotypes, bits: U64, test: Test) -> tuple[I32, F32]:
    n = data.n_individuals
    partners, kinships = np.zeros((n, MOST_PARTNERS), np.int32), np.zeros((n, MOST_PARTNERS), np.float32)
    n_tiles = -(-n // _TILE_ROWS)

    def scan(task: int) -> None:
        # A short row of tiles with a long one, so that all tasks are alike.
        for tile in {task, n_tiles - 1 - task}:
            rows = np.array([tile * _TILE_ROWS, min((tile + 1) * _TILE_ROWS, n)])
            for end in range(rows[1], 0, -_TILE_COLUMNS):
                find_closest(
                    bits, rows, np.array([max(end - _TILE_COLUMNS, 0), end]), test, partners, kinships
                )

    data.each_task((n_tiles + 1) // 2, scan, _SECONDS_A_PAIR * _TILE_ROWS * n)
    listed = kinships > 0
    pairs, kinship = (
        np.stack([partners[listed], np.nonzero(listed)[0]], axis=1, dtype=np.int32),
        kinships[listed],
    )
    order = np.lexsort((pairs[:, 1], pairs[:, 0], -kinship))
    return pairs[order], kinship[order]


def find_relatives(data: Genotypes, counts: LocusCounts, candidates: I64) -> Relatives:
    """`candidates` are unlinked loci."""
    n, none = data.n_individuals, np.empty(0, np.float32)
    loci = _choose(counts, candidates, n)
    if n > 1 and len(loci):
        bits = _read(data, loci)
        if test := _test_of_relatives(bits, counts, loci, n) or _test_of_duplicates(bits, loci, n):
            pairs, kinship = _closest_pairs(data, bits, test)
            _, opposite, called = _votes(bits, pairs, False)
            ibs0 = (opposite / called).astype(np.float32)
            return Relatives(pairs, kinship, ibs0, test.least_kinship, len(loci), test.duplicates_only)
    return Relatives(np.empty((0, 2), np.int32), none, none, np.nan, len(loci), True)
