"""Allele frequencies that are either shared by all populations or drifted: a spike and slab over the F-model.

Every locus has ancestral frequencies q ~ Dirichlet(pseudocounts). With probability `share` it is informative, and each
population's frequencies are Dirichlet(θ q), where θ = (1 - F) / F (Falush, Stephens and Pritchard 2003).
Otherwise they all equal q, which is then integrated out. A locus changes state by a reversible jump with the
populations' frequencies integrated out, and is visited about as often as the jump could succeed.
"""

import math
from typing import NamedTuple

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I32, I64, U64, Bool
from popstrata_kernels.bits import index, wide
from popstrata_kernels.counts import Chunk
from popstrata_kernels.frequencies import (
    Visit,
    add_to_sums,
    genotype_log_likelihood,
    posterior_means,
)
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine
from popstrata_kernels.random import (
    DRIFT_SITE,
    accept,
    log_dirichlets,
    log_gammas,
    normal,
    normalise_logs,
    open_stream,
    uniform,
    uniforms,
)
from popstrata_kernels.segments import sum_by_owner

SHARE, CONCENTRATION, PROPOSED_CONCENTRATION = 0, 1, 2
"""Columns of Drift.parameters."""
LOG_LIKELIHOOD, INFORMATIVE, VARIABLE, CONCENTRATION_LOG_RATIO = 0, 1, 2, 3
"""Columns of a chunk's report."""

_RAREST_BIRTH, _RAREST_DEATH = np.float32(0.02), np.float32(0.1)
_PROPOSAL_FLATTENING = 0.85
_ALLELES_REDRAWN = 3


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


class _Selection(NamedTuple):
    """Some of a chunk's loci, side by side so that loops over them are vectorised."""

    loci: I64
    alleles: I64
    owner: I32  # [allele] its place in `loci`
    counts: F32  # [population, allele]
    pseudocounts: F64  # [allele]


@allocating
def _select(chunk: Chunk, counts: I32, pseudocounts: F32, chosen: Bool) -> _Selection:
    loci, n_loci = np.empty(chosen.size + 1, np.int64), 0
    place = np.empty(chosen.size, np.int32)
    for locus in range(chosen.size):
        loci[index(n_loci)], place[locus] = locus, n_loci
        n_loci += chosen[locus]
    alleles, n_alleles = np.empty(chunk.locus.size + 1, np.int64), 0
    for allele in range(chunk.locus.size):
        alleles[index(n_alleles)] = allele
        n_alleles += chosen[index(chunk.locus[allele])]
    owner, selected = np.empty(n_alleles, np.int32), np.empty((counts.shape[0], n_alleles), np.float32)
    prior = np.empty(n_alleles)
    for i in range(n_alleles):
        owner[i], prior[i] = place[index(chunk.locus[index(alleles[i])])], pseudocounts[index(alleles[i])]
    for k in range(counts.shape[0]):
        for i in range(n_alleles):
            selected[k, i] = counts[k, index(alleles[i])]
    return _Selection(loci[:n_loci], alleles[:n_alleles], owner, selected, prior)


@allocating
def _rough_odds(
    chunk: Chunk, counts: I32, totals: F32, pooled: F32, share: float, concentration: float
) -> F32:
    """Each locus's odds of being informative, from a normal approximation. They only steer the visits."""
    n_populations, n_loci = counts.shape[0], chunk.allele_start.size - 1
    all_copies = max(maths.total(totals), 1.0)
    penalty = -0.5 * (n_populations - 1) * math.log1p(all_copies / (n_loci * n_populations * concentration))
    evidence = np.full(totals.size, np.float32(penalty))
    for k in range(n_populations):
        size = np.float32(counts[k, :-1].sum() / all_copies)
        for allele in range(totals.size):
            expected = totals[allele] * size
            excess = np.float32(counts[k, allele]) - expected
            evidence[allele] += (
                np.float32(0.5) * excess * excess / (expected + np.float32(concentration) * pooled[allele])
            )
    odds = np.empty(n_loci, np.float32)
    sum_by_owner(evidence, chunk.locus, odds)
    for locus in range(n_loci):
        odds[locus] = maths.exp(odds[locus] + np.float32(math.log(share / (1 - share)) - penalty))
    return odds


@inlined
def _birth_chance(odds: np.float32) -> np.float32:
    return min(max(odds, _RAREST_BIRTH), np.float32(1))


@inlined
def _death_chance(odds: np.float32) -> np.float32:
    return min(max(np.float32(1) / odds, _RAREST_DEATH), np.float32(1))


@subroutine
def _add_log_gammas(values: F64, sign: float, sums: F64) -> None:
    for i in range(values.size):
        sums[i] += sign * maths.log_gamma(values[i])


@allocating
def _add_log_beta(shapes: F64, sign: float, owner: I32, sums: F64) -> None:
    """Add the logarithm of each locus's multivariate beta function."""
    by_allele, by_locus = np.zeros(shapes.size), np.empty(sums.size)
    sum_by_owner(shapes, owner, by_locus)
    _add_log_gammas(by_locus, -sign, sums)
    _add_log_gammas(shapes, sign, by_allele)
    for i in range(owner.size):
        sums[index(owner[i])] += by_allele[i]


@allocating
def _log_weights(chosen: _Selection, log_ancestral: F32, proposal: F32, concentration: float) -> F64:
    """ln of prior × likelihood / proposal of q at each locus, less the terms without q."""
    n_populations, n_alleles = chosen.counts.shape
    prior_counts, shapes, terms = np.empty(n_alleles), np.empty(n_alleles), np.empty(n_alleles)
    for i in range(n_alleles):
        prior_counts[i] = concentration * maths.exp(log_ancestral[i])
        terms[i] = (chosen.pseudocounts[i] - proposal[i]) * log_ancestral[i]
    _add_log_gammas(prior_counts, -float(n_populations), terms)
    for k in range(n_populations):
        for i in range(n_alleles):
            shapes[i] = prior_counts[i] + chosen.counts[k, i]
        _add_log_gammas(shapes, 1.0, terms)
    result = np.empty(chosen.loci.size)
    sum_by_owner(terms, chosen.owner, result)
    return result


@allocating
def _log_weight_offsets(chosen: _Selection, proposal: F32, concentration: float) -> F64:
    """What turns _log_weights into log Bayes factors against shared frequencies."""
    n_populations, n_alleles = chosen.counts.shape
    result = np.full(chosen.loci.size, n_populations * math.lgamma(concentration))
    pooled, copies = chosen.pseudocounts.copy(), np.empty(chosen.loci.size)
    for k in range(n_populations):
        sum_by_owner(chosen.counts[k], chosen.owner, copies)
        for i in range(copies.size):
            copies[i] += concentration
        _add_log_gammas(copies, -1.0, result)
        for i in range(n_alleles):
            pooled[i] += chosen.counts[k, i]
    _add_log_beta(pooled, -1.0, chosen.owner, result)
    for i in range(n_alleles):
        pooled[i] = proposal[i]
    _add_log_beta(pooled, 1.0, chosen.owner, result)
    return result


@allocating
def _propose_ancestral(
    stream: U64, chunk: Chunk, chosen: _Selection, proposal: F32, log_current: F32, informative: Bool
) -> F32:
    """Draw ln q from Dirichlet(proposal). Of many alleles only a few are redrawn, or none would be accepted."""
    fresh = log_gammas(stream, proposal)
    if chosen.alleles.size > _ALLELES_REDRAWN * chosen.loci.size:
        sums = np.empty(chosen.loci.size, np.float32)
        sum_by_owner(proposal, chosen.owner, sums)
        log_scale = log_gammas(stream, sums)
        for i in range(fresh.size):
            locus = chosen.loci[chosen.owner[i]]
            n_alleles = chunk.allele_start[locus + 1] - chunk.allele_start[locus]
            if informative[locus] and uniform(stream) * n_alleles > _ALLELES_REDRAWN:
                fresh[i] = log_current[i] + log_scale[chosen.owner[i]]
    normalise_logs(fresh.reshape(1, fresh.size), chosen.owner)
    return fresh


@allocating
def _jump(
    stream: U64,
    chunk: Chunk,
    counts: I32,
    totals: F32,
    pooled: F32,
    pseudocounts: F32,
    parameters: F64,
    free: Bool,
    informative: Bool,
    ancestral: F32,
) -> None:
    """Visit some loci. An informative one redraws q and then tries to die; any other tries to be born."""
    share, concentration = parameters[SHARE], parameters[CONCENTRATION]
    odds = _rough_odds(chunk, counts, totals, pooled, share, concentration)
    noise, visited = uniforms(stream, odds.size), np.empty(odds.size, np.bool_)
    for locus in range(odds.size):
        birth, death = _birth_chance(odds[locus]), _death_chance(odds[locus])
        visited[locus] = free[locus] & (noise[locus] <= (death if informative[locus] else birth))
    chosen = _select(chunk, counts, pseudocounts, visited)
    n_alleles = chosen.alleles.size

    # A population's copies of an allele say no more about q than its drift allows.
    proposal, log_current = np.empty(n_alleles, np.float32), np.empty(n_alleles, np.float32)
    for i in range(n_alleles):
        allele = index(chosen.alleles[i])
        log_current[i], proposal[i] = maths.log(ancestral[allele]), chosen.pseudocounts[i]
        prior_count = concentration * pooled[allele]
        for k in range(counts.shape[0]):
            proposal[i] += (
                _PROPOSAL_FLATTENING
                * chosen.counts[k, i]
                * (prior_count + 1)
                / (prior_count + chosen.counts[k, i])
            )
    log_fresh = _propose_ancestral(stream, chunk, chosen, proposal, log_current, informative)
    fresh = _log_weights(chosen, log_fresh, proposal, concentration)
    current = _log_weights(chosen, log_current, proposal, concentration)
    offsets = _log_weight_offsets(chosen, proposal, concentration)

    log_noise, take_fresh = uniforms(stream, 2 * chosen.loci.size), np.empty(chosen.loci.size, np.bool_)
    for i in range(log_noise.size):
        log_noise[i] = maths.log(log_noise[i])
    for i in range(chosen.loci.size):
        locus = index(chosen.loci[i])
        was = informative[locus]
        take_fresh[i] = (not was) | (log_noise[2 * i] < fresh[i] - current[i])
        balance = share / (1 - share) * _death_chance(odds[locus]) / _birth_chance(odds[locus])
        birth = (fresh[i] if take_fresh[i] else current[i]) + offsets[i] + maths.log(balance)
        informative[locus] = was ^ (log_noise[2 * i + 1] < (-birth if was else birth))
    for i in range(n_alleles):
        log_current[i] = log_fresh[i] if take_fresh[index(chosen.owner[i])] else log_current[i]
    for i in range(n_alleles):
        ancestral[index(chosen.alleles[i])] = maths.exp(log_current[i])


@allocating
def _concentration_log_ratio(
    chosen: _Selection, ancestral: F32, log_frequencies: F32, parameters: F64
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
def _fill_in(shared: F32, chosen: _Selection, drifted: F32, result: F32) -> None:
    for k in range(result.shape[0]):
        for allele in range(shared.size):
            result[k, allele] = shared[allele]
        for i in range(chosen.alleles.size):
            result[k, index(chosen.alleles[i])] = drifted[k, i]


@allocating
def _own_means(chosen: _Selection, means: F32) -> None:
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
        _jump(
            stream,
            chunk,
            counts[chain],
            totals,
            pooled,
            pseudocounts,
            parameters,
            free,
            informative,
            ancestral,
        )

        chosen = _select(chunk, counts[chain], pseudocounts, informative)
        own_ancestral, shapes = np.empty(chosen.alleles.size, np.float32), chosen.counts
        for i in range(own_ancestral.size):
            own_ancestral[i] = ancestral[index(chosen.alleles[i])]
        for k in range(n_populations):
            for i in range(own_ancestral.size):
                shapes[k, i] += np.float32(parameters[CONCENTRATION]) * own_ancestral[i]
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
                _own_means(_select(chunk, counts[chain], pseudocounts, excluded), means)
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
