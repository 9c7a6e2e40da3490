"""Newton steps within bounds, for the small concave problems that make up the admixture likelihood.

Slopes and curvatures are those of a sum of logarithms of linear functions. Curvatures have their sign
changed, so they are positive definite, or nearly.
"""

from typing import NamedTuple

import numpy as np

from popstrata_kernels.arrays import F32, F64, I64
from popstrata_kernels.bits import index, wide
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine

FLOOR = 1e-6
"""The least proportion, and the least frequency of an allele that was seen."""

_RIDGE, _LEAST_CURVATURE = 1e-5, 1e-9  # curvatures were summed in float32, and may be singular
_STIFFNESS = 1e4
_SMALL_SHARE, _MOST_SHRINKING = 0.3, 0.2


class Problem(NamedTuple):
    """Maximise slope · step - step · curvature · step / 2, with low ≤ step ≤ high, where low ≤ 0 ≤ high."""

    curvature: F64
    slope: F64
    low: F64
    high: F64
    step: F64
    factor: F64
    direction: F64
    free: I64
    held: I64


@allocating
def new_problem(size: int) -> Problem:
    squares, vectors, lists = np.zeros((2, size, size)), np.zeros((5, size)), np.zeros((2, size), np.int64)
    return Problem(
        squares[0], vectors[0], vectors[1], vectors[2], vectors[3], squares[1], vectors[4], lists[0], lists[1]
    )


@inlined
def room_to_fall(value: float, curvature: float) -> float:
    """How far a step may lower a value.

    value · √curvature bounds the value's share in the chance of any copy. Where that may be large, a step to
    the floor could make a copy all but impossible, and Newton's method only doubles its way back.
    """
    least = value * _MOST_SHRINKING if value * value * curvature > _SMALL_SHARE**2 else 0.0
    return max(value - max(least, FLOOR), 0.0)


@inlined
def _find_direction(problem: Problem, count: int) -> None:
    """Solve for the first `count` free coordinates, by L D Lᵀ. The diagonal of `factor` holds 1 / D."""
    factor, direction, free = problem.factor, problem.direction, problem.free
    size = index(count)
    for i in range(size):
        own = index(free[i])
        pivot, rest = problem.curvature[own, own], problem.slope[own]
        for j in range(i):
            entry = problem.curvature[own, index(free[j])]
            for k in range(j):
                entry -= factor[k, i] * factor[j, k]
            scaled = entry * factor[j, j]
            factor[j, i], factor[i, j] = entry, scaled
            pivot -= entry * scaled
            rest -= scaled * direction[j]
        factor[i, i], direction[i] = 1 / pivot if pivot > 0 else 0.0, rest
    for i in range(count - 1, -1, -1):
        rest = direction[index(i)] * factor[index(i), index(i)]
        for j in range(index(i + 1), size):
            rest -= factor[j, index(i)] * direction[j]
        direction[index(i)] = rest


@subroutine
def solve(problem: Problem) -> float:
    """Set `step` by the active-set method, leave the slope there in `slope`, and return the gain."""
    curvature, slope, low, high, step, _, direction, free, held = problem
    size, gain = index(slope.size), 0.0
    for k in range(size):
        step[k] = 0
        held[k] = (high[k] if slope[k] > 0 else -low[k]) < FLOOR / 8
    for _ in range(4 * slope.size):
        count = 0
        for k in range(size):
            free[index(count)] = k
            count += 1 - held[k]
        _find_direction(problem, count)
        length, blocked, rise = 1.0, -1, 0.0
        for i in range(index(count)):
            k = index(free[i])
            room = (high[k] if direction[i] > 0 else low[k]) - step[k]
            if abs(room) < length * abs(direction[i]):
                length, blocked = abs(room / direction[i]), free[i]
            rise += slope[k] * direction[i]
        gain += rise * length * (1 - length / 2)
        for i in range(index(count)):
            moved, change = index(free[i]), length * direction[i]
            step[moved] += change
            for k in range(size):
                slope[k] -= curvature[moved, k] * change
        if blocked >= 0:
            held[blocked] = 1
            continue
        best, released = 1e-12, -1
        for k in range(size):
            room = (high[k] if slope[k] > 0 else low[k]) - step[k]
            if held[k] and abs(room) > FLOOR / 4 and abs(slope[k]) > best:
                best, released = abs(slope[k]), wide(k)
        if released < 0:
            break
        held[released] = 0
    return gain


@inlined
def steadied(curvature: float) -> float:
    """For the diagonal."""
    return curvature * (1 + _RIDGE) + _LEAST_CURVATURE


@kernel
def step_proportions(
    start: F64, slopes: F64, curvatures: F32, momentum: float, aims: F64, trials: F64
) -> None:
    """A Newton step within the simplex for each individual. Arrays are [individual, population, ...].

    `aims` is where the last step led, and is moved to where this one does. `trials` goes on past it, by
    `momentum` times that move.
    """
    n_individuals, n_populations = start.shape
    problem = new_problem(n_populations)
    for n in range(n_individuals):
        # A stiff spring keeps the sum where it is, so that bounds are the only constraints.
        spring, mean = 1.0, 0.0
        for k in range(n_populations):
            spring += _STIFFNESS * curvatures[n, k, k] * start[n, k]
            mean += slopes[n, k] * start[n, k]
        for j in range(n_populations):
            for k in range(n_populations):
                problem.curvature[j, k] = curvatures[n, j, k] + spring
            problem.curvature[j, j] = steadied(curvatures[n, j, j]) + spring
            problem.slope[j] = slopes[n, j] - mean
            problem.low[j], problem.high[j] = -room_to_fall(start[n, j], curvatures[n, j, j]), 1.0
        solve(problem)
        excess, total = 0.0, 0.0
        for k in range(n_populations):
            excess += problem.step[k]
        for k in range(n_populations):
            aim = (start[n, k] + problem.step[k]) / (1 + excess)
            trials[n, k] = max(aim + momentum * (aim - aims[n, k]), start[n, k] + problem.low[k])
            aims[n, k] = aim
            total += trials[n, k]
        for k in range(n_populations):
            trials[n, k] /= total
