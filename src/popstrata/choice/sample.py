"""Which individuals the tests use."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from popstrata.chunks import Block, Genotypes, to_mask
from popstrata_kernels.arrays import F64, I64, Bool
from popstrata_kernels.counts import count_alleles

_LARGE, _MOST_GROUPS, _FIXED = 0.1, 16, 0.25


def _diversities(data: Genotypes, groups: Bool) -> F64:
    """The gene diversity of each of groups[group, individual], summed over loci."""
    masks, found = to_mask(np.stack([groups, ~groups], axis=1)), {}

    def visit(block: Block, _: int) -> None:
        counts = count_alleles(block.chunk, masks)[:, 0, :-1].astype(float)
        totals, squares = (
            np.add.reduceat(own, block.chunk.allele_start[:-1], 1) for own in (counts, counts**2)
        )
        found[block.number] = np.sum((totals**2 - squares) / (totals**2).clip(1), axis=1)

    data.each_chunk(visit, cost=5)
    return sum((found[number] for number in sorted(found)), np.zeros(len(groups)))


def _in_fixed_populations(data: Genotypes, pairs: I64) -> Bool:
    """At diagnostic loci a species is one genotype. Unlike a family or a clone, it has no heterozygotes.

    So has an inbred line, but its replicates are seldom most of a sample.
    """
    size = data.n_individuals
    family = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (size, size)), directed=False)[1]
    sizes = np.bincount(family)
    large = (sizes >= _LARGE * size) & (sizes > 1)
    if 2 * sizes[large].sum() <= size:
        return np.zeros(size, bool)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
    diversities = _diversities(data, np.vstack([family == largest[:, None], np.ones(size, bool)]))
    fixed = largest[diversities[:-1] < _FIXED * diversities[-1]]
    return np.isin(family, fixed) & bool(2 * sizes[fixed] @ large[fixed] > size)


def unrelated(data: Genotypes, pairs: I64) -> Bool:
    """Leaves out one of each pair, first those who have the most relatives."""
    pairs = pairs[~_in_fixed_populations(data, pairs)[pairs[:, 0]]]
    kept, partners = (
        np.ones(data.n_individuals, bool),
        np.bincount(pairs.ravel(), minlength=data.n_individuals),
    )
    for first, second in pairs[np.argsort(-partners[pairs].max(axis=1), kind="stable")].tolist():
        if kept[first] and kept[second]:
            kept[first if partners[first] > partners[second] else second] = False
    return kept
