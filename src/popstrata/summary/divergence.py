"""Fst between the inferred populations: Hudson's estimator, as a ratio of sums (Bhatia et al. 2013).

Posterior mean frequencies are shrunk together, and maximum-likelihood ones are noisy, so neither would do.
Frequencies are regressed on the memberships, and their sampling variance is taken off. Memberships that were
fitted to weak structure in the same loci still raise the result.
"""

import numpy as np

from popstrata.chunks import Block, Genotypes
from popstrata.relatedness import as_lanes
from popstrata_kernels.arrays import F64
from popstrata_kernels.relationship import allele_sums

_LARGEST_VARIANCE = 0.5  # of a frequency, over p (1 - p): that of two copies
_VALUES_AT_ONCE = 2**18


def _terms(sums: F64, grams: F64, locus: np.ndarray) -> F64:
    """The numerators and denominators of some loci, from sums[allele, population] and grams[locus, K, K]."""
    inverse = np.linalg.inv(grams + 1e-9 * np.eye(sums.shape[1]))
    variances = np.diagonal(inverse, axis1=1, axis2=2)
    usable = (variances <= _LARGEST_VARIANCE).astype(np.float64)
    frequencies = (inverse[locus] @ sums[..., None])[..., 0] * usable[locus]
    squares = np.array([np.bincount(locus, own**2, len(grams)) for own in frequencies.T]).T
    diversity = usable * (1 - squares).clip(0) / (1 - variances.clip(max=_LARGEST_VARIANCE))
    spread = np.sqrt(diversity)
    shared = frequencies.T @ frequencies - np.einsum("ljk,lj,lk->jk", inverse, spread, spread)
    own = (squares - variances * diversity).T @ usable
    return np.array([own + own.T - 2 * shared, 2 * (usable.T @ usable - shared)])


def fst(data: Genotypes, membership: F64, admixed: bool) -> F64:
    """[population, population], with NaN for a population that has too few members."""
    count = len(membership)
    left, right = np.triu_indices(count) if admixed else (np.arange(count), np.arange(count))
    columns = np.vstack([membership, membership[left] * membership[right]]) if admixed else membership
    lanes, totals = as_lanes(columns.T)
    parts = {}

    def visit(block: Block, _: int) -> None:
        chunk, terms = block.chunk, np.zeros((2, count, count))
        sums, step = allele_sums(chunk, lanes, totals)[:, :-1].T, max(_VALUES_AT_ONCE // count**2, 1)
        starts = np.unique(chunk.allele_start)
        for own in (starts[i : i + step + 1] for i in range(0, len(starts) - 1, step)):
            grams = np.zeros((len(own) - 1, count, count))
            alleles = sums[own[0] : own[-1]]
            copies = np.add.reduceat(alleles[:, -len(left) :], own[:-1] - own[0])
            grams[:, left, right] = grams[:, right, left] = copies
            terms += _terms(alleles[:, :count], grams, np.repeat(np.arange(len(grams)), np.diff(own)))
        parts[block.number] = terms

    data.each_chunk(visit, cost=20)
    numerators, denominators = np.sum([parts[number] for number in sorted(parts)], axis=0)
    result: F64 = numerators / np.where(denominators > 1e-6, denominators, np.nan)
    result[result > 1 + 1e-6] = np.nan
    np.fill_diagonal(result, 0)
    return result
