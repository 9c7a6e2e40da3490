"""Maximum-likelihood proportions where the frequencies are known. Each individual's problem is concave."""

import numpy as np

from popstrata.chunks import Block, Genotypes, copies_of
from popstrata_kernels.admixture import add_derivatives
from popstrata_kernels.arrays import F32, F64
from popstrata_kernels.copies import TILE, by_tile
from popstrata_kernels.newton import step_proportions

_MOST_STEPS, _SMALLEST_MOVE = 30, 1e-4


def best_proportions(data: Genotypes, frequencies: F32) -> F64:
    """[population, individual], by Newton's method from equal shares. frequencies is [population, allele]."""
    proportions = np.full((data.n_individuals, len(frequencies)), 1 / len(frequencies))
    for _ in range(_MOST_STEPS):
        start, proportions = proportions, np.empty_like(proportions)
        step_proportions(start, *_derivatives(data, start, frequencies), 0.0, start.copy(), proportions)
        if np.abs(proportions - start).max() < _SMALLEST_MOVE:
            break
    return proportions.T.copy()


def _derivatives(data: Genotypes, proportions: F64, frequencies: F32) -> tuple[F64, F32]:
    n_individuals, K = proportions.shape
    tiles = by_tile(np.ascontiguousarray(proportions.T[None], np.float32))
    totals = np.zeros((data.n_threads, 1, K + K * K, tiles.shape[1] * TILE))

    def visit(block: Block, thread: int) -> None:
        own = frequencies[None, :, block.first_allele :][..., : block.chunk.locus.size].copy()
        for second_order, part in enumerate(np.split(totals[thread], [K], axis=1)):
            add_derivatives(copies_of(block, n_individuals), tiles, own, bool(second_order), part)

    data.each_chunk(visit, cost=20 * K)
    slopes, curvatures = np.split(totals.sum(axis=0)[0].T[:n_individuals], [K], axis=1)
    return slopes.copy(), curvatures.astype(np.float32, order="C").reshape(-1, K, K)
