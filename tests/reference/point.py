"""The admixture likelihood and its EM algorithm, on dense counts.

Proportions are [population, individual], and frequencies are [population, allele].
"""

import numpy as np


def allele_counts(calls):
    """counts[allele, individual] of the alleles that were seen, and each allele's locus."""
    alleles = [(locus, allele) for locus, own in enumerate(calls) for allele in np.unique(own[own >= 0])]
    counts = [(calls[locus] == allele).sum(axis=0) for locus, allele in alleles]
    return np.reshape(counts, (-1, calls.shape[2])), np.array([locus for locus, _ in alleles], int)


def log_likelihood(counts, proportions, frequencies):
    return (counts * np.log(frequencies.T @ proportions + (counts == 0))).sum()


def _ratios(counts, proportions, frequencies):
    return counts / (frequencies.T @ proportions + (counts == 0))


def slopes(counts, proportions, frequencies):
    """In the proportions, each on its own."""
    return frequencies @ _ratios(counts, proportions, frequencies)


def locus_totals(values, locus):
    """values[population, allele], summed over each allele's locus."""
    return values @ (locus[:, None] == locus)


def em_frequencies(counts, locus, proportions, frequencies):
    expected = frequencies * (proportions @ _ratios(counts, proportions, frequencies).T)
    return expected / locus_totals(expected, locus)


def em_proportions(counts, proportions, frequencies):
    expected = proportions * slopes(counts, proportions, frequencies) + 1e-300
    return expected / expected.sum(axis=0)
