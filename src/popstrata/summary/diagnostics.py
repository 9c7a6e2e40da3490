"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021)."""

import math

import numpy as np
from scipy.special import ndtri

from popstrata_kernels.arrays import F64, Array

FEWEST_DRAWS = 8


def halves(draws: Array) -> F64:
    """Split draws[draw, chain] into twice as many chains."""
    half = len(draws) // 2
    return np.hstack([draws[:half], draws[len(draws) - half :]]).astype(np.float64)


def _normal_scores(draws: F64) -> F64:
    _, inverse, counts = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[inverse.reshape(draws.shape)]
    scores: F64 = ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))
    return scores


def _variances(draws: F64) -> tuple[float, float]:
    """Within chains, and the pooled estimate that allows for their disagreement."""
    within = float(draws.var(axis=0, ddof=1).mean())
    return within, within * (len(draws) - 1) / len(draws) + float(draws.mean(axis=0).var(ddof=1))


def r_hat(draws: Array) -> float:
    """The larger of the values for location and for scale. It is 1 for a constant."""
    split, ratios = halves(draws), [1.0]
    for values in (split, np.abs(split - np.median(split))):
        if np.ptp(values):
            within, pooled = _variances(_normal_scores(values))
            ratios.append(pooled / within if within > 1e-12 else math.inf)
    return math.sqrt(max(ratios[1:] or ratios))


def effective_size(draws: Array) -> float:
    split = halves(draws)
    if not np.ptp(split):
        return float(split.size)
    scores, length = _normal_scores(split), len(split)
    within, pooled = _variances(scores)
    spectrum = np.fft.rfft(scores - scores.mean(axis=0), 2 * length, axis=0)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2, axis=0)[:length].mean(axis=1) / length
    correlation = 1 - (within - covariance) / pooled
    correlation[0] = 1
    # Geyer's rule: sums of neighbouring lags are positive and falling until noise takes over.
    pairs = correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    time = 2 * np.minimum.accumulate(pairs).clip(0).sum() - 1
    return float(split.size / max(time, 1 / math.log10(split.size)))


def joint_mixing(draws: Array) -> tuple[float, float]:
    """Split R-hat and the effective size of draws[draw, chain, variable], with all variances added.

    The differences between half chains are then known well enough to give the effective size directly.
    """
    split = halves(draws)
    within, between = split.var(axis=0, ddof=1).mean(), split.mean(axis=0).var(axis=0, ddof=1).mean()
    count, pooled = len(split) * split.shape[1], within * (len(split) - 1) / len(split) + between
    if not between:
        return 1.0, float(count)
    return math.sqrt(pooled / within) if within else math.inf, float(
        min(split.shape[1] * pooled / between, count)
    )
