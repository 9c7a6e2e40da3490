"""Saddlepoint tails of a score (Dey et al. 2017), and Firth's estimate of its effect.

The score is the sum of column · (label - mean) over independent labels, plus a normal part that stands for
the random effects. Its cumulant function K is also the log-likelihood of an effect t, as t · score - K(t).
"""

import math

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I64
from popstrata_kernels.jit import kernel, reduction, subroutine

_ONE = np.float32(1)
_MOST_STEPS, _TOLERANCE = 60, 1e-3
_LEAST_NORMAL_SHARE = 1e-6  # so that every score has a saddlepoint
_NEGLIGIBLE_SKEW, _NEGLIGIBLE_KURTOSIS = 0.05, 0.02  # as terms of the tail's logarithm


@reduction
def _derivatives(column: F32, means: F32, normal: float, t: float) -> tuple[float, float, float, float]:
    """The first four of K."""
    first, second, third, fourth = np.float32(0), np.float32(0), np.float32(0), np.float32(0)
    for n in range(column.size):
        x, mean = column[n], means[n]
        odds = mean * maths.exp(np.float32(t) * x)
        inverse = _ONE / (odds + (_ONE - mean))
        case, control = odds * inverse, (_ONE - mean) * inverse
        spread = x * x * case * control
        first += x * (case - mean)
        second += spread
        third += spread * x * (control - case)
        fourth += spread * x * x * (_ONE - np.float32(6) * case * control)
    return np.float64(first + normal * t), np.float64(second + normal), np.float64(third), np.float64(fourth)


@reduction
def _cumulant(column: F32, means: F32, normal: float, t: float) -> float:
    total = normal * t * t / 2
    for n in range(column.size):
        x = np.float32(t) * column[n]
        # Seen from the label that the tilt works against, nothing overflows.
        against = np.float64(_ONE - means[n] if x > 0 else means[n])
        total += maths.log(1 - against + against * np.float64(maths.exp(-abs(x)))) + against * abs(x)
    return total


@subroutine
def _solve(
    column: F32, means: F32, normal: float, score: float, start: float, firth: float
) -> tuple[float, float]:
    """The t that maximises t · score - K(t) + firth · ln K''(t), and K'' there."""
    t, low, high, second = start, -np.inf, np.inf, 1.0
    for _ in range(_MOST_STEPS):
        first, second, third, fourth = _derivatives(column, means, normal, t)
        slope = score - first + firth * third / second
        step = slope / max(second - firth * (fourth / second - (third / second) ** 2), second / 2)
        if abs(step) * math.sqrt(second) < _TOLERANCE:
            break
        low, high = (t, high) if slope > 0 else (low, t)
        t += math.copysign(min(abs(step), max(abs(t), abs(start))), step)
        t = t if low < t < high else (low + high) / 2
    return t, second


@kernel
def fit_tails(
    columns: F32, choices: F32, chosen: I64, scores: F64, variances: F64
) -> tuple[F64, F64, F64, F64]:
    """For each row of columns: roots and walds [row, tail], the effect, and its information.

    They are the signed root of the likelihood ratio and the Wald statistic at the saddlepoint, both made
    positive, for the score and for its negative. A row's means are choices[chosen[row]].
    """
    roots, walds = np.empty((scores.size, 2)), np.empty((scores.size, 2))
    effects, informations = scores / variances, variances.copy()
    for row in range(scores.size):
        column, means, score, variance = columns[row], choices[chosen[row]], scores[row], variances[row]
        _, second, third, fourth = _derivatives(column, means, 0.0, 0.0)
        normal, t = max(variance - second, _LEAST_NORMAL_SHARE * variance), score / variance
        roots[row], walds[row] = abs(score) / math.sqrt(variance), abs(score) / math.sqrt(variance)
        if abs(third * t**3) < 6 * _NEGLIGIBLE_SKEW and abs(fourth * t**4) < 24 * _NEGLIGIBLE_KURTOSIS:
            continue
        # A first step past 1 can land where the likelihood is flat.
        start = max(min(t, 1.0), -1.0)
        for tail in range(2):
            sign = 1.0 - 2 * tail
            t, second = _solve(column, means, normal, sign * score, sign * start, 0.0)
            roots[row, tail] = math.sqrt(
                max(2 * (t * sign * score - _cumulant(column, means, normal, t)), 1e-12)
            )
            walds[row, tail] = abs(t) * math.sqrt(second)
        effects[row], informations[row] = _solve(column, means, normal, score, start, 0.5)
    return roots, walds, effects, informations
