import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popstrata.relatedness import (
    SINGLETON_SOFTENING,
    principal_components,
    relationship_product,
    variances_along,
)
from tests.reference.genotypes import standardised
from tests.support.calls import awkward_calls, by_falling_count, generators, random_calls
from tests.support.memory import source_of, stream_of


def relationships(calls):
    genotypes = standardised(calls, SINGLETON_SOFTENING)
    return genotypes @ genotypes.T


@settings(max_examples=40)
@given(awkward_calls(), generators, st.sampled_from([1, 4, 8, 11, 17]), st.sampled_from([None, 7]))
def test_the_relationship_product_equals_the_matrix_times_the_vectors(calls, rng, n_columns, loci_a_chunk):
    vectors = rng.standard_normal((calls.shape[2], n_columns))
    product = relationship_product(stream_of(source_of(calls), loci_a_chunk), vectors)
    expected = relationships(calls) @ vectors
    np.testing.assert_allclose(product, expected, atol=1e-3 + 1e-4 * np.abs(expected).max())


def test_principal_components_find_the_leading_eigenvectors():
    rng = np.random.default_rng(1)
    frequencies = rng.beta(4, 4, (300, 1, 3))[..., np.repeat([0, 1, 2], [70, 40, 20])]
    calls = by_falling_count(rng.random((300, 2, 130)) < frequencies)
    values, vectors = principal_components(stream_of(source_of(calls), 70), 8, rng)
    true_values, true_vectors = np.linalg.eigh(relationships(calls))
    np.testing.assert_allclose(values[:2], true_values[:-3:-1], 1e-4)
    np.testing.assert_allclose(np.abs(vectors[:, :2].T @ true_vectors[:, :-3:-1]), np.eye(2), atol=1e-3)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(8), atol=1e-9)


@pytest.mark.parametrize(("n_individuals", "n_loci"), [(1, 5), (5, 30), (21, 30), (40, 2)])
def test_principal_components_of_a_small_sample_are_exact(n_individuals, n_loci):
    rng = np.random.default_rng(1)
    calls = random_calls(rng, n_individuals, [2] * n_loci, missing=0.1)
    values, _ = principal_components(stream_of(source_of(calls)), 8, rng)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(relationships(calls))[::-1][:8], 1e-4, 1e-3)


@settings(max_examples=40)
@given(awkward_calls(), generators, st.sampled_from([1, 4, 11]), st.sampled_from([None, 2, 7]))
def test_variances_along_vectors_are_those_of_the_matrix(calls, rng, n_columns, loci_a_chunk):
    vectors = rng.standard_normal((calls.shape[2], n_columns))
    whole, largest = variances_along(stream_of(source_of(calls), loci_a_chunk), vectors, 3)
    parts = np.sort([np.sum(vectors * (relationships(own[None]) @ vectors), axis=0) for own in calls], axis=0)
    np.testing.assert_allclose([whole, largest], [parts.sum(axis=0), parts[-3:].sum(axis=0)], 1e-4, 1e-3)
