"""Counter-based random numbers (SplitMix64; Steele, Lea and Flood 2014).

A stream is a one-element array, opened from a chain's key, the sweep and a site: a chunk's number or one
of the steps below. So no draw depends on threads, on memory or on where a run was resumed.
"""

import math
from typing import Any

import numpy as np

from popstrata_kernels import maths, simd
from popstrata_kernels.arrays import F32, I32, U64, Array
from popstrata_kernels.bits import index, lowest_bit
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine
from popstrata_kernels.segments import own_maximum, own_total

MEMBERSHIP_SITE, PROPOSAL_SITE, RISK_SITE, DRIFT_SITE, SIZES_SITE, MARKER_SITE = -1, -2, -3, -4, -5, -6
REGROUP_SITE, PROPORTION_SITE, EXCHANGE_SITE, VERDICT_SITE, MIGRANT_SITE = -7, -8, -9, -10, -11
FREQUENCY_PRIOR_SITE, ALPHA_SITE, LOCATION_SITE = -12, -13, -14
ORIGIN_SITES, COMPLETION_SITES = 1 << 40, 2 << 40
"""A chunk's number is added to these."""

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


@inlined
def next_words(state: Any) -> tuple[Any, Any]:
    """A step of xoshiro128+ (Blackman and Vigna 2021) in each lane of four vectors. It needs no product."""
    a, b, c, d = state
    words, c, d = a + d, c ^ a, d ^ b
    return words, (a ^ d, b ^ c, c ^ (b << 9), (d << 11) | (d >> 21))


@kernel
def uniforms(stream: U64, count: int) -> F32:
    """`count` values in (0, 1]. The stream seeds 16 lanes of `next_words`."""
    result = np.empty(count + 64, np.float32)
    seeds, state = result[:64].view(np.uint64), stream[0]
    for i in range(seeds.size):
        state += _STEP
        seeds[i] = _mix(state)
    stream[0], words = state, result.view(np.uint32)
    like = simd.zeros(words, 16)
    a, b = simd.load(like, words, 0), simd.load(like, words, 16)
    c, d = simd.load(like, words, 32), simd.load(like, words, 48)
    lanes = a, b, c, d
    for start in range(0, count, 16):
        drawn, lanes = next_words(lanes)
        simd.store(result, start, simd.to_float(drawn >> 1) * 2.0**-31 + 2.0**-32)
    return result[:count]


@subroutine
def _passes(centre: float, step: float, trial: float) -> bool:
    """Marsaglia and Tsang's (2000) test of the gamma draw centre · (1 + step)³."""
    return step > -1 and math.log(trial) <= 3 * centre * (
        math.log1p(step) - step * (1 - step * (0.5 - step / 3))
    )


@subroutine
def _make_normal(left: F32, right: F32) -> None:
    """Turn pairs of uniforms into pairs of normals (Box and Muller 1958), by way of half the angle."""
    pi, half, two = np.float32(math.pi), np.float32(0.5), np.float32(2)
    for i in range(left.size):
        left[i] = np.sqrt(-two * maths.log(left[i]))
    for i in range(left.size):
        turn = right[i] - half
        sine, cosine = maths.sine(pi * turn), maths.sine(pi * (half - abs(turn)))
        left[i], right[i] = left[i] * (two * sine * cosine), left[i] * (cosine - sine) * (cosine + sine)


@allocating
def _raised_gammas(stream: U64, shapes: F32) -> tuple[F32, bool]:
    """Gamma draws, with 1 added to each shape below 1, and whether there was any such shape."""
    count, one, third = shapes.size, np.float32(1), np.float32(1 / 3)
    noise = uniforms(stream, 2 * count + 1)
    steps, trials = noise[: count + count % 2], noise[count + 1 :]
    _make_normal(steps[: steps.size // 2], steps[steps.size // 2 :])
    result, n_small = np.empty(count + 32, np.float32), np.int32(0)
    result[count:] = 1
    for i in range(count):
        n_small = np.int32(n_small + np.int32(shapes[i] < one))
        centre = shapes[i] + np.float32(shapes[i] < one) - third
        step = steps[i] = steps[i] * third / np.sqrt(centre)
        # A bound on the test that needs no logarithm, and settles nearly every draw.
        sure = (one - trials[i]) * min(one, one + step) > np.float32(
            0.75
        ) * centre * step * step * step * step
        result[i] = centre * (one + step) * (one + step) * (one + step) * np.float32(sure)
    zero = simd.zeros(result, 32)
    for start in range(0, count, 32):
        unsure = simd.not_below(zero, simd.load(zero, result, start))
        while unsure:
            i, unsure = index(start + lowest_bit(unsure)), unsure & (unsure - np.uint64(1))
            own_centre, own_step, trial = (
                shapes[i] + (shapes[i] < 1) - 1 / 3,
                np.float64(steps[i]),
                np.float64(trials[i]),
            )
            while not _passes(own_centre, own_step, trial):
                own_step, trial = (
                    np.float64(normal(stream) / math.sqrt(9 * own_centre)),
                    np.float64(uniform(stream)),
                )
            result[i] = own_centre * (1 + own_step) ** 3
    return result[:count], bool(n_small)


@allocating
def _lower_to_logs(stream: U64, shapes: F32, draws: F32) -> None:
    """Take logarithms, and undo the raising of small shapes. Their draws would underflow otherwise."""
    noise = uniforms(stream, draws.size)
    for i in range(draws.size):
        draws[i] = maths.log(draws[i]) + np.float32(shapes[i] < 1) * maths.log(noise[i]) / shapes[i]


@kernel
def log_gammas(stream: U64, shapes: F32) -> F32:
    draws = _raised_gammas(stream, shapes)[0]
    _lower_to_logs(stream, shapes, draws)
    return draws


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
    draws, any_small = _raised_gammas(stream, shapes.reshape(shapes.size))
    result: F32 = draws.reshape(shapes.shape)
    if any_small:
        _lower_to_logs(stream, shapes.reshape(shapes.size), draws)
        normalise_logs(result, owner)
        return result
    totals = np.empty(owner.size, np.float32)
    for row in range(result.shape[0]):
        own_total(result[row], owner, totals)
        for i in range(owner.size):
            result[row, i] = maths.log(result[row, i] / totals[i])
    return result
