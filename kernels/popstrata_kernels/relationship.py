"""The genomic relationship matrix times vectors, without ever forming it."""

import numpy as np

from popstrata_kernels.arrays import F32, F64, I32, U32
from popstrata_kernels.bits import index
from popstrata_kernels.counts import Chunk
from popstrata_kernels.jit import kernel
from popstrata_kernels.membership import add_allele_scores
from popstrata_kernels.product import add_product, in_tiles
from popstrata_kernels.segments import sum_by_owner


@kernel
def allele_sums(chunk: Chunk, vectors: F32, vector_totals: F64) -> F64:
    """[lane, allele slot]: the sum over individuals of their copies of the allele times their value.

    vectors is [vector, individual, lane in vector], with zeros up to a multiple of 64 individuals.
    """
    n_vectors, _, width = vectors.shape
    halves: U32 = chunk.bits.view(np.uint32)
    by_word = np.empty((halves.shape[1], halves.shape[0]), np.uint32)
    for plane in range(halves.shape[0]):
        for half in range(halves.shape[1]):
            by_word[half, plane] = halves[plane, half]
    by_plane = np.zeros((n_vectors, halves.shape[0], width))
    add_product(in_tiles(by_word), vectors, by_plane)
    result = np.zeros((vector_totals.size, chunk.locus.size + 1))
    for lane in range(vector_totals.size):
        for allele in range(chunk.locus.size):
            result[lane, allele] = chunk.implied[allele] * vector_totals[lane]
        for plane in range(chunk.slot.size):
            amount = chunk.copies[plane] * by_plane[index(lane // width), plane, index(lane % width)]
            result[lane, index(chunk.slot[plane])] += amount
            result[lane, index(chunk.major[plane])] -= amount
    return result


@kernel
def add_relationship_product(
    chunk: Chunk, totals: I32, softening: float, vectors: F32, vector_totals: F64, sums: F64, common: F64
) -> None:
    """Add X Xᵀ vectors to sums and common, as add_allele_scores does.

    X has a column for each allele: its copies less their expectation, over the root of its frequency.
    A missing copy counts as its expectation. totals[allele] are the sample's counts, and `softening` is
    added to them in the root so that singletons do not dominate.
    """
    n_alleles, n_loci = chunk.locus.size, chunk.allele_start.size - 1
    projected, called, by_locus = (
        allele_sums(chunk, vectors, vector_totals),
        np.empty(n_loci),
        np.empty(n_loci),
    )
    sum_by_owner(totals, chunk.locus, called)
    scores, weighted = np.zeros(projected.shape, np.float32), np.empty(n_alleles)
    for lane in range(vector_totals.size):
        sum_by_owner(projected[lane], chunk.locus, by_locus)
        for allele in range(n_alleles):
            locus = index(chunk.locus[allele])
            frequency = totals[allele] / called[locus]
            score = (
                (projected[lane, allele] - frequency * by_locus[locus])
                * called[locus]
                / (totals[allele] + softening)
            )
            scores[lane, allele], weighted[allele] = score, score * frequency
        sum_by_owner(weighted, chunk.locus, by_locus)
        for allele in range(n_alleles):
            scores[lane, allele] -= by_locus[index(chunk.locus[allele])]
    add_allele_scores(chunk, scores, sums, common)
