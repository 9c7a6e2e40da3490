"""P-values as natural logarithms, which do not underflow. NaN means that there is no test."""

import math

import numpy as np
from scipy.special import chdtrc, gammaln, log_ndtr

from popstrata_kernels.arrays import F64, Array

_SMALLEST_LOG = -600.0
_LARGEST_COMBINED = 0.999  # a p-value of 1 would outvote any other
_DRAWS, _KNOTS = 2**17, np.geomspace(0.005, 0.999, 60)


def normal(z: Array) -> F64:
    """Two-sided."""
    result: F64 = log_ndtr(-np.abs(z)) + math.log(2)
    return result


def saddlepoint(roots: F64, walds: F64) -> F64:
    """The sum of both tails [row, tail] by Barndorff-Nielsen's formula, each held under Chernoff's bound."""
    tails = np.minimum(log_ndtr(-roots - np.log(walds / roots) / roots), -(roots**2) / 2)
    result: F64 = np.minimum(np.logaddexp(tails[:, 0], tails[:, 1]), 0)
    return result


def chi_square(statistic: Array, freedom: Array) -> F64:
    with np.errstate(divide="ignore", invalid="ignore"):
        exact, half = np.log(chdtrc(freedom, statistic)), freedom / 2
        far = (half - 1) * np.log(statistic / 2) - statistic / 2 - gammaln(half)
    return np.where(freedom > 0, np.where(exact > _SMALLEST_LOG, exact, far), np.nan)


def cauchy(logs: Array, starts: Array) -> F64:
    """Combine the runs of rows that begin at `starts`, whatever their dependence (Liu and Xie 2020)."""
    logs = logs.astype(np.float64)
    counts, least = np.add.reduceat(~np.isnan(logs), starts, dtype=np.int64), np.fmin.reduceat(logs, starts)
    terms = 1 / np.tan(np.pi * np.exp(logs.clip(_SMALLEST_LOG, math.log(_LARGEST_COMBINED))))
    mean = np.add.reduceat(np.nan_to_num(terms), starts) / counts.clip(1)
    plain = (counts <= 1) | (least < _SMALLEST_LOG)
    result: F64 = np.where(plain, least + np.log(counts.clip(1)), np.log(np.arctan2(1, mean) / np.pi))
    return result


class Calibration:
    """Makes Cauchy's combination of correlated normal tests uniform. By itself it is so only in the tail."""

    def __init__(self, loadings: F64) -> None:
        """The tests' z-scores are loadings[test, factor] times independent normals."""
        z = loadings @ np.random.default_rng(0).standard_normal((loadings.shape[1], _DRAWS))
        self._combined = np.quantile(cauchy(normal(z), np.zeros(1, int)), _KNOTS)
        self._shifts = np.log(_KNOTS) - self._combined

    def __call__(self, logs: F64) -> F64:
        far = max(float(self._shifts[0]), 0)
        return np.minimum(logs + np.interp(logs, self._combined, self._shifts, left=far), 0)
