"""Many sweeps in one call, for independent frequencies and no labels: STRUCTURE's model without admixture.

On small data Python would take longer over a sweep than its steps do. They are the same kernels, in the same
order, so the draws are those of sweeps made one at a time.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.typed import List

from popstrata_kernels.arrays import F32, F64, I16, U64, Bool
from popstrata_kernels.bits import wide
from popstrata_kernels.counts import Chunk, count_alleles
from popstrata_kernels.frequencies import Visit, draw_independent
from popstrata_kernels.jit import allocating, kernel
from popstrata_kernels.membership import (
    add_log_odds,
    draw_populations,
    draw_sizes,
    overlap_with_past,
    weigh_populations,
)
from popstrata_kernels.recording import add_memberships


class Group(NamedTuple):
    """Some chains. The first axis of every array is the chain."""

    keys: U64
    populations: I16
    masks: U64
    log_sizes: F32
    weights: F32
    label_chances: F32
    statistics: F64
    log_likelihood: F64
    frequency_sums: F64
    membership_sums: F64
    overlap: F64
    records: F64  # [chain, sweep, 1 + statistic] ln L and the statistics, written on kept sweeps


class Plan(NamedTuple):
    first_sweep: int
    keeps: Bool  # [sweep]
    pseudocount: float
    size_prior: F64  # empty if the sizes are held still
    renumbers: bool


@kernel
def list_chunk(chunk: Chunk) -> Any:
    """A list that kernels can read. Made in Python, it would be compiled anew in every process."""
    chunks = List()
    chunks.append(chunk)
    return chunks


@kernel
def append_chunk(chunks: Any, chunk: Chunk) -> None:
    chunks.append(chunk)


@allocating
def _sweep(chunks: Any, plan: Plan, step: int, group: Group, log_odds: F64, common: F64) -> None:
    sweep, n_chains, first = plan.first_sweep + step, group.keys.size, wide(0)
    own, first_locus, first_allele = np.empty(n_chains), 0, 0
    log_odds.fill(0)
    common.fill(0)
    group.log_likelihood.fill(0)
    for number, chunk in enumerate(chunks):
        visit = Visit(group.keys, sweep, plan.keeps[step], number, first_locus, first_allele)
        counts = count_alleles(chunk, group.masks)
        drawn = draw_independent(chunk, counts, visit, plan.pseudocount, group.frequency_sums, own)
        add_log_odds(chunk, drawn, log_odds[0], common[0])
        for chain in range(n_chains):
            group.log_likelihood[chain] += own[chain]
        first_locus += chunk.allele_start.size - 1
        first_allele += chunk.locus.size
    if plan.size_prior.size:
        draw_sizes(group.keys, sweep, plan.size_prior, group.masks, group.log_sizes)
    weigh_populations(first, n_chains, log_odds, common, group.log_sizes, group.weights)
    draw_populations(
        first,
        n_chains,
        group.keys,
        sweep,
        group.weights,
        group.label_chances,
        group.populations,
        group.masks,
        group.statistics,
    )


@allocating
def _record(group: Group, step: int) -> None:
    add_memberships(group.weights, group.membership_sums)
    for chain in range(group.keys.size):
        group.records[chain, step, 0] = group.log_likelihood[chain]
        for i in range(group.statistics.shape[1]):
            group.records[chain, step, 1 + i] = group.statistics[chain, i]


@kernel
def run_sweeps(chunks: Any, plan: Plan, group: Group, log_odds: F64, common: F64, paused_at: int) -> int:
    """Make the plan's sweeps, and return -1. log_odds and common are room to work in.

    If populations may have switched numbers, it returns the step early, before recording it. Renumber them,
    and call again with that as `paused_at`, which is -1 at first.
    """
    if paused_at >= 0:
        _record(group, paused_at)
    for step in range(paused_at + 1, plan.keeps.size):
        _sweep(chunks, plan, step, group, log_odds, common)
        if plan.keeps[step]:
            if plan.renumbers and overlap_with_past(group.weights, group.membership_sums, group.overlap):
                return step
            _record(group, step)
    return -1
