"""What calls[locus, copy, individual] say, with alleles numbered by falling count."""

import numpy as np

from popstrata_kernels.classes import RARE_ALLELE_SHARE
from popstrata_kernels.planes import MISSING


def copies_at(locus):
    """[allele, individual] from one locus's calls."""
    return (locus == np.arange(locus.max() + 1)[:, None, None]).sum(axis=1)


def allele_copies(calls):
    """[allele of any locus, individual]"""
    return np.concatenate([copies_at(locus) for locus in calls])


def allele_loci(calls):
    return np.array([number for number, locus in enumerate(calls) for _ in copies_at(locus)], int)


def doses_at(locus):
    """Copies of any allele but the commonest, or -1 if a copy is missing."""
    return np.where((locus == MISSING).any(axis=0), -1, (locus > 0).sum(axis=0))


def classes_at(locus):
    """Genotypes numbered by dose, from 0 for no minor allele, or -1 if a copy is missing."""
    copies, doses = copies_at(locus), doses_at(locus)
    rare = copies.sum(axis=1)[1:] < RARE_ALLELE_SHARE * copies.sum()
    # The copies of pooled alleles are whatever the others leave of the dose.
    genotypes = [tuple(row) for row in np.vstack([doses, copies[1:][~rare]]).T.tolist()]
    minor = sorted({genotype for genotype in genotypes if genotype[0] > 0})
    return np.array([minor.index(genotype) + 1 if genotype[0] > 0 else genotype[0] for genotype in genotypes])


def standardised(calls, softening):
    """[individual, allele]: copies less their expectation, over the root of the softened frequency."""
    columns = [np.empty((0, calls.shape[2]))]
    for copies in map(copies_at, calls):
        totals = copies.sum(axis=1, keepdims=True)
        expected = totals / totals.sum() * copies.sum(axis=0)
        columns.append((copies - expected) / np.sqrt((totals + softening) / totals.sum()))
    return np.concatenate(columns).T
