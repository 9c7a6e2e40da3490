"""Reversible jumps of loci between shared and drifted frequencies. drift.py describes the model.

The populations' frequencies are integrated out, and a locus is visited about as often as its jump could
succeed.
"""

import math
from typing import NamedTuple

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I32, I64, U64, Bool
from popstrata_kernels.bits import index, opaque
from popstrata_kernels.counts import Chunk
from popstrata_kernels.jit import allocating, inlined, subroutine
from popstrata_kernels.random import (
    log_gammas,
    normalise_logs,
    uniform,
    uniforms,
)
from popstrata_kernels.segments import sum_by_owner

_RAREST_BIRTH, _RAREST_DEATH = np.float32(0.02), np.float32(0.1)
_PROPOSAL_FLATTENING = np.float32(0.85)
_ALLELES_REDRAWN = 3


class Selection(NamedTuple):
    """Some of a chunk's loci, side by side so that loops over them are vectorised."""

    loci: I64
    alleles: I64
    owner: I32  # [allele] its place in `loci`
    counts: F32  # [population, allele]
    pseudocounts: F64  # [allele]


@allocating
def select(chunk: Chunk, counts: I32, pseudocounts: F32, chosen: Bool) -> Selection:
    loci, n_loci = np.empty(chosen.size + 1, np.int64), 0
    for locus in range(chosen.size):
        loci[index(n_loci)] = locus
        n_loci += chosen[locus]
    room, n_alleles = chunk.locus.size, 0
    alleles, owner, prior = np.empty(room, np.int64), np.empty(room, np.int32), np.empty(room)
    for i in range(n_loci):
        allele, end = chunk.allele_start[index(loci[i])], chunk.allele_start[index(loci[i] + 1)]
        while allele < end:
            place = index(n_alleles)
            alleles[place], owner[place], prior[place] = allele, i, pseudocounts[index(allele)]
            allele, n_alleles = opaque(allele + 1), n_alleles + 1
    selected = np.empty((counts.shape[0], n_alleles), np.float32)
    for k in range(counts.shape[0]):
        for i in range(n_alleles):
            selected[k, i] = counts[k, index(alleles[i])]
    return Selection(loci[:n_loci], alleles[:n_alleles], owner[:n_alleles], selected, prior[:n_alleles])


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


@inlined
def _either(first: bool, if_first: float, otherwise: float) -> float:
    """With no branch to guess wrongly."""
    return (otherwise, if_first)[index(first)]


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
def _log_weights(chosen: Selection, log_ancestral: F32, proposal: F32, concentration: float) -> F64:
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
def _log_weight_offsets(chosen: Selection, proposal: F32, concentration: float) -> F64:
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
    stream: U64, chunk: Chunk, chosen: Selection, proposal: F32, log_current: F32, informative: Bool
) -> F32:
    """Draw ln q from Dirichlet(proposal). Of many alleles only a few are redrawn, or none would pass."""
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
def jump(
    stream: U64,
    chunk: Chunk,
    counts: I32,
    totals: F32,
    pooled: F32,
    pseudocounts: F32,
    share: float,
    concentration: float,
    free: Bool,
    informative: Bool,
    ancestral: F32,
) -> None:
    """Visit some loci. An informative one redraws q and then tries to die; any other tries to be born."""
    odds = _rough_odds(chunk, counts, totals, pooled, share, concentration)
    noise, visited = uniforms(stream, odds.size), np.empty(odds.size, np.bool_)
    for locus in range(odds.size):
        birth, death = _birth_chance(odds[locus]), _death_chance(odds[locus])
        visited[locus] = free[locus] & (noise[locus] <= (death if informative[locus] else birth))
    chosen = select(chunk, counts, pseudocounts, visited)
    n_alleles = chosen.alleles.size

    # A population's copies of an allele say no more about q than its drift allows.
    proposal, log_current = np.empty(n_alleles, np.float32), np.empty(n_alleles, np.float32)
    prior_counts = np.empty(n_alleles, np.float32)
    for i in range(n_alleles):
        log_current[i], prior_counts[i] = (
            ancestral[index(chosen.alleles[i])],
            pooled[index(chosen.alleles[i])],
        )
    for i in range(n_alleles):
        log_current[i], proposal[i] = maths.log(log_current[i]), chosen.pseudocounts[i]
        prior_counts[i] *= np.float32(concentration)
    for k in range(counts.shape[0]):
        for i in range(n_alleles):
            copies, prior_count = chosen.counts[k, i], prior_counts[i]
            proposal[i] += (
                _PROPOSAL_FLATTENING * copies * (prior_count + np.float32(1)) / (prior_count + copies)
            )
    log_fresh = _propose_ancestral(stream, chunk, chosen, proposal, log_current, informative)
    fresh = _log_weights(chosen, log_fresh, proposal, concentration)
    current = _log_weights(chosen, log_current, proposal, concentration)
    offsets = _log_weight_offsets(chosen, proposal, concentration)

    log_noise, take_fresh = uniforms(stream, 2 * chosen.loci.size), np.empty(chosen.loci.size, np.bool_)
    for i in range(log_noise.size):
        log_noise[i] = maths.log(log_noise[i])
    own_odds, log_prior_odds = np.empty(chosen.loci.size, np.float32), math.log(share / (1 - share))
    for i in range(own_odds.size):
        own_odds[i] = odds[index(chosen.loci[i])]
    for i in range(own_odds.size):
        offsets[i] += log_prior_odds + maths.log(_death_chance(own_odds[i]) / _birth_chance(own_odds[i]))
    for i in range(chosen.loci.size):
        locus = index(chosen.loci[i])
        was = informative[locus]
        take_fresh[i] = (not was) | (log_noise[index(2 * i)] < fresh[i] - current[i])
        birth = _either(take_fresh[i], fresh[i], current[i]) + offsets[i]
        informative[locus] = was ^ (log_noise[index(2 * i + 1)] < birth * (1 - 2 * was))
    for i in range(n_alleles):
        log_current[i] = _either(take_fresh[index(chosen.owner[i])], log_fresh[i], log_current[i])
    for i in range(n_alleles):
        log_current[i] = maths.exp(log_current[i])
    for i in range(n_alleles):
        ancestral[index(chosen.alleles[i])] = log_current[i]
