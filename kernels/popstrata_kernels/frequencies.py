"""Independent allele frequencies, drawn from their Dirichlet posterior (eq. 14)."""

from typing import NamedTuple

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I32, U64
from popstrata_kernels.bits import index
from popstrata_kernels.counts import Chunk
from popstrata_kernels.jit import allocating, kernel, subroutine
from popstrata_kernels.random import log_dirichlets, open_stream
from popstrata_kernels.segments import own_total


class Visit(NamedTuple):
    """One sweep's visit to one chunk."""

    keys: U64  # [chain]
    sweep: int
    keep: bool
    chunk: int
    first_locus: int
    first_allele: int


@kernel
def posterior_means(shapes: F32, locus: I32) -> F32:
    """The means of the Dirichlet distributions with shapes[population, allele]."""
    means = np.empty_like(shapes)
    for k in range(shapes.shape[0]):
        own_total(shapes[k], locus, means[k])
        for allele in range(locus.size):
            means[k, allele] = shapes[k, allele] / means[k, allele]
    return means


@subroutine
def add_to_sums(means: F32, sums: F64, first_allele: int) -> None:
    for k in range(means.shape[0]):
        for allele in range(means.shape[1]):
            sums[k, index(first_allele + allele)] += means[k, allele]


@subroutine
def genotype_log_likelihood(log_frequencies: F32, counts: I32) -> float:
    """ln P(X | P, Z) of eq. 10."""
    result = 0.0
    for k in range(log_frequencies.shape[0]):
        result += maths.dot(log_frequencies[k], counts[k])
    return result


@allocating
def draw_posterior(
    stream: U64, chunk: Chunk, counts: I32, visit: Visit, shapes: F32, frequency_sums: F64, result: F32
) -> float:
    """Draw one chain's log frequencies, and return ln L. The counts are added to the prior's shapes."""
    n_populations, n_alleles = shapes.shape
    for k in range(n_populations):
        for allele in range(n_alleles):
            shapes[k, allele] += np.float32(counts[k, allele])
    drawn = log_dirichlets(stream, shapes, chunk.locus)
    for k in range(n_populations):
        for allele in range(n_alleles):
            result[k, allele] = drawn[k, allele]
    if visit.keep:
        add_to_sums(posterior_means(shapes, chunk.locus), frequency_sums, visit.first_allele)
    return genotype_log_likelihood(drawn, counts)


@kernel
def draw_independent(
    chunk: Chunk, counts: I32, visit: Visit, pseudocount: float, frequency_sums: F64, log_likelihood: F64
) -> F32:
    """Draw log frequencies [chain, population, allele], and set log_likelihood[chain].

    On a kept sweep the posterior means are added to frequency_sums[chain, population, allele of any chunk].
    """
    n_chains, n_populations, _ = counts.shape
    n_alleles = chunk.locus.size
    result = np.empty((n_chains, n_populations, n_alleles), np.float32)
    shapes = np.empty((n_populations, n_alleles), np.float32)
    for chain in range(n_chains):
        shapes.fill(pseudocount)
        stream = open_stream(visit.keys[chain], visit.sweep, visit.chunk)
        log_likelihood[chain] = draw_posterior(
            stream, chunk, counts[chain], visit, shapes, frequency_sums[chain], result[chain]
        )
    return result
