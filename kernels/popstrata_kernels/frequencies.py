"""Independent allele frequencies, drawn from their Dirichlet posterior (eq. 14)."""

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I32, U64, Array
from popstrata_kernels.bits import index
from popstrata_kernels.counts import Chunk
from popstrata_kernels.jit import inlined, kernel
from popstrata_kernels.random import log_dirichlets, open_stream


@inlined
def sum_by_owner(values: Array, owner: I32, sums: Array) -> None:
    sums[:] = 0
    for i in range(owner.size):
        sums[index(owner[i])] += values[i]


@kernel
def posterior_means(shapes: F32, locus: I32, n_loci: int) -> F32:
    """The means of the Dirichlet distributions with shapes[population, allele]."""
    means, sums = np.empty_like(shapes), np.empty(n_loci, np.float32)
    for k in range(shapes.shape[0]):
        sum_by_owner(shapes[k], locus, sums)
        for allele in range(locus.size):
            means[k, allele] = shapes[k, allele] / sums[index(locus[allele])]
    return means


@kernel
def draw_independent(
    chunk: Chunk,
    counts: I32,
    pseudocount: float,
    keys: U64,
    sweep: int,
    site: int,
    log_likelihood: F64,
    keep: bool,
    frequency_sums: F64,
    first_allele: int,
) -> F32:
    """Draw log frequencies [chain, population, allele], and set log_likelihood[chain] to ln P(X | P, Z).

    On a kept sweep the posterior means are added to frequency_sums, in which this chunk starts at first_allele.
    """
    n_chains, n_populations, _ = counts.shape
    n_alleles, n_loci = chunk.locus.size, chunk.allele_start.size - 1
    result = np.empty((n_chains, n_populations, n_alleles), np.float32)
    shapes = np.empty((n_populations, n_alleles), np.float32)
    for chain in range(n_chains):
        for k in range(n_populations):
            for allele in range(n_alleles):
                shapes[k, allele] = np.float32(counts[chain, k, allele]) + np.float32(pseudocount)
        drawn = log_dirichlets(open_stream(keys[chain], sweep, site), shapes, chunk.locus, n_loci)
        log_likelihood[chain] = 0
        for k in range(n_populations):
            log_likelihood[chain] += maths.dot(drawn[k], counts[chain, k])
            for allele in range(n_alleles):
                result[chain, k, allele] = drawn[k, allele]
        if keep:
            means = posterior_means(shapes, chunk.locus, n_loci)
            for k in range(n_populations):
                for allele in range(n_alleles):
                    frequency_sums[chain, k, index(first_allele + allele)] += means[k, allele]
    return result
