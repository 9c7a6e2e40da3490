"""The likelihood of admixture proportions with the frequencies at their best, in one pass over the chunks."""

from threading import Lock
from typing import NamedTuple

import numpy as np

from popstrata.chunks import Block, Genotypes, copies_of, to_mask
from popstrata_kernels.admixture import add_derivatives, add_log_likelihoods
from popstrata_kernels.arrays import F32, F64
from popstrata_kernels.best_frequencies import refit_frequencies, weights_of
from popstrata_kernels.copies import TILE
from popstrata_kernels.counts import count_alleles

# A Newton step that promised less than this leaves next to nothing to gain.
_ENOUGH, _MOST_ROUNDS = 0.5, 8
# Curvatures can outgrow the range in which on_grid adds exactly, so they are added as whole numbers of this.
_CURVATURE_UNIT = 2.0**-16


class Profile(NamedTuple):
    log_likelihood: float
    frequencies: F32  # [population, allele]
    slopes: F64  # [individual, population]
    curvatures: F32 | None  # [individual, population, population] with the frequencies held


def _alleles(block: Block) -> slice:
    return slice(block.first_allele, block.first_allele + block.chunk.locus.size)


def pooled_frequencies(data: Genotypes) -> F32:
    """[allele], in the whole sample."""
    everyone = to_mask(np.ones((1, 1, data.n_individuals), bool))
    frequencies = np.empty(data.n_alleles, np.float32)

    def count(block: Block, _: int) -> None:
        counts, locus = count_alleles(block.chunk, everyone)[0, 0, :-1], block.chunk.locus
        frequencies[_alleles(block)] = counts / np.bincount(locus, counts)[locus]

    data.each_chunk(count)
    return frequencies


def profile(data: Genotypes, proportions: F64, nearby: F32, with_curvatures: bool) -> Profile:
    """At proportions[individual, population]. The search for the best frequencies starts from `nearby`."""
    n_individuals, K = proportions.shape
    weights, frequencies = weights_of(np.ascontiguousarray(proportions.T, np.float32)), np.empty_like(nearby)
    tiles, padded = weights.tiles[None], len(weights.tiles) * TILE
    log_likelihoods, slopes = np.zeros((data.n_threads, 1, padded)), np.zeros((data.n_threads, 1, K, padded))
    units, lock = np.zeros((K * K * with_curvatures, padded), np.int64), Lock()

    def visit(block: Block, thread: int) -> None:
        copies, chunk = copies_of(block, n_individuals), block.chunk
        own = nearby[None, :, _alleles(block)].copy()
        refit_frequencies(copies, chunk.locus, chunk.allele_start, weights, own[0], _MOST_ROUNDS, _ENOUGH)
        frequencies[:, _alleles(block)] = own[0]
        add_log_likelihoods(copies, tiles, own, log_likelihoods[thread])
        add_derivatives(copies, tiles, own, False, slopes[thread])
        if with_curvatures:
            share = np.zeros((1, *units.shape))
            add_derivatives(copies, tiles, own, True, share)
            share /= _CURVATURE_UNIT
            with lock:
                np.add(units, share[0], out=units, dtype=np.int64, casting="unsafe")

    data.each_chunk(visit, cost=20 * K)
    units[:: K + 1] += K * data.n_chunks  # outweighs the rounding, which could leave them indefinite
    curvatures = np.ascontiguousarray(units.T[:n_individuals], np.float32) * np.float32(_CURVATURE_UNIT)
    return Profile(
        float(log_likelihoods.sum(axis=0)[0, :n_individuals].sum()),
        frequencies,
        slopes.sum(axis=0)[0].T[:n_individuals],
        curvatures.reshape(-1, K, K) if with_curvatures else None,
    )
