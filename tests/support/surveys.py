"""Genotypes with known linkage and kinship, as calls[locus, copy, individual], and their surveys."""

import numpy as np

from popstrata.survey import survey
from popstrata_kernels.planes import MISSING
from tests.support.memory import source_of, stream_of


def surveyed(calls, chromosomes=None, **options):
    """`chromosomes` gives each one's name and number of loci."""
    chromosomes = chromosomes or {"1": len(calls)}
    source = source_of(calls, np.cumsum([0, *chromosomes.values()]))
    return survey(stream_of(source), list(chromosomes), **options)


def drawn(rng, frequencies, n_individuals, ploidy=2):
    """frequencies is [locus] or [locus, individual]."""
    chances = frequencies.reshape(len(frequencies), 1, -1)
    return (rng.random((len(chances), ploidy, n_individuals), np.float32) < chances).astype(np.int8)


def common(rng, n_loci, n_individuals, ploidy=2):
    return drawn(rng, rng.uniform(0.15, 0.5, n_loci), n_individuals, ploidy)


def structured(rng, n_loci, n_individuals, fst, admixed=False):
    shared = rng.uniform(0.05, 0.95, (n_loci, 1))
    own = rng.beta(shared * (1 - fst) / fst, (1 - shared) * (1 - fst) / fst, (n_loci, 3))
    ancestry = rng.dirichlet([0.3 if admixed else 1e-3] * 3, n_individuals)
    return drawn(rng, own @ ancestry.T, n_individuals)


def with_gaps(rng, calls, share):
    return np.where(rng.random((len(calls), 1, calls.shape[2])) < share, MISSING, calls).astype(np.int8)


def doses(calls):
    return np.where((calls < 0).any(axis=1), -1, (calls > 0).sum(axis=1))


def mate(rng, calls, child, *parents):
    for copy, parent in enumerate(parents):
        calls[:, copy, child] = calls[np.arange(len(calls)), rng.integers(2, size=len(calls)), parent]
