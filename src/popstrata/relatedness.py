"""Products with the genomic relationship matrix, and its leading eigenvectors."""

from collections.abc import Callable
from functools import partial

import numpy as np

from popstrata.chunks import Block, Genotypes, to_mask
from popstrata_kernels.arrays import F32, F64
from popstrata_kernels.counts import Chunk, count_alleles
from popstrata_kernels.product import lane_layout
from popstrata_kernels.relationship import add_relationship_product, allele_sums, squared_loadings

SINGLETON_SOFTENING = 5.0
_KRYLOV_STEPS, _STEPS_FROM_NEARBY, _FLIPS = 6, 4, 3


def as_lanes(vectors: F64) -> tuple[F32, F64]:
    """vectors[individual, column] as the kernels take them, and their totals."""
    n_individuals, n_columns = vectors.shape
    n_vectors, width = lane_layout(n_columns)
    padded = np.zeros((n_individuals + -n_individuals % 64, n_vectors * width), np.float32)
    padded[:n_individuals, :n_columns] = vectors
    lanes = np.ascontiguousarray(padded.reshape(-1, n_vectors, width).transpose(1, 0, 2))
    return lanes, padded[:, :n_columns].sum(axis=0, dtype=np.float64)


def sums_by_allele(chunk: Chunk, lanes: F32, totals: F64) -> tuple[F64, F64]:
    """[lane, allele]: the lane summed over the allele's copies, and over all called copies at its locus."""
    sums = allele_sums(chunk, lanes, totals)[:, :-1]
    return sums, np.array([np.bincount(chunk.locus, row)[chunk.locus] for row in sums])


def relationship_product(data: Genotypes, vectors: F64) -> F64:
    """X Xᵀ vectors[individual, column], for standardised genotypes X, in one pass over the chunks."""
    n_individuals, n_columns = vectors.shape
    n_vectors, width = lane_layout(n_columns)
    everyone = to_mask(np.ones((1, 1, n_individuals), bool))
    lanes, totals = as_lanes(vectors)
    sums = np.zeros((data.n_threads, n_vectors, n_individuals, width))
    common = np.zeros((data.n_threads, n_vectors * width))

    def add(block: Block, thread: int) -> None:
        counts = count_alleles(block.chunk, everyone)[0, 0]
        add_relationship_product(
            block.chunk, counts, SINGLETON_SOFTENING, lanes, totals, sums[thread], common[thread]
        )

    data.each_chunk(add, cost=20)
    product: F64 = sums.sum(axis=0).transpose(1, 0, 2).reshape(n_individuals, -1) + common.sum(axis=0)
    return product[:, :n_columns]


def variances_along(data: Genotypes, vectors: F64, count: int = 0) -> tuple[F64, F64]:
    """The squared length of Xᵀ vectors[individual, column], and the part of it that `count` loci can have."""
    everyone, (lanes, totals) = to_mask(np.ones((1, 1, data.n_individuals), bool)), as_lanes(vectors)
    whole, largest = np.zeros((data.n_chunks, len(totals))), np.zeros((len(totals), data.n_chunks, count))

    def visit(block: Block, _: int) -> None:
        counts = count_alleles(block.chunk, everyone)[0, 0]
        squares = squared_loadings(block.chunk, counts, SINGLETON_SOFTENING, lanes, totals)
        whole[block.number] = squares.sum(axis=1)
        if count:
            largest[:, block.number, : squares.shape[1]] = np.sort(squares)[:, -count:]

    data.each_chunk(visit, cost=20)
    return whole.sum(axis=0), np.sort(largest.reshape(len(totals), -1))[:, ::-1][:, :count].sum(axis=1)


def relative_variances(data: Genotypes, vectors: F64) -> F64:
    """The genotypes' variance along each column, over that along the same column with random signs.

    So individuals who merely vary more than others, having more calls or more rare alleles, are no structure.
    """
    signs = np.random.default_rng(1).choice([-1, 1], (_FLIPS, data.n_individuals, 1))
    variances = variances_along(data, np.hstack([vectors, *(signs * vectors)]))[0].reshape(1 + _FLIPS, -1)
    result: F64 = variances[0] / np.median(variances[1:], axis=0).clip(1e-9)
    return result


def leading_eigenvectors(product: Callable[[F64], F64], block: F64, steps: int) -> tuple[F64, F64]:
    """Eigenvalues, falling, and as many eigenvectors as `block` has columns, by block Krylov iteration."""
    size, count = block.shape
    basis = products = np.empty((size, 0))
    for _ in range(steps):
        block = block[:, : size - basis.shape[1]]
        if not block.size:
            break
        # Twice, because what is left of a block that lay nearly within the basis is mostly rounding.
        for _ in range(2):
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        basis = np.hstack([basis, block])
        block = product(block)
        products = np.hstack([products, block])
    values, rotation = np.linalg.eigh(basis.T @ products)
    return values[::-1][:count], basis @ rotation[:, ::-1][:, :count]


def component_bytes(n_individuals: int, count: int) -> int:
    """What finding so many takes at most: about five copies of the Krylov basis."""
    return 5 * _KRYLOV_STEPS * 8 * count * n_individuals


def principal_components(data: Genotypes, count: int, rng: np.random.Generator) -> tuple[F64, F64]:
    """Eigenvalues, falling, and eigenvectors [individual, component]."""
    block = rng.standard_normal((data.n_individuals, min(count, data.n_individuals)))
    return leading_eigenvectors(partial(relationship_product, data), block, _KRYLOV_STEPS)


def refined_components(data: Genotypes, guesses: F64) -> F64:
    """The leading eigenvectors, from those of some of the loci."""
    return leading_eigenvectors(partial(relationship_product, data), guesses, _STEPS_FROM_NEARBY)[1]
