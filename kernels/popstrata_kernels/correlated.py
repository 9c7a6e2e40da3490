"""Frequencies that are Dirichlet(c · base), with a concentration c for each population.

In the F-model (Falush, Stephens and Pritchard 2003) the base is the ancestral frequencies q ~ Dirichlet(λ).
They are updated with the populations' frequencies integrated out: each locus's alleles are paired at random,
and each pair shares out its total anew.
"""

import math

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I32, I64, U64
from popstrata_kernels.bits import index
from popstrata_kernels.concentration import concentration_of, floored
from popstrata_kernels.counts import Chunk
from popstrata_kernels.frequencies import Visit, draw_posterior
from popstrata_kernels.jit import allocating, kernel
from popstrata_kernels.random import below, log_gammas, open_stream, uniforms

LOG_LIKELIHOOD, ANCESTRAL_SCORE, SCORES = 0, 1, 2
"""Columns of a chunk's report: ln L, the sum of ln q, and each population's sum of base · ln(frequency)."""

# A proposal narrower than its target would never leave the tails.
_FLATTENING = 0.85
_RAREST = 1e-290


@allocating
def _pair_up(stream: U64, allele_start: I64) -> I64:
    """Allele slots, with each pair side by side. A locus with an odd number of alleles leaves one out."""
    paired, count = np.empty(allele_start[-1], np.int64), 0
    for locus in range(allele_start.size - 1):
        first, n_alleles = allele_start[locus], allele_start[locus + 1] - allele_start[locus]
        for i in range(n_alleles):
            place = index(count + (below(stream, i + 1) if n_alleles > 2 else i))
            paired[index(count + i)] = paired[place]
            paired[place] = first + i
        count += n_alleles - n_alleles % 2
    return paired[:count]


@allocating
def _assess(ancestral: F64, counts: F32, concentrations: F64, pseudocount: float) -> tuple[F64, F32]:
    """Each allele's share of the log posterior of its pair's log odds, and of a beta fitted to it here."""
    size, half, one = ancestral.size, np.float32(0.5), np.float32(1)
    log_target, shapes = np.empty(size), np.empty(size, np.float32)
    slope, weight = np.full(size, np.float32(pseudocount)), np.full(size, np.float32(pseudocount))
    for i in range(size):
        log_target[i] = pseudocount * maths.log(ancestral[i])
    for k in range(counts.shape[0]):
        own, concentration = counts[k], concentrations[k]
        for i in range(size):
            prior = concentration * floored(ancestral[i])
            log_target[i] += maths.log_gamma(prior + own[i]) - maths.log_gamma(prior)
        for i in range(size):
            # The first two derivatives of that, with integrals for the sums over all copies but the first.
            shape = np.float32(concentration * floored(ancestral[i]))
            seen, more = min(own[i], one), max(own[i] - one, np.float32(0)) / (shape + half)
            slope[i] += seen + shape * maths.log(one + more)
            weight[i] += seen + shape * more / (one + more) * shape / (shape + half)
    for i in range(size):
        other = index(i ^ 1)
        share = np.float32(ancestral[i] / (ancestral[i] + ancestral[other]))
        fitted = slope[i] + share * (weight[i] - slope[i] + weight[other] - slope[other])
        shapes[i] = np.float32(_FLATTENING) * max(fitted, half * weight[i])
    return log_target, shapes


@allocating
def _log_proposals(shapes: F32, ancestral: F64) -> F64:
    """Each allele's share of the beta's log density of its pair's log odds."""
    result = np.empty(shapes.size)
    for i in range(shapes.size):
        other, own = index(i ^ 1), np.float64(shapes[i])
        log_share = maths.log(ancestral[i] / (ancestral[i] + ancestral[other]))
        result[i] = own * log_share - maths.log_gamma(own) + 0.5 * maths.log_gamma(own + shapes[other])
    return result


@allocating
def _update_ancestral(
    stream: U64, chunk: Chunk, counts: I32, concentrations: F64, pseudocount: float, ancestral: F64
) -> None:
    paired = _pair_up(stream, chunk.allele_start)
    size = paired.size
    now, own_counts = np.empty(size), np.empty((counts.shape[0], size), np.float32)
    for i in range(size):
        now[i] = ancestral[index(paired[i])]
    for k in range(counts.shape[0]):
        for i in range(size):
            own_counts[k, i] = counts[k, index(paired[i])]
    log_now, forward = _assess(now, own_counts, concentrations, pseudocount)
    draws, tried = log_gammas(stream, forward), np.empty(size)
    for i in range(0, size, 2):
        odds = math.exp(min(max(np.float64(draws[i]) - draws[i + 1], -700.0), 700.0))
        second = (now[i] + now[i + 1]) / (1 + odds)
        tried[i], tried[i + 1] = max(second * odds, _RAREST), max(second, _RAREST)
    log_tried, backward = _assess(tried, own_counts, concentrations, pseudocount)
    there, back = _log_proposals(forward, tried), _log_proposals(backward, now)
    noise = uniforms(stream, size // 2)
    for i in range(size):
        log_tried[i] += back[i] - there[i] - log_now[i]
    for i in range(0, size, 2):
        possible = min(tried[i], tried[i + 1]) > _RAREST
        if possible and maths.log(noise[i // 2]) < log_tried[i] + log_tried[i + 1]:
            ancestral[index(paired[i])], ancestral[index(paired[i + 1])] = tried[i], tried[i + 1]


@kernel
def draw_around(
    chunk: Chunk,
    counts: I32,
    visit: Visit,
    log_concentrations: F64,
    ancestral: F64,
    log_lambdas: F64,
    frequency_sums: F64,
    report: F64,
) -> F32:
    """Draw log frequencies [chain, population, allele], and fill report[chain, column].

    ancestral[chain, allele of any chunk] is updated first. If it is empty, the base is all ones.
    """
    n_chains, n_populations, _ = counts.shape
    n_alleles = chunk.locus.size
    result = np.empty((n_chains, n_populations, n_alleles), np.float32)
    shapes, base = np.empty((n_populations, n_alleles), np.float32), np.ones(n_alleles)
    concentrations, logs = np.empty(n_populations), np.zeros(n_alleles, np.float32)
    for chain in range(n_chains):
        stream = open_stream(visit.keys[chain], visit.sweep, visit.chunk)
        for k in range(n_populations):
            concentrations[k] = concentration_of(log_concentrations[chain, k])
        if ancestral.size:
            own = ancestral[chain, visit.first_allele : visit.first_allele + n_alleles]
            _update_ancestral(
                stream, chunk, counts[chain], concentrations, math.exp(log_lambdas[chain, 0]), own
            )
            for allele in range(n_alleles):
                base[allele], logs[allele] = floored(own[allele]), maths.log(own[allele])
        for k in range(n_populations):
            for allele in range(n_alleles):
                shapes[k, allele] = concentrations[k] * base[allele]
        report[chain, LOG_LIKELIHOOD] = draw_posterior(
            stream, chunk, counts[chain], visit, shapes, frequency_sums[chain], result[chain]
        )
        report[chain, ANCESTRAL_SCORE] = maths.total(logs)
        for k in range(n_populations):
            report[chain, SCORES + k] = maths.dot(base, result[chain, k])
    return result
