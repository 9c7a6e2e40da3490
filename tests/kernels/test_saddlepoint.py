import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit, logit

from popstrata.association import pvalues
from popstrata_kernels.saddlepoint import fit_tails
from tests.reference.regression import exact_tails


def fitted(column, means, score, normal=0.0):
    variance = column**2 @ (means * (1 - means)) + normal
    results = fit_tails(
        np.float32([column]), np.float32([means]), np.array([0]), np.array([score]), np.array([variance])
    )
    return [result[0] for result in results]


@pytest.mark.parametrize("normal", [0.001, 0.3])
@pytest.mark.parametrize("score", [-1.5, 2.5, 6.0])
def test_roots_and_firth_match_general_solvers(score, normal):
    rng = np.random.default_rng(1)
    column, means = rng.binomial(2, 0.02, 900) - 0.04, rng.uniform(0.02, 0.12, 900)

    def cumulant(t):
        return (
            np.sum(np.logaddexp(np.log1p(-means), np.log(means) + t * column) - t * column * means)
            + normal * t * t / 2
        )

    def tilted(t):
        return expit(logit(means) + t * column)

    def curvature(t):
        return column**2 @ (tilted(t) * (1 - tilted(t))) + normal

    roots, walds, effect, information = fitted(column, means, score, normal)
    for tail, target in enumerate([score, -score]):
        t = brentq(lambda t, target=target: column @ (tilted(t) - means) + normal * t - target, -1e3, 1e3)
        assert roots[tail] == pytest.approx(np.sqrt(2 * (t * target - cumulant(t))), rel=2e-3)
        assert walds[tail] == pytest.approx(abs(t) * np.sqrt(curvature(t)), rel=5e-3)
    best = minimize_scalar(lambda t: cumulant(t) - t * score - np.log(curvature(t)) / 2, bounds=(-4, 4)).x
    assert (effect, information) == pytest.approx((best, curvature(best)), rel=5e-3)


@pytest.mark.parametrize("deviations", [2.5, 4, 6])
def test_tails_are_near_exact_where_the_normal_is_not(deviations):
    rng = np.random.default_rng(2)
    column, means = rng.uniform(0.2, 2, 16), rng.uniform(0.02, 0.1, 16)
    score = deviations * np.sqrt(column**2 @ (means * (1 - means)))
    roots, walds, *_ = fitted(column, means, score)
    exact = np.log(exact_tails(column, means, score))
    assert pvalues.saddlepoint(roots[None], walds[None])[0] == pytest.approx(exact, abs=0.2)
    assert pvalues.normal(np.array(deviations)) < exact - 0.4


def test_the_most_extreme_labels_get_no_less_than_half_their_chance():
    column, means = np.ones(5), np.full(5, 0.05)
    roots, walds, effect, _ = fitted(column, means, 5 * 0.95)
    assert np.exp(pvalues.saddlepoint(roots[None], walds[None])[0]) / 0.05**5 == pytest.approx(0.75, abs=0.3)
    assert effect == pytest.approx(np.log(5.5 / 0.5) - logit(0.05), abs=0.01)
