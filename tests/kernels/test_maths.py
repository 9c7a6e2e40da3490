import numpy as np
import pytest
from scipy.special import gammaln

from tests.support.compiled import elementary

LOG_32, EXP, SINE, LOG_64, LOG_GAMMA = range(5)
NEAR_ONE = np.linspace(0.5, 2, 10_001)


def evaluate(function, x):
    with np.errstate(over="ignore"):
        return elementary(x.astype(np.float32), x.astype(np.float64))[function]


@pytest.mark.parametrize(
    ("function", "twin", "x", "relative", "absolute"),
    [
        (LOG_32, np.log, np.float32([*np.geomspace(2e-38, 3e38, 10_001), *NEAR_ONE]), 4e-7, 0),
        (LOG_64, np.log, np.array([*np.geomspace(3e-308, 1e308, 10_001), *NEAR_ONE]), 1e-15, 0),
        (EXP, np.exp, np.linspace(-80, 80, 10_001, dtype=np.float32), 4e-7, 0),
        (SINE, np.sin, np.linspace(-np.pi / 2, np.pi / 2, 10_001, dtype=np.float32), 4e-7, 0),
        (LOG_GAMMA, gammaln, np.array([*np.geomspace(1e-40, 1e12, 10_001), *NEAR_ONE]), 1e-14, 1e-11),
    ],
    ids=["log 32", "log 64", "exp", "sine", "log gamma"],
)
def test_a_function_is_as_exact_as_its_type(function, twin, x, relative, absolute):
    np.testing.assert_allclose(evaluate(function, x), twin(x.astype(np.float64)), relative, absolute)


def test_exp_is_held_within_its_limits():
    x = np.array([-np.inf, -1e30, -81, 81, 1e30, np.inf])
    np.testing.assert_allclose(evaluate(EXP, x), np.exp(x.clip(-80, 80)), 4e-7)
