"""Newton steps within bounds, against SciPy's solvers."""

import numpy as np
import pytest
from numba import njit
from scipy.optimize import lsq_linear, minimize

from popstrata_kernels.newton import FLOOR, new_problem, solve, step_proportions


@njit
def solved(curvature, slope, low, high):
    problem = new_problem(slope.size)
    for k in range(slope.size):
        problem.slope[k], problem.low[k], problem.high[k] = slope[k], low[k], high[k]
        for j in range(slope.size):
            problem.curvature[j, k] = curvature[j, k]
    return solve(problem), problem.step


@pytest.mark.parametrize("size", [1, 2, 5, 12])
def test_bounded_steps_match_bounded_least_squares(size):
    rng = np.random.default_rng(size)
    for _ in range(50):
        design, target = rng.random((size + 3, size)), rng.normal(size=size + 3)
        start = rng.choice([0, 0.1, 0.5, 1], size)
        gain, step = solved(design.T @ design, design.T @ target, -start, 1 - start)
        best = lsq_linear(design, target, (-start, 1 - start), "bvls")
        np.testing.assert_allclose(step, best.x, atol=1e-7)
        assert gain == pytest.approx(target @ target / 2 - best.cost, abs=1e-9)


def stepped(start, slope, curvature, momentum=0.0, last_aim=None):
    aims, trials = np.array([start if last_aim is None else last_aim]), np.empty((1, len(start)))
    step_proportions(start[None], slope[None], curvature[None].astype(np.float32), momentum, aims, trials)
    return aims[0], trials[0]


def test_proportions_step_to_the_best_point_of_the_simplex():
    rng = np.random.default_rng(1)
    for _ in range(20):
        design, start = rng.normal(size=(8, 5)) / 30, rng.dirichlet(np.ones(5))
        curvature, slope = design.T @ design, rng.normal(size=5) / 200
        best = minimize(
            lambda step, curvature=curvature, slope=slope: step @ curvature @ step / 2 - slope @ step,
            np.zeros(5),
            bounds=[(FLOOR - value, None) for value in start],
            constraints={"type": "eq", "fun": np.sum},
            tol=1e-15,
        )
        aim, trial = stepped(start, slope, curvature)
        np.testing.assert_allclose(aim, start + best.x, atol=1e-3)
        np.testing.assert_allclose(trial, aim, atol=1e-9)


def test_momentum_goes_on_past_the_step():
    start = np.array([0.5, 0.5])
    aim, trial = stepped(start, np.array([1.0, -1.0]), 10 * np.eye(2), 0.5, np.array([0.4, 0.6]))
    np.testing.assert_allclose([aim[0], trial[0]], [0.6, 0.7], atol=1e-4)


def test_a_proportion_that_some_copy_relies_on_falls_only_part_of_the_way():
    start, slope = np.array([0.5, 0.5]), np.array([-1e3, 1e3])
    assert stepped(start, slope, 100 * np.eye(2), 1.0)[1][0] > 0.05
    assert stepped(start, slope, 0.1 * np.eye(2), 1.0)[1][0] < 2 * FLOOR
