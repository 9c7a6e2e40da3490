"""Genotypes [individual, locus] with relatives, clines and linkage, which the simulator does not make."""

import numpy as np
from scipy.special import expit
from scipy.stats import chi2


def draw_labels(rng, log_odds):
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


def siblings(rng, n_families, size, frequencies):
    n_loci = len(frequencies)
    parents = rng.random((4, n_families, 1, n_loci)) < frequencies
    first, second = rng.integers(2, size=(2, n_families, size, n_loci), dtype=bool)
    children = np.where(first, *parents[:2]).astype(np.int8) + np.where(second, *parents[2:])
    return children.reshape(-1, n_loci)


def linked(rng, n_individuals, n_loci, persistence=0.93):
    """Each allele copies the one before with this chance."""
    copies = rng.random((n_loci, 2, n_individuals)) < 0.3
    for locus in range(1, n_loci):
        copies[locus] = np.where(rng.random(copies.shape[1:]) < persistence, copies[locus - 1], copies[locus])
    return copies.sum(axis=1, dtype=np.int8).T


def assert_calibrated(p):
    """The mean chi-square of independent loci is 1, within four standard errors."""
    p = p.dropna()
    assert abs(chi2.isf(p, 1).mean() - 1) < 4 * np.sqrt(2 / len(p))


def assert_inflated(p):
    assert chi2.isf(p.dropna(), 1).mean() > 1.4
