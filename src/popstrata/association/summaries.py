"""From the tests of alleles to one row a locus, and to figures for the whole scan."""

import math

import numpy as np
from scipy.special import chdtri, ndtri_exp

from popstrata.association import pvalues
from popstrata.association.loci import Alleles
from popstrata.gathering import ranges
from popstrata.genotypes import offsets
from popstrata_kernels.arrays import F64, I64, Array

_SMALLEST_P = 1e-300
_COMMON, _FEWEST_FOR_INFLATION = 0.05, 200


def probabilities(logs: Array) -> F64:
    return np.maximum(np.exp(logs, dtype=np.float64), _SMALLEST_P)


def by_locus(alleles: Alleles, loci: I64) -> tuple[I64, dict[str, Array]]:
    """Each locus's effect allele, by its number there, and its columns of the table.

    A locus with many alleles has the effects of its strongest, and p-values that combine them all.
    """
    tests, counts = alleles.tests, np.diff(alleles.row_start)[loci]
    rows, starts = ranges(alleles.row_start[loci], counts), offsets(counts)[:-1]
    strength = np.fmin.reduce(tests.log_p[rows], axis=1)
    # The commonest allele yields to another that says nearly the same.
    strength[starts] += 1
    best = rows[np.lexsort((strength, np.repeat(starts, counts)))[starts]]
    log_p = pvalues.cauchy(tests.log_p[rows], starts)
    columns: dict[str, Array] = {
        "frequency": alleles.frequencies[best, 0],
        "n": np.rint(alleles.sizes[best]).astype(np.int64),
        "beta": tests.effects[best, 0],
        "se": tests.errors[best, 0],
        "p": probabilities(log_p[:, 0]),
        "neg_log10_p": np.abs(log_p[:, 0]) / math.log(10),
        "p_any": probabilities(pvalues.cauchy(tests.log_p_any[rows], starts)),
        "p_het": probabilities(pvalues.cauchy(tests.log_p_differ[rows], starts)),
    }
    each = {
        "p": probabilities(log_p),
        "beta": tests.effects[best],
        "se": tests.errors[best],
        "frequency": alleles.frequencies[best],
    }
    columns |= {
        f"{name}_pop{k}": values[:, k] for name, values in each.items() for k in range(1, log_p.shape[1])
    }
    return best - alleles.row_start[loci] + (counts == 1), columns


def combined(alleles: Alleles) -> F64:
    """[locus] the logarithm of p_any."""
    return pvalues.cauchy(alleles.tests.log_p_any, alleles.row_start[:-1])


def inflation(alleles: Alleles) -> float | None:
    """The median chi-square of common alleles over its expectation, if there are enough of them."""
    log_p = alleles.tests.log_p[np.abs(alleles.frequencies[:, 0] - 0.5) <= 0.5 - _COMMON, 0]
    log_p = log_p[~np.isnan(log_p)]
    if len(log_p) < _FEWEST_FOR_INFLATION:
        return None
    return round(float(ndtri_exp(np.median(log_p) - math.log(2)) ** 2 / chdtri(1, 0.5)), 3)
