"""Membership log-likelihoods (eq. 10) and the draw of memberships (eq. 17).

Only log-odds against each chain's first population are summed: lane chain · (K - 1) + k - 1 is population k.
"""

import math

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I16, U64
from popstrata_kernels.bits import count_common, index, pack_flags, wide
from popstrata_kernels.counts import Chunk
from popstrata_kernels.jit import kernel
from popstrata_kernels.lanes import larger
from popstrata_kernels.product import add_product, add_sparse_product, on_grid
from popstrata_kernels.random import (
    MEMBERSHIP_SITE,
    SIZES_SITE,
    gumbel,
    log_dirichlets,
    open_stream,
    uniforms,
)

# Beyond this, float32 could no longer tell the other populations apart.
_LARGEST_LOG_ODDS = np.float32(1e4)
# Smaller weights become 0, which keeps slow subnormal numbers out of later products.
_SMALLEST_LOG_WEIGHT = np.float32(-36)


@kernel
def add_allele_scores(chunk: Chunk, scores: F32, sums: F64, common: F64) -> None:
    """Add each individual's total of scores[lane, allele slot] over its allele copies.

    The total is split into sums[vector, individual, lane in vector] and common[lane], which is everyone's.
    """
    n_vectors, _, width = sums.shape
    weights = np.zeros((n_vectors, chunk.slot.size + 32, width), np.float32)
    for lane in range(scores.shape[0]):
        vector, place = index(lane // width), index(lane % width)
        for plane in range(chunk.slot.size):
            change = scores[lane, index(chunk.slot[plane])] - scores[lane, index(chunk.major[plane])]
            weights[vector, index(chunk.place[plane]), place] = np.float32(chunk.copies[plane]) * change
        common[lane] += on_grid(maths.dot(chunk.implied, scores[lane]))
    add_product(chunk.tiles, weights, sums)
    add_sparse_product(chunk.entries, weights, sums)


@kernel
def add_log_odds(chunk: Chunk, log_frequencies: F32, sums: F64, common: F64) -> None:
    """Add a chunk's share of the log-odds, given log_frequencies[chain, population, allele]."""
    n_chains, n_populations, n_alleles = log_frequencies.shape
    scores = np.zeros((n_chains * (n_populations - 1), n_alleles + 1), np.float32)
    for chain in range(n_chains):
        for k in range(1, n_populations):
            lane = index(chain * (n_populations - 1) + k - 1)
            for allele in range(n_alleles):
                own = max(log_frequencies[chain, k, allele], -_LARGEST_LOG_ODDS)
                scores[lane, allele] = own - max(log_frequencies[chain, 0, allele], -_LARGEST_LOG_ODDS)
    add_allele_scores(chunk, scores, sums, common)


@kernel
def weigh_populations(first: int, last: int, sums: F64, common: F64, log_sizes: F32, weights: F32) -> None:
    """Set weights[chain, population, individual] to P(population | genotypes), for a range of chains.

    sums and common have a leading axis with one entry for each thread.
    """
    _, n_populations, n_individuals = weights.shape
    width = sums.shape[3]
    log_odds, best = np.empty((n_populations, n_individuals)), np.empty(n_individuals)
    scale = np.empty(n_individuals, np.float32)
    for chain in range(first, last):
        log_odds[:] = 0
        best[:] = -np.inf
        scale[:] = 0
        for k in range(n_populations):
            lane = chain * (n_populations - 1) + k - 1
            for thread in range(sums.shape[0] if k else 0):
                vector, place, shift = index(lane // width), index(lane % width), common[thread, lane]
                for n in range(n_individuals):
                    log_odds[k, n] += sums[thread, vector, n, place] + shift
            for n in range(n_individuals):
                log_odds[k, n] += log_sizes[chain, k]
                best[n] = larger(best[n], log_odds[k, n])
        own = weights[chain]
        for k in range(n_populations):
            for n in range(n_individuals):
                own[k, n] = log_odds[k, n] - best[n]
            for n in range(n_individuals):
                own[k, n] = maths.exp(own[k, n]) * np.float32(own[k, n] > _SMALLEST_LOG_WEIGHT)
                scale[n] += own[k, n]
        for k in range(n_populations):
            for n in range(n_individuals):
                own[k, n] /= scale[n]


@kernel
def fill_masks(populations: I16, masks: U64) -> None:
    """Set masks[population, word] from populations[individual]."""
    flags = np.zeros(64 * masks.shape[1], np.uint8)
    for k in range(masks.shape[0]):
        for n in range(populations.size):
            flags[n] = populations[n] == np.int16(k)
        pack_flags(flags.view(np.uint64), 0, masks[k].view(np.uint8))


@kernel
def draw_populations(
    first: int,
    last: int,
    keys: U64,
    sweep: int,
    weights: F32,
    label_chances: F32,
    populations: I16,
    masks: U64,
    statistics: F64,
) -> None:
    """Draw populations[chain, individual] in proportion to weights times label_chances.

    Both are [chain, population, individual], and weights is overwritten with the probabilities drawn from.
    statistics[chain] gets ln P(labels | genotypes), the number who moved, and each population's share.
    """
    _, n_populations, n_individuals = weights.shape
    evidence, drawn = np.empty(n_individuals, np.float32), np.empty(n_individuals, np.float32)
    for chain in range(first, last):
        own, chances = weights[chain], label_chances[chain]
        evidence[:] = 0
        drawn[:] = 0
        for k in range(n_populations):
            for n in range(n_individuals):
                own[k, n] *= chances[k, n]
                evidence[n] += own[k, n]
        rest = uniforms(open_stream(keys[chain], sweep, wide(MEMBERSHIP_SITE)), n_individuals)
        for k in range(n_populations):
            for n in range(n_individuals):
                own[k, n] /= evidence[n]
                # Rounding can leave some of the uniform unspent, so the last possible population takes it.
                drawn[n] = larger(drawn[n], np.float32(k) * np.float32((rest[n] > 0) & (own[k, n] > 0)))
                rest[n] -= own[k, n]
            statistics[chain, 2 + k] = maths.total(own[k]) / n_individuals
        moved = np.int32(0)
        for n in range(n_individuals):
            moved = np.int32(moved + (np.int16(drawn[n]) != populations[chain, n]))
            populations[chain, n] = np.int16(drawn[n])
        for n in range(n_individuals):
            evidence[n] = maths.log(evidence[n])
        statistics[chain, 0], statistics[chain, 1] = maths.total(evidence), moved
        fill_masks(populations[chain], masks[chain])


@kernel
def overlap_with_past(probabilities: F32, past: F64, overlap: F64) -> bool:
    """Set overlap[chain, now, before] for relabelling, and say whether any label may have switched."""
    n_chains, n_populations, _ = probabilities.shape
    doubt = False
    for chain in range(n_chains):
        for now in range(n_populations):
            for before in range(n_populations):
                overlap[chain, now, before] = maths.dot(probabilities[chain, now], past[chain, before])
        # A cycle of labels can gain only if one of its steps beats the mean of the two it joins.
        for now in range(n_populations):
            for before in range(n_populations):
                kept = (overlap[chain, now, now] + overlap[chain, before, before]) / 2
                doubt |= overlap[chain, now, before] > kept
    return doubt


@kernel
def draw_sizes(keys: U64, sweep: int, prior: F64, masks: U64, log_sizes: F32) -> None:
    """Draw log_sizes[chain, population], the populations' shares.

    Their prior is a mixture of symmetric Dirichlets. Each row of `prior` is a pseudocount and its weight.
    """
    n_chains, n_populations, _ = masks.shape
    shapes, owner = np.empty((1, n_populations), np.float32), np.zeros(n_populations, np.int32)
    for chain in range(n_chains):
        stream, everyone = open_stream(keys[chain], sweep, wide(SIZES_SITE)), 0.0
        for k in range(n_populations):
            shapes[0, k] = count_common(masks[chain, k], masks[chain, k])
            everyone += shapes[0, k]
        best, chosen = -np.inf, 0.0
        for i in range(prior.shape[0]):
            pseudocount, total = prior[i, 0], n_populations * prior[i, 0]
            score = (
                math.log(prior[i, 1]) + gumbel(stream) + math.lgamma(total) - math.lgamma(total + everyone)
            )
            for k in range(n_populations):
                score += math.lgamma(pseudocount + shapes[0, k]) - math.lgamma(pseudocount)
            if score > best:
                best, chosen = score, pseudocount
        for k in range(n_populations):
            shapes[0, k] += chosen
        drawn = log_dirichlets(stream, shapes, owner)
        for k in range(n_populations):
            log_sizes[chain, k] = drawn[0, k]
