"""The likelihood of the labels, and how a signal's effects enter it."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from popstrata.sampler.bayes_disease import as_labels
from popstrata.sampler.sets import codes_of
from popstrata_kernels.effects import make_design
from popstrata_kernels.signals import GENERAL, KINDS
from tests.reference.disease import design_matrix, label_log_likelihoods, own_label_chances
from tests.support.calls import awkward_calls, generators, random_labels, sample_sizes
from tests.support.compiled import try_effect
from tests.support.memory import source_of, stream_of


@settings(max_examples=50)
@given(generators, st.integers(1, 4), sample_sizes)
def test_the_label_likelihood_and_its_derivatives_sum_over_populations(rng, n_populations, n_individuals):
    labels, scope = random_labels(rng, n_individuals), int(rng.integers(n_populations + 1))
    weights = np.ascontiguousarray(rng.dirichlet([0.5] * n_populations, n_individuals).T, np.float32)
    baselines, (offset, effect) = rng.normal(size=n_populations), rng.standard_normal((2, n_individuals), "f")
    log_likelihood, fit = try_effect(
        as_labels(labels)._replace(offset=offset), weights, baselines, scope, effect
    )

    acts = np.array([[scope in (k, n_populations)] for k in range(n_populations)])
    logits = baselines[:, None] + offset + acts * effect

    def slopes(labels, step=1e-5):
        above, below = (label_log_likelihoods(weights, logits + acts * h, labels) for h in (step, -step))
        return (above - below) / (2 * step)

    np.testing.assert_allclose(
        log_likelihood, label_log_likelihoods(weights, logits, labels).sum(), 1e-5, 1e-5
    )
    np.testing.assert_allclose(fit.chances, own_label_chances(expit(logits), labels), 1e-5)
    np.testing.assert_allclose(fit.gradient, slopes(labels), atol=1e-5)
    information = sum(np.exp(label_log_likelihoods(weights, logits, y)) * slopes(y) ** 2 for y in (0, 1))
    np.testing.assert_allclose(fit.information, information * (labels >= 0), 1e-3, 1e-6)


def test_extreme_logits_leave_every_label_possible():
    labels, effect = np.int8([1, 0, 1, 0, -1, -1]), np.float32([1e4, 1e4, -1e4, -1e4, 1e4, -1e4])
    log_likelihood, fit = try_effect(as_labels(labels), np.ones((1, 6), np.float32), np.zeros(1), 0, effect)
    assert -100 < log_likelihood < -40
    assert (fit.chances > 0).all()
    assert np.isfinite([fit.gradient, fit.information]).all()


@settings(max_examples=60)
@given(awkward_calls(most_loci=3), generators)
def test_a_design_equals_its_matrix(calls, rng):
    centring, loci = rng.choice(np.float32([0, 0.3, 1]), calls.shape[2]), list(range(len(calls)))
    codes, row_of = codes_of(stream_of(source_of(calls)), loci[::-1]), np.int32(loci[::-1])
    for number, kind in enumerate(KINDS):
        design = make_design(codes, row_of, np.int32([len(loci), 0, number, *loci]), centring)
        matrix = design_matrix(calls, kind.pattern, centring)
        if matrix is None:
            assert design.n_effects == 0
            continue
        assert design.n_effects == matrix.shape[1]
        if kind.pattern == GENERAL:
            # The order of the cells is free.
            ours = design.cell[:, None] == np.arange(design.n_effects)
            assert sorted(ours.T.tolist()) == sorted(matrix.T.tolist())
            np.testing.assert_allclose(design.shares[: design.n_effects], centring @ ours, 1e-5)
        else:
            np.testing.assert_allclose(design.score, matrix[:, 0], 1e-5, 1e-5)
