import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import expit

from popstrata.association.null import Block, Structure, fit_null
from popstrata.association.refit import refit
from popstrata.association.scores import LocusTester
from tests.reference import regression

N, FAMILY = 300, 10


@pytest.fixture(scope="module")
def related():
    """Families in two blocks, 60 unrelated individuals, two components and a covariate."""
    rng = np.random.default_rng(5)
    matrix = np.kron(np.eye(12), np.full((FAMILY, FAMILY), 0.7)) + 0.3 * np.eye(120)
    relationships, components, fixed = (
        block_diag(matrix, matrix, np.zeros((60, 60))),
        rng.normal(size=(2, N)),
        rng.normal(size=(1, N)),
    )
    scopes = np.array([np.arange(N) % 120 < 60, np.ones(N)], float)
    kernels = np.array(
        [
            *(np.outer(own, own) for own in components),
            relationships * np.outer(scopes[0], scopes[0]),
            relationships,
        ]
    )
    predictor = (
        fixed[0]
        + [0.8, -0.6] @ components
        + rng.multivariate_normal(np.zeros(N), 6 * kernels[1] + 2 * kernels[2])
    )
    cases = (rng.random(N) < expit(predictor)).astype(float)
    blocks = [Block(start + np.arange(120), matrix.astype(np.float32)) for start in (0, 120)]
    fitted = fit_null(
        np.arange(N), cases, fixed, Structure(components[:1], components[1:], blocks), scopes, slack=1e-5
    )
    return fitted, fixed, lambda spreads: np.tensordot(spreads, kernels, 1)


def test_the_fit_solves_the_equations_of_pql(related):
    (model, spreads, _), fixed, covariance = related
    working = model.predictor + (model.cases - model.means) / model.variances
    best = minimize(
        lambda own: -regression.restricted_log_likelihood(working, model.variances, fixed, covariance(own)),
        [1] * 4,
        bounds=[(0, 9)] * 4,
    )
    assert spreads == pytest.approx(best.x, rel=0.01, abs=1e-3)
    assert np.count_nonzero(spreads) >= 3
    whole = regression.projection(model.variances, fixed, covariance(spreads))
    np.testing.assert_allclose(model.project(np.eye(N)), whole, atol=1e-4)
    np.testing.assert_allclose(whole @ working, model.cases - model.means, atol=2e-3)


def test_scores_and_covariances_match_whole_matrices(related):
    (model, spreads, _), fixed, covariance = related
    rng = np.random.default_rng(0)
    weights = rng.dirichlet([1, 1, 1], N).T * (rng.random((3, N)) < [[1], [0.5], [0.1]])
    weights, doses = weights / weights.sum(axis=0), rng.normal(size=(4, N)).astype(np.float32)
    scores, covariances = LocusTester(model, weights, None).scores(doses)
    columns = doses[:, None] * weights
    np.testing.assert_allclose(scores, columns @ (model.cases - model.means), atol=2e-3)
    whole = regression.projection(model.variances, fixed, covariance(spreads))
    np.testing.assert_allclose(covariances, columns @ whole @ columns.mT, atol=2e-3)


def test_a_small_refit_is_the_score_test(related):
    model = related[0].model
    column = np.random.default_rng(1).normal(size=(1, N))
    score, variance = (column @ model.residuals).item(), (model.project(column) @ column.T).item() + 0.1**-2
    fit = refit(model, column[None], 0, 0.1)
    assert (fit.effects.item(), fit.errors.item()) == pytest.approx(
        (score / variance, variance**-0.5), rel=0.02
    )
    assert fit.log_bayes_factor.item() == pytest.approx(
        (score**2 / variance - np.log(variance * 0.01)) / 2, abs=0.01
    )


def test_a_large_refit_is_the_logistic_regression():
    rng = np.random.default_rng(2)
    fixed, columns = rng.normal(size=(1, N)), rng.binomial(2, 0.3, (2, N)) - 0.6
    cases = (rng.random(N) < expit(fixed[0] + [2.5, -1] @ columns - 1)).astype(float)
    null = fit_null(np.arange(N), cases, fixed, Structure(*np.zeros((2, 0, N)), []), np.ones((1, N))).model
    effects, errors, with_them = regression.logistic(np.vstack([columns, fixed]), cases)
    fit = refit(null, columns[None], 0, 1000)
    np.testing.assert_allclose([fit.effects[0], fit.errors[0]], [effects[:2], errors[:2]], rtol=3e-3)
    assert fit.gain[0] == pytest.approx(with_them - regression.logistic(fixed, cases)[2], abs=0.06)
