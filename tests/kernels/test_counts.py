"""Allele counts, and the frequencies that are drawn from them."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from popstrata.chunks import to_mask
from popstrata_kernels import drift
from popstrata_kernels.counts import count_alleles, index_planes
from popstrata_kernels.frequencies import Visit, draw_independent
from tests.reference.genotypes import allele_copies, allele_loci
from tests.support.calls import awkward_calls, generators
from tests.support.memory import chunk_of, planes_of

FIRST_LOCUS, FIRST_ALLELE = 2, 5


def random_members(rng, n_chains, n_populations, n_individuals):
    """[chain, population, individual], with some populations empty."""
    chances = rng.dirichlet([0.4] * n_populations)
    return (
        rng.choice(n_populations, (n_chains, 1, n_individuals), p=chances)
        == np.arange(n_populations)[:, None]
    )


def normalised(values, loci):
    return values / (values @ (loci == loci[:, None]))


def visit_of(n_chains):
    return Visit(np.arange(n_chains, dtype=np.uint64), 7, True, 1, FIRST_LOCUS, FIRST_ALLELE)


@settings(max_examples=60)
@given(awkward_calls(), generators, st.integers(1, 3), st.integers(1, 5))
def test_alleles_are_counted_by_population(calls, rng, n_chains, n_populations):
    # Planes run on past a chunk's own loci.
    n_loci = int(rng.integers(len(calls))) + 1
    members = random_members(rng, n_chains, n_populations, calls.shape[2])
    counts = count_alleles(index_planes(planes_of(calls), n_loci), to_mask(members))
    np.testing.assert_array_equal(counts[..., :-1], members @ allele_copies(calls[:n_loci]).T)


@settings(max_examples=25)
@given(awkward_calls(), generators, st.sampled_from([1e-3, 1.0, 1e6]))
def test_independent_frequencies_report_their_likelihood_and_means(calls, rng, pseudocount):
    chunk, members, loci = chunk_of(calls), random_members(rng, 2, 3, calls.shape[2]), allele_loci(calls)
    sums, log_likelihood = np.ones((2, 3, FIRST_ALLELE + len(loci))), np.empty(2)
    counts = count_alleles(chunk, to_mask(members))
    drawn = draw_independent(chunk, counts, visit_of(2), pseudocount, sums, log_likelihood)

    counts = members @ allele_copies(calls).T
    np.testing.assert_allclose(np.exp(drawn) @ (loci == loci[:, None]), 1, 1e-5)
    np.testing.assert_allclose(log_likelihood, (counts * drawn).sum(axis=(1, 2)), 1e-5, 1e-5)
    np.testing.assert_allclose(sums[..., FIRST_ALLELE:] - 1, normalised(counts + pseudocount, loci), 1e-5)
    assert (sums[..., :FIRST_ALLELE] == 1).all()


@settings(max_examples=25)
@given(awkward_calls(), generators, st.sampled_from([1e-3, 1.0]), st.sampled_from([0.1, 20.0, 1e4]))
def test_drifted_frequencies_report_their_likelihood_and_means(calls, rng, pseudocount, concentration):
    chunk, members, loci = chunk_of(calls), random_members(rng, 2, 3, calls.shape[2]), allele_loci(calls)
    n_loci, n_alleles = FIRST_LOCUS + len(calls), FIRST_ALLELE + len(loci)
    state = drift.Drift(
        informative=np.zeros((2, n_loci), bool),
        ancestral=np.full((2, n_alleles), 0.5, np.float32),
        parameters=np.tile([0.7, concentration, concentration], (2, 1)),
        excluded=rng.random(n_loci) < rng.choice([0, 0.2]),
        times_informative=np.zeros((2, n_loci), np.int32),
    )
    sums, report = np.zeros((2, 3, n_alleles)), np.empty((2, 4))
    counts, pseudocounts = count_alleles(chunk, to_mask(members)), np.full(len(loci), pseudocount, np.float32)
    drawn = drift.draw_drifted(chunk, counts, visit_of(2), pseudocounts, sums, state, report)

    counts, excluded = members @ allele_copies(calls).T, state.excluded[FIRST_LOCUS:]
    variable = (np.bincount(loci, minlength=len(calls)) > 1) & ~excluded
    informative = state.informative[:, FIRST_LOCUS:]
    assert not informative[:, ~variable].any()
    np.testing.assert_array_equal(state.times_informative, state.informative)
    np.testing.assert_array_equal(report[:, drift.INFORMATIVE], informative.sum(axis=1))
    np.testing.assert_array_equal(report[:, drift.VARIABLE], variable.sum())
    np.testing.assert_allclose(np.exp(drawn) @ (loci == loci[:, None]), 1, 1e-5)
    np.testing.assert_allclose(report[:, drift.LOG_LIKELIHOOD], (counts * drawn).sum(axis=(1, 2)), 1e-5, 1e-5)
    drifted = counts + concentration * state.ancestral[:, None, FIRST_ALLELE:]
    shapes = np.where(informative[:, None, loci], drifted, counts.sum(axis=1, keepdims=True) + pseudocount)
    shapes = np.where(excluded[loci], counts + 0.5, shapes)
    np.testing.assert_allclose(sums[..., FIRST_ALLELE:], normalised(shapes, loci), 1e-5)
