"""Allele frequencies that are either shared or drifted: a spike and slab over the F-model.

Every locus has ancestral frequencies q ~ Dirichlet(pseudocounts). With probability `share` it is informative,
and each population's frequencies are Dirichlet(θ q), where θ = (1 - F) / F (Falush, Stephens and Pritchard
2003). Otherwise they all equal q, which is then integrated out.
"""

import math
from typing import NamedTuple

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I32, U64, Bool
from popstrata_kernels.bits import index, wide
from popstrata_kernels.counts import Chunk
from popstrata_kernels.drift_jumps import Selection, jump, select
from popstrata_kernels.frequencies import (
    Visit,
    add_to_sums,
    genotype_log_likelihood,
    posterior_means,
)
from popstrata_kernels.jit import allocating, inlined, kernel
from popstrata_kernels.random import (
    DRIFT_SITE,
    accept,
    log_dirichlets,
    normal,
    open_stream,
    uniform,
)

SHARE, CONCENTRATION, PROPOSED_CONCENTRATION = 0, 1, 2
"""Columns of Drift.parameters."""
LOG_LIKELIHOOD, INFORMATIVE, VARIABLE, CONCENTRATION_LOG_RATIO = 0, 1, 2, 3
"""Columns of a chunk's report."""


class Drift(NamedTuple):
    informative: Bool  # [chain, locus]
    ancestral: F32  # [chain, allele] q, at informative loci
    parameters: F64  # [chain, 3]
    excluded: Bool  # [locus] left out of the model
    times_informative: I32  # [chain, locus] over kept sweeps


class DriftPrior(NamedTuple):
    """share ~ Beta(share_a, share_b), and ln θ is normal."""

    share_a: float
    share_b: float
    log_concentration_mean: float
    log_concentration_sd: float


@allocating
def _concentration_log_ratio(
    chosen: Selection, ancestral: F32, log_frequencies: F32, parameters: F64
) -> float:
    """ln P(frequencies | q, proposed θ) - ln P(frequencies | q, θ)."""
    current, proposed = parameters[CONCENTRATION], parameters[PROPOSED_CONCENTRATION]
    n_populations = log_frequencies.shape[0]
    terms = np.empty(ancestral.size, np.float32)
    for i in range(ancestral.size):
        terms[i] = maths.log_gamma(current * ancestral[i]) - maths.log_gamma(proposed * ancestral[i])
    result = n_populations * (
        maths.total(terms) + chosen.loci.size * (math.lgamma(proposed) - math.lgamma(current))
    )
    for k in range(n_populations):
        result += (proposed - current) * maths.dot(ancestral, log_frequencies[k])
    return float(result)


@inlined
def _fill_in(shared: F32, chosen: Selection, drifted: F32, result: F32) -> None:
    for k in range(result.shape[0]):
        for allele in range(shared.size):
            result[k, allele] = shared[allele]
        for i in range(chosen.alleles.size):
            result[k, index(chosen.alleles[i])] = drifted[k, i]


@allocating
def _own_means(chosen: Selection, means: F32) -> None:
    """Frequencies from each population's own counts, for loci outside the model."""
    for k in range(means.shape[0]):
        for i in range(chosen.alleles.size):
            chosen.counts[k, i] += 0.5
    own = posterior_means(chosen.counts, chosen.owner)
    for k in range(means.shape[0]):
        for i in range(chosen.alleles.size):
            means[k, chosen.alleles[i]] = own[k, i]


@kernel
def draw_drifted(
    chunk: Chunk,
    counts: I32,
    visit: Visit,
    pseudocounts: F32,
    frequency_sums: F64,
    drift: Drift,
    report: F64,
) -> F32:
    """Update a chunk's loci, draw log frequencies [chain, population, allele], and fill report[chain, 4].

    A shared locus cannot move anyone, so it is given its posterior mean and not a draw.
    """
    n_chains, n_populations, _ = counts.shape
    n_alleles, n_loci = chunk.locus.size, chunk.allele_start.size - 1
    totals, shapes = np.zeros(n_alleles, np.float32), np.empty((1, n_alleles), np.float32)
    for k in range(n_populations):
        for allele in range(n_alleles):
            totals[allele] += np.float32(counts[0, k, allele])
            shapes[0, allele] = totals[allele] + pseudocounts[allele]
    pooled, log_pooled = posterior_means(shapes, chunk.locus)[0], np.empty(n_alleles, np.float32)
    for allele in range(n_alleles):
        log_pooled[allele] = maths.log(pooled[allele])
    excluded, free, n_variable, any_excluded = (
        drift.excluded[visit.first_locus :][:n_loci],
        np.empty(n_loci, np.bool_),
        0,
        False,
    )
    for locus in range(n_loci):
        free[locus] = (chunk.allele_start[locus + 1] - chunk.allele_start[locus] > 1) & ~excluded[locus]
        n_variable, any_excluded = n_variable + free[locus], any_excluded | excluded[locus]

    result = np.empty((n_chains, n_populations, n_alleles), np.float32)
    means = np.empty((n_populations, n_alleles), np.float32)
    for chain in range(n_chains):
        stream, parameters = open_stream(visit.keys[chain], visit.sweep, visit.chunk), drift.parameters[chain]
        informative = drift.informative[chain, visit.first_locus : visit.first_locus + n_loci]
        ancestral = drift.ancestral[chain, visit.first_allele : visit.first_allele + n_alleles]
        share, concentration = parameters[SHARE], parameters[CONCENTRATION]
        jump(
            stream,
            chunk,
            counts[chain],
            totals,
            pooled,
            pseudocounts,
            share,
            concentration,
            free,
            informative,
            ancestral,
        )

        chosen = select(chunk, counts[chain], pseudocounts, informative)
        own_ancestral, shapes = np.empty(chosen.alleles.size, np.float32), chosen.counts
        for i in range(own_ancestral.size):
            own_ancestral[i] = ancestral[index(chosen.alleles[i])]
        for k in range(n_populations):
            for i in range(own_ancestral.size):
                shapes[k, i] += np.float32(concentration) * own_ancestral[i]
        drawn = log_dirichlets(stream, shapes, chosen.owner)
        _fill_in(log_pooled, chosen, drawn, result[chain])
        report[chain, LOG_LIKELIHOOD] = genotype_log_likelihood(result[chain], counts[chain])
        report[chain, INFORMATIVE], report[chain, VARIABLE] = chosen.loci.size, n_variable
        report[chain, CONCENTRATION_LOG_RATIO] = _concentration_log_ratio(
            chosen, own_ancestral, drawn, parameters
        )
        if visit.keep:
            _fill_in(pooled, chosen, posterior_means(shapes, chosen.owner), means)
            if any_excluded:
                _own_means(select(chunk, counts[chain], pseudocounts, excluded), means)
            add_to_sums(means, frequency_sums[chain], visit.first_allele)
            for locus in range(n_loci):
                drift.times_informative[chain, index(visit.first_locus + locus)] += informative[locus]
    return result


@kernel
def update_drift(keys: U64, sweep: int, prior: DriftPrior, report: F64, parameters: F64) -> None:
    """Draw the share, decide on the proposed θ, and propose the next. report is summed over chunks."""
    shapes, owner = np.empty((1, 2), np.float32), np.zeros(2, np.int32)
    for chain in range(keys.size):
        stream, own = open_stream(keys[chain], sweep, wide(DRIFT_SITE)), parameters[chain]
        informative, variable = report[chain, INFORMATIVE], report[chain, VARIABLE]
        shapes[0, 0], shapes[0, 1] = prior.share_a + informative, prior.share_b + variable - informative
        own[SHARE] = min(max(math.exp(log_dirichlets(stream, shapes, owner)[0, 0]), 1e-9), 1 - 1e-9)
        now = (math.log(own[CONCENTRATION]) - prior.log_concentration_mean) / prior.log_concentration_sd
        then = (
            math.log(own[PROPOSED_CONCENTRATION]) - prior.log_concentration_mean
        ) / prior.log_concentration_sd
        if accept(stream, report[chain, CONCENTRATION_LOG_RATIO] + (now * now - then * then) / 2):
            own[CONCENTRATION] = own[PROPOSED_CONCENTRATION]
        # The best step depends on how many loci are informative, which the proposal may not know.
        step = 2 / math.sqrt(variable + 1) * 10 ** uniform(stream)
        own[PROPOSED_CONCENTRATION] = own[CONCENTRATION] * math.exp(min(step, 2.0) * normal(stream))
