"""Standardised genotypes as a matrix that is never formed, whose rows and individuals can be reweighted.

A locus has one row fewer than it has alleles. Each row sets an allele against all commoner ones, so in one
population the rows are uncorrelated and have unit variance. A missing copy counts as its expectation.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from popstrata.choice.filling import Filling
from popstrata.chunks import Block, Genotypes, to_mask
from popstrata.gathering import ranges
from popstrata.genotypes import offsets
from popstrata.relatedness import as_lanes
from popstrata_kernels.arrays import F32, F64, I64, Array, Bool
from popstrata_kernels.contrasts import plane_sums
from popstrata_kernels.counts import Chunk, count_alleles
from popstrata_kernels.membership import add_allele_scores
from popstrata_kernels.product import lane_layout
from popstrata_kernels.relationship import allele_sums

MOST_ROWS = 50_000
_FEWEST_COPIES, _LEAST_CALLED = 3, 0.85


def _contrasts(chunk: Chunk, counts: F64, n_individuals: int, fewest: float) -> tuple[csr_array, I64, F64]:
    """Weights [row, allele slot], and each row's locus and copies of its rarer side."""
    first, cumulative = chunk.allele_start[chunk.locus], np.append(0, np.cumsum(counts))
    commoner = cumulative[:-1] - cumulative[first]
    own = np.flatnonzero(np.minimum(counts, commoner) >= fewest)
    first, counts, commoner = first[own], counts[own], commoner[own]
    scale = np.sqrt(n_individuals / (counts * commoner * (counts + commoner)))
    row_start = offsets(own - first + 1)
    weights = np.repeat(-counts * scale, own - first + 1)
    weights[row_start[1:] - 1] = commoner * scale
    matrix = csr_array((weights, ranges(first, own - first + 1), row_start), (len(own), len(chunk.locus) + 1))
    return matrix, chunk.locus[own].astype(np.int64), np.minimum(counts, commoner)


def _unit(columns: F64) -> F64:
    """The kernels round to a fixed grid, so they are given columns of about unit size."""
    sizes: F64 = np.sqrt(np.mean(columns**2, axis=0)).clip(1e-30)
    return sizes


@dataclass(frozen=True, eq=False)
class Matrix:
    """X[individual, row], for some of the individuals."""

    data: Genotypes
    individuals: I64
    scales: F64  # [individual]
    contrasts: list[csr_array]  # for each chunk, [row, allele slot]
    loci: I64  # [row]
    copies: F64  # [row] of the rarer side
    filling: Filling | None = None

    @classmethod
    def of(cls, data: Genotypes, chosen: Bool) -> Self:
        size, masks, found = int(chosen.sum()), to_mask(np.array([[chosen, ~chosen]])), {}
        # Two rarer alleles that meet in one individual would stand out from the noise of a large sample.
        fewest = max(_FEWEST_COPIES, 4 * math.sqrt(size / max(data.n_alleles - data.n_loci, 1)))

        def visit(block: Block, _: int) -> None:
            counts = count_alleles(block.chunk, masks)[0, 0, :-1].astype(float)
            contrasts, loci, copies = _contrasts(block.chunk, counts, size, fewest)
            ploidy = block.chunk.implied[block.chunk.allele_start[loci]]
            called = np.bincount(block.chunk.locus, counts)[loci] / ploidy
            step = slice(None, None, 1 + max(data.n_alleles - data.n_loci, 0) // MOST_ROWS)
            found[block.number] = contrasts[step], block.start + loci[step], copies[step], called[step]

        data.each_chunk(visit, cost=5)
        contrasts, *by_row = zip(*(found[number] for number in sorted(found)), strict=True)
        loci, copies, called = map(np.hstack, by_row)
        whole = cls(data, np.flatnonzero(chosen), np.ones(size), list(contrasts), loci, copies)
        # Loci that many individuals lack would make the noise uneven.
        return whole.weighted(called >= _LEAST_CALLED * np.quantile(called, 0.75)) if len(loci) else whole

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.individuals), len(self.loci)

    def _spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(offsets([own.shape[0] for own in self.contrasts]))]

    def weighted(self, weights: Array) -> Self:
        """With each row multiplied by its weight, and without those whose weight is 0."""
        kept = weights > 0
        contrasts = [
            csr_array(own.multiply(weights[span, None]))[kept[span]]
            for own, span in zip(self.contrasts, self._spans(), strict=True)
        ]
        filling = self.filling.weighted(weights) if self.filling else None
        return replace(
            self, contrasts=contrasts, loci=self.loci[kept], copies=self.copies[kept], filling=filling
        )

    def _each_chunk(self, job: Callable[[Block, int, csr_array, slice], None]) -> None:
        spans = self._spans()

        def visit(block: Block, thread: int) -> None:
            if self.contrasts[block.number].shape[0]:
                job(block, thread, self.contrasts[block.number], spans[block.number])

        self.data.each_chunk(visit, cost=20)

    def loadings(self, vectors: F64) -> F64:
        """[row, column]: Xᵀ vectors[individual, column]."""
        if not vectors.size:
            return np.zeros((len(self.loci), 0))
        sizes, everyone = _unit(vectors), np.zeros((self.data.n_individuals, vectors.shape[1]))
        everyone[self.individuals] = vectors * self.scales[:, None] / sizes
        lanes, totals = as_lanes(everyone)
        result = np.zeros((len(self.loci), len(sizes)))

        def project(block: Block, _: int, contrasts: csr_array, rows: slice) -> None:
            result[rows] = contrasts @ allele_sums(block.chunk, lanes, totals).T

        self._each_chunk(project)
        result *= sizes
        if self.filling:
            result += self.filling.transposed().times(vectors * self.scales[:, None])
        return result

    def scores(self, weights: F64) -> F64:
        """[individual, column]: X weights[row, column]."""
        sizes, (n_vectors, width) = _unit(weights), lane_layout(weights.shape[1])
        scaled = weights / sizes
        sums = np.zeros((self.data.n_threads, n_vectors, self.data.n_individuals, width))
        common = np.zeros((self.data.n_threads, n_vectors * width))

        def add(block: Block, thread: int, contrasts: csr_array, rows: slice) -> None:
            scores = np.ascontiguousarray((contrasts.T @ scaled[rows]).T, np.float32)
            add_allele_scores(block.chunk, scores, sums[thread], common[thread])

        self._each_chunk(add)
        totals = sums.sum(axis=0).transpose(1, 0, 2).reshape(self.data.n_individuals, -1) + common.sum(axis=0)
        result: F64 = totals[self.individuals, : len(sizes)] * sizes
        if self.filling:
            result += self.filling.times(weights)
        return result * self.scales[:, None]

    def plain(self) -> Self:
        """Without scales and filling."""
        return replace(self, scales=np.ones(len(self.scales)), filling=None)

    def called(self, as_shares: bool = False) -> Self:
        """The matrix of the copies called at each row's locus, or of their share of its ploidy."""
        totals = list(self.contrasts)

        def all_alleles(block: Block, _: int, contrasts: csr_array, rows: slice) -> None:
            loci, start = self.loci[rows] - block.start, block.chunk.allele_start
            counts = np.diff(start)[loci]
            each = 1 / block.chunk.implied[start[loci]] if as_shares else np.ones(len(loci))
            entries = np.repeat(each, counts), ranges(start[loci], counts), offsets(counts)
            totals[block.number] = csr_array(entries, contrasts.shape)

        self._each_chunk(all_alleles)
        return replace(self.plain(), contrasts=totals)

    def each_tile(self, height: int, job: Callable[[int, Iterator[tuple[slice, F32]]], None]) -> None:
        """Call job(chunk's number, tiles), where a tile is a few rows and their values[row, individual]."""
        scales = self.scales.astype(np.float32)

        def tiles(chunk: Chunk, contrasts: csr_array, rows: slice) -> Iterator[tuple[slice, F32]]:
            by_plane = csr_array(
                (contrasts[:, chunk.slot] - contrasts[:, chunk.major]).multiply(chunk.copies)
            )
            starts, planes = by_plane.indptr.astype(np.int64), by_plane.indices.astype(np.int64)
            weights = by_plane.data.astype(np.float32)
            constants = (contrasts @ np.append(chunk.implied, 0)).astype(np.float32)
            for start in range(0, len(constants), height):
                own = constants[start : start + height]
                values = plane_sums(
                    chunk.bits, starts[start:], planes, weights, own, self.individuals, scales
                )
                span = slice(rows.start + start, rows.start + start + len(values))
                if self.filling:
                    values += self.filling.tile(span) * scales
                yield span, values

        self._each_chunk(lambda block, _, own, rows: job(block.number, tiles(block.chunk, own, rows)))
