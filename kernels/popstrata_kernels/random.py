"""Counter-based random numbers (SplitMix64; Steele, Lea and Flood 2014).

A stream is a one-element array, opened from a chain's key, the sweep and a site: a chunk's number or one
of the steps below. So no draw depends on threads, on memory or on where a run was resumed.
"""

import math
from typing import Any

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, I32, U64, Array
from popstrata_kernels.jit import inlined, kernel, subroutine
from popstrata_kernels.segments import own_maximum, own_total

MEMBERSHIP_SITE, PROPOSAL_SITE, RISK_SITE, DRIFT_SITE, SIZES_SITE, MARKER_SITE = -1, -2, -3, -4, -5, -6

_STEP = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _mix(state: Any) -> Any:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def open_stream(key: np.uint64, sweep: int, site: int) -> U64:
    stream = np.empty(1, np.uint64)
    stream[0] = _mix(_mix(np.uint64(key) + np.uint64(sweep) * _STEP) + np.uint64(site) * _STEP)
    return stream


@inlined
def uniform(stream: U64) -> float:
    """Strictly between 0 and 1."""
    stream[0] += _STEP
    return (float(np.int64(_mix(stream[0]) >> np.uint64(12))) + 0.5) * 2.0**-52


@inlined
def below(stream: U64, bound: int) -> int:
    return min(int(uniform(stream) * bound), bound - 1)


@subroutine
def normal(stream: U64) -> float:
    return math.sqrt(-2 * math.log(uniform(stream))) * math.cos(math.pi * uniform(stream))


@subroutine
def gumbel(stream: U64) -> float:
    """Add this to each of some log weights, and the largest is a draw from them."""
    return -math.log(-math.log(uniform(stream)))


@subroutine
def pick(stream: U64, chances: Array) -> int:
    """An index drawn from chances that sum to 1."""
    rest = uniform(stream)
    for i in range(chances.size - 1):
        rest -= chances[i]
        if rest < 0:
            return i
    return chances.size - 1


@inlined
def accept(stream: U64, log_ratio: float) -> bool:
    """The Metropolis-Hastings decision. A ratio that is not a number is refused."""
    return math.log(uniform(stream)) < log_ratio


@kernel
def uniforms(stream: U64, count: int) -> F32:
    """`count` values in (0, 1], two from each 64 bits."""
    words = np.empty((count + 1) // 2, np.uint64)
    state = stream[0]
    for i in range(words.size):
        state += _STEP
        words[i] = _mix(state)
    stream[0] = state
    halves = words.view(np.uint32)
    result = np.empty(count, np.float32)
    for i in range(count):
        result[i] = (np.float32(np.int32(halves[i] >> 1)) + np.float32(0.5)) * np.float32(2.0**-31)
    return result


_REJECTED = np.float32(-np.inf)
_TAIL_SERIES = tuple((-1) ** (i + 1) / (i + 4) for i in range(6))


@inlined
def _try_log_gamma(shape: Any, radius: Any, angle: Any, trial: Any) -> Any:
    """One round of Marsaglia and Tsang's (2000) method for a shape of 1 or more, from three uniforms."""
    one, third = np.float32(1), np.float32(1 / 3)
    gaussian = np.sqrt(np.float32(-2) * maths.log(radius)) * maths.sine(
        np.float32(math.pi) * (angle - np.float32(0.5))
    )
    centre = shape - third
    step = gaussian * third / np.sqrt(centre)
    log_root = maths.log(abs(one + step))
    # ln(1 + s) less its first three terms. For large shapes the difference would be lost to rounding.
    square = step * step
    direct = log_root - step * (one - step * (np.float32(0.5) - step * third))
    series = square * square * maths.polynomial(step, _TAIL_SERIES)
    tail = series if square < np.float32(0.01) else direct
    accepted = (step > -one) & (maths.log(trial) <= np.float32(3) * centre * tail)
    result = maths.log(centre) + np.float32(3) * log_root
    return result if accepted else _REJECTED


@kernel
def log_gammas(stream: U64, shapes: F32) -> F32:
    """Logarithms of gamma draws. The draws themselves would underflow for small shapes."""
    count, one = shapes.size, np.float32(1)
    noise = uniforms(stream, 3 * count)
    radius, angle, trial = noise[:count], noise[count : 2 * count], noise[2 * count :]
    result = np.empty(count, np.float32)
    any_small = False
    for i in range(count):
        small = shapes[i] < one
        result[i] = _try_log_gamma(shapes[i] + np.float32(small), radius[i], angle[i], trial[i])
        any_small |= small
    for i in range(count):
        while result[i] == _REJECTED:
            shape = shapes[i] + np.float32(shapes[i] < one)
            first, second = np.float32(uniform(stream)), np.float32(uniform(stream))
            result[i] = _try_log_gamma(shape, first, second, np.float32(uniform(stream)))
    if any_small:
        noise = uniforms(stream, count)
        for i in range(count):
            result[i] += np.float32(shapes[i] < one) * maths.log(noise[i]) / shapes[i]
    return result


@kernel
def normalise_logs(values: F32, owner: I32) -> None:
    """Shift values[row, item] so that in each row the exponentials of one owner's items sum to 1."""
    scale, linear = np.empty(owner.size, np.float32), np.empty(owner.size, np.float32)
    for row in range(values.shape[0]):
        own_maximum(values[row], owner, scale)
        for i in range(owner.size):
            values[row, i] -= scale[i]
            linear[i] = maths.exp(values[row, i])
        own_total(linear, owner, scale)
        for i in range(owner.size):
            values[row, i] -= maths.log(scale[i])


@kernel
def log_dirichlets(stream: U64, shapes: F32, owner: I32) -> F32:
    """Logarithms of Dirichlet draws, one for each row of shapes[row, item] and each owner of items."""
    result = log_gammas(stream, shapes.reshape(shapes.size)).reshape(shapes.shape)
    normalise_logs(result, owner)
    return result
