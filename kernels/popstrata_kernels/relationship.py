"""The genomic relationship matrix times vectors, without ever forming it."""

import numpy as np

from popstrata_kernels.arrays import F32, F64, I32, U32
from popstrata_kernels.bits import index
from popstrata_kernels.counts import Chunk
from popstrata_kernels.jit import allocating, kernel
from popstrata_kernels.membership import add_allele_scores
from popstrata_kernels.product import add_product, add_sparse_product
from popstrata_kernels.segments import sum_by_owner

_PLANES_AT_ONCE = 16  # a cache line of each row


@allocating
def _dense_by_word(chunk: Chunk) -> U32:
    """[32 individuals, place], for the planes that are not listed."""
    halves: U32 = chunk.bits.view(np.uint32)
    planes, count = np.empty(chunk.slot.size, np.uint32), 0
    for plane in range(planes.size):
        planes[count] = plane
        count += chunk.set_bits[plane] > chunk.bits.shape[1]
    result = np.empty((halves.shape[1], count), np.uint32)
    for start in range(0, count, _PLANES_AT_ONCE):
        for half in range(halves.shape[1]):
            for place in range(start, min(start + _PLANES_AT_ONCE, count)):
                result[half, index(place)] = halves[planes[index(place)], half]
    return result


@kernel
def allele_sums(chunk: Chunk, vectors: F32, vector_totals: F64) -> F64:
    """[lane, allele slot]: the sum over individuals of their copies of the allele times their value.

    vectors is [vector, individual, lane in vector], with zeros up to a multiple of 64 individuals.
    """
    n_vectors, _, width = vectors.shape
    by_word = _dense_by_word(chunk)
    n_dense, listed = by_word.shape[1], np.empty_like(chunk.entries)
    for entry in range(listed.shape[0]):
        listed[entry, 0], listed[entry, 1] = chunk.entries[entry, 1], chunk.entries[entry, 0] - n_dense
    dense = np.zeros((n_vectors, n_dense, width))
    sparse = np.zeros((n_vectors, chunk.slot.size - n_dense, width))
    add_product(by_word, vectors, dense)
    add_sparse_product(listed, vectors, sparse)
    result = np.zeros((vector_totals.size, chunk.locus.size + 1))
    for lane in range(vector_totals.size):
        for allele in range(chunk.locus.size):
            result[lane, allele] = chunk.implied[allele] * vector_totals[lane]
        vector, column = index(lane // width), index(lane % width)
        for plane in range(chunk.slot.size):
            place = chunk.place[plane]
            own = dense[vector, place, column] if place < n_dense else sparse[vector, place - n_dense, column]
            amount = chunk.copies[plane] * own
            result[lane, index(chunk.slot[plane])] += amount
            result[lane, index(chunk.major[plane])] -= amount
    return result


@allocating
def _centred_sums(chunk: Chunk, totals: I32, vectors: F32, vector_totals: F64) -> tuple[F64, F64]:
    """allele_sums less their expectation, and the copies called at each locus."""
    sums, n_loci = allele_sums(chunk, vectors, vector_totals), chunk.allele_start.size - 1
    called, by_locus = np.empty(n_loci), np.empty(n_loci)
    sum_by_owner(totals, chunk.locus, called)
    for lane in range(vector_totals.size):
        sum_by_owner(sums[lane], chunk.locus, by_locus)
        for allele in range(chunk.locus.size):
            locus = index(chunk.locus[allele])
            sums[lane, allele] -= totals[allele] / called[locus] * by_locus[locus]
    return sums, called


@kernel
def squared_loadings(chunk: Chunk, totals: I32, softening: float, vectors: F32, vector_totals: F64) -> F64:
    """[lane, locus]: each locus's part of the squared length of Xᵀ vectors, for the X below."""
    sums, called = _centred_sums(chunk, totals, vectors, vector_totals)
    result = np.zeros((vector_totals.size, called.size))
    for lane in range(vector_totals.size):
        for allele in range(chunk.locus.size):
            locus, own = index(chunk.locus[allele]), sums[lane, allele]
            result[lane, locus] += own * own * called[locus] / (totals[allele] + softening)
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
    centred, called = _centred_sums(chunk, totals, vectors, vector_totals)
    n_alleles, by_locus = chunk.locus.size, np.empty(called.size)
    scores, weighted = np.zeros(centred.shape, np.float32), np.empty(n_alleles)
    for lane in range(vector_totals.size):
        for allele in range(n_alleles):
            copies = called[index(chunk.locus[allele])]
            score = centred[lane, allele] * copies / (totals[allele] + softening)
            scores[lane, allele], weighted[allele] = score, score * (totals[allele] / copies)
        sum_by_owner(weighted, chunk.locus, by_locus)
        for allele in range(n_alleles):
            scores[lane, allele] -= by_locus[index(chunk.locus[allele])]
    add_allele_scores(chunk, scores, sums, common)
