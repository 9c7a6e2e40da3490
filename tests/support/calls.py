"""Random calls[locus, copy, individual], whose alleles are numbered as packing would number them."""

import numpy as np
from hypothesis import strategies as st

from popstrata_kernels.planes import ABSENT, MISSING

# Hypothesis favours small and repeated values, so arrays come from a seed and not from its own draws.
generators = st.integers(0, 2**32).map(np.random.default_rng)
sample_sizes = st.sampled_from([37, 65, 130, 64, 63, 200, 5, 2, 1])


def by_falling_count(calls):
    result = np.array(calls, np.int8)
    for locus in result:
        called = locus >= 0
        order = np.argsort(-np.bincount(locus[called]), kind="stable")
        locus[called] = np.argsort(order)[locus[called]]
    return result


def random_calls(rng, n_individuals, alleles, ploidy=2, missing=0.0, evenness=2.0):
    """A locus for each number in `alleles`. Whole calls go missing."""
    calls = np.array(
        [rng.choice(n, (ploidy, n_individuals), p=rng.dirichlet([evenness] * n)) for n in alleles]
    )
    lost = rng.random((len(calls), 1, n_individuals)) < missing
    return by_falling_count(np.where(lost, MISSING, calls))


def made_rarer(rng, calls, kept):
    """Keeps only this share of the copies of minor alleles."""
    return by_falling_count(np.where((calls > 0) & (rng.random(calls.shape) > kept), 0, calls))


@st.composite
def awkward_calls(draw, most_loci=30):
    """Any ploidy, mixed ploidy, missing and half-missing calls, and loci with no allele, one or many."""
    rng, n_individuals = draw(generators), draw(sample_sizes)
    ploidy = draw(st.sampled_from([2, 2, 1, 3, 4, 7]))
    alleles = rng.choice([1, 2, 2, 2, 3, 5, 20], rng.integers(1, most_loci + 1))
    calls = random_calls(rng, n_individuals, alleles, ploidy, evenness=rng.choice([0.4, 3]))
    for locus in calls:
        lost = rng.random(locus.shape if rng.random() < 0.5 else (1, n_individuals))
        locus[:] = np.where(lost < rng.choice([0, 0.15, 1], p=[0.55, 0.4, 0.05]), MISSING, locus)
        if rng.random() < 0.25:
            own_ploidy = rng.integers(1, ploidy + 1, rng.choice([1, n_individuals]))
            locus[:] = np.where(np.arange(ploidy)[:, None] < own_ploidy, locus, ABSENT)
    return by_falling_count(calls)


def random_labels(rng, n_individuals):
    return rng.choice(np.array([1, 0, -1], np.int8), n_individuals, p=[0.4, 0.45, 0.15])


def random_chromosomes(rng, n_loci):
    """Where each of one to three chromosomes starts, and where the last ends."""
    return np.unique([0, *rng.integers(n_loci, size=rng.integers(3)), n_loci])
