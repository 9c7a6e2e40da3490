import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

from popstrata.summary.diagnostics import effective_size, r_hat

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # its notice of a coming major version
    import arviz


def autoregressive(correlation, shape=(1000, 4)):
    return lfilter([1], [1, -correlation], np.random.default_rng(1).standard_normal(shape), axis=0)


DRAWS = {
    "independent": autoregressive(0),
    "sticky": autoregressive(0.95),
    "alternating": autoregressive(-0.3),
    "odd length": autoregressive(0.5, (301, 2)),
    "one chain elsewhere": autoregressive(0.5) + np.array([0, 0, 0, 2]),
    "one chain wider": autoregressive(0.5) * [1, 1, 1, 4],
    "drifting": autoregressive(0.5) + np.linspace(0, 3, 1000)[:, None],
    "heavy tails": autoregressive(0.5) ** -3,
    "counts with ties": np.rint(autoregressive(0.8)).astype(int),
    "rare indicator": autoregressive(0.8) > 3,
}


@pytest.mark.parametrize("name", DRAWS)
def test_diagnostics_equal_those_of_arviz(name):
    theirs = DRAWS[name].T.astype(float)
    assert r_hat(DRAWS[name]) == pytest.approx(arviz.rhat(theirs), rel=1e-9)
    # ArviZ adds one more lag to the sum of autocorrelations, which shows where they alternate in sign.
    assert effective_size(DRAWS[name]) == pytest.approx(arviz.ess(theirs), rel=0.06)


def test_one_chain_is_judged_by_its_halves():
    assert r_hat(DRAWS["independent"][:, :1]) < 1.02 < 1.2 < r_hat(DRAWS["drifting"][:, :1])


def test_a_constant_has_converged():
    assert (r_hat(np.ones((20, 3))), effective_size(np.ones((20, 3)))) == (1, 60)


def test_chains_stuck_at_different_constants_have_not():
    stuck = np.tile([0, 0, 1], (200, 1))
    assert r_hat(stuck) == np.inf
    assert effective_size(stuck) < 6
