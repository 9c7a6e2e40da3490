"""P-values are uniform where they should be, within binomial error."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

from popstrata.association import pvalues
from popstrata.association.null import Structure, fit_null
from popstrata.association.scores import LocusTester, calibration
from tests.reference import regression

N = 1000


def results(rng, weights, risks, genotypes):
    cases = (rng.random(N) < risks).astype(float)
    null = fit_null(np.arange(N), cases, weights, Structure(*np.zeros((2, 0, N)), []), weights).model
    doses = genotypes - (genotypes @ weights.T / weights.sum(axis=1)) @ weights
    return LocusTester(null, weights, calibration(weights, null)).test(
        doses.astype(np.float32), np.ones(doses.shape, np.uint8)
    ), cases


def assert_level(logs, level, exactly=True):
    logs = logs[~np.isnan(logs)]
    low, high = binom.interval(0.9999, len(logs), level)
    assert low * exactly <= np.sum(logs < np.log(level)) <= high


@pytest.mark.parametrize("concentration", [0.001, 0.5, 30])
def test_every_test_is_uniform_however_vague_the_memberships(concentration):
    rng = np.random.default_rng(1)
    weights = rng.dirichlet([concentration] * 3, N).T
    tests, _ = results(rng, weights, [0.2, 0.4, 0.6] @ weights, rng.binomial(2, 0.3, (6000, N)))
    for logs in (*tests.log_p.T, tests.log_p_any, tests.log_p_differ):
        assert not np.isnan(logs).any()
        for level in (0.5, 0.05, 0.005):
            assert_level(logs, level)


def test_rare_alleles_and_few_cases_hold_the_level():
    rng = np.random.default_rng(2)
    weights = np.repeat(np.eye(2), [800, 200], axis=1)
    tests, _ = results(
        rng, weights, 0.03, rng.binomial(2, rng.uniform(0.001, 0.01, (20_000, 1)), (20_000, N))
    )
    for logs in (*tests.log_p.T, tests.log_p_any, tests.log_p_differ):
        for level in (1e-3, 1e-4):
            assert_level(logs, level, exactly=False)
    assert np.nanmax(np.abs(tests.effects[tests.log_p < np.log(0.01)])) < 8


def test_an_effect_stays_in_its_population_when_memberships_are_uncertain():
    rng, own, other = np.random.default_rng(3), [], []
    weights = rng.dirichlet([0.4, 0.4], N).T
    for _ in range(40):
        genotypes, inside = rng.binomial(2, 0.4, (1, N)), rng.random(N) < weights[0]
        tests, _ = results(rng, weights, expit(0.8 * (genotypes[0] - 0.8) * inside), genotypes)
        own.append(tests.effects[0, 1])
        other.append(tests.effects[0, 2] / tests.errors[0, 2])
    assert np.mean(own) == pytest.approx(0.8, abs=4 * np.std(own) / np.sqrt(40))
    assert abs(np.mean(other)) < 4 / np.sqrt(40)


def test_a_huge_common_effect_is_fitted_in_full_and_does_not_differ():
    rng, differ = np.random.default_rng(4), []
    weights = np.repeat(np.eye(2), N // 2, axis=1)
    for _ in range(60):
        genotypes = rng.binomial(2, [0.1, 0.5] @ weights, (1, N))
        tests, cases = results(rng, weights, expit(2.5 * genotypes[0] + [-3, -1] @ weights), genotypes)
        differ.append(tests.log_p_differ[0])
    assert_level(np.array(differ), 0.1)
    effects, errors, _ = regression.logistic(np.vstack([genotypes, weights[0]]), cases)
    assert (tests.effects[0, 0], tests.errors[0, 0]) == pytest.approx((effects[0], errors[0]), rel=0.01)


def test_what_cannot_be_tested_is_not_a_number():
    rng = np.random.default_rng(5)
    weights = np.repeat(np.eye(2), N // 2, axis=1)
    tests, _ = results(
        rng, weights, 0.5, np.array([np.zeros(N), 2 * weights[0], rng.binomial(2, 0.3, N) * weights[0]])
    )
    assert np.isnan(tests.log_p).tolist() == [[True] * 3, [True] * 3, [False, False, True]]
    assert np.isnan(tests.log_p_differ).all()
    assert tests.log_p[2, 0] == pytest.approx(tests.log_p[2, 1])


def test_combinations_keep_tiny_values_and_skip_missing_ones():
    logs = np.array([-2000, 0, np.nan, np.nan, np.nan, -3, -20, 0])
    expected = [-2000 + np.log(2), np.nan, -3, -20 + np.log(2)]
    np.testing.assert_allclose(pvalues.cauchy(logs, np.array([0, 2, 4, 6])), expected, rtol=1e-6)
    assert pvalues.chi_square(np.array([4000.0]), np.array([2])) == pytest.approx(-2000)
