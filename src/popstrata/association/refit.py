"""Fits of the null model with a few more columns, for effects too large for a score test to describe.

Fixed effects and components are fitted again in full. The relatives' term follows them linearly.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from popstrata.association.doses import rows_at_once
from popstrata.association.null import NullModel
from popstrata_kernels.arrays import F64, Array

_MOST_STEPS, _TOLERANCE, _LONGEST_STEP = 50, 1e-4, 4.0


class Refit(NamedTuple):
    effects: F64  # [candidate, column]
    errors: F64  # [candidate, column]
    gain: F64  # [candidate] in the log-likelihood less the priors' penalties
    log_bayes_factor: F64  # [candidate] by Laplace's method


def refit(null: NullModel, columns: Array, mean: float, sd: float) -> Refit:
    """Add each of columns[candidate, column, individual] in turn, with a normal prior on each effect."""
    step = max(1, rows_at_once(columns.shape[2]) // (4 * (columns.shape[1] + len(null.design))))
    weighted = null.weigh(null.design)
    parts = [
        _fit(null, weighted, columns[i : i + step].astype(np.float64), mean, sd)
        for i in range(0, len(columns), step)
    ]
    return Refit(*map(np.concatenate, zip(*parts, strict=True)))


def _fit(null: NullModel, weighted_design: F64, columns: F64, mean: float, sd: float) -> Refit:
    count, n_own, n_individuals = columns.shape
    n_fixed, sign = len(null.design), 2 * null.cases - 1

    def joined(fixed: F64, own: F64) -> F64:
        return np.concatenate([np.broadcast_to(fixed, (count, *fixed.shape)), own], axis=1)

    plain = joined(null.design, columns)
    weighted = joined(weighted_design, null.weigh(columns.reshape(-1, n_individuals)).reshape(columns.shape))
    moves = weighted / null.variances  # of the predictor, once the relatives' term has made way
    penalty = weighted @ (plain - moves).mT + np.diag(np.repeat([1, sd**-2], [n_fixed, n_own]))
    # At the start, the slope is nothing for the fixed effects and the score for the new ones.
    linear = -moves @ (null.cases - null.means)
    linear[:, n_fixed:] += columns @ null.residuals + mean / sd**2

    effects, predictor = np.zeros(linear.shape), np.tile(null.predictor, (count, 1))
    for _ in range(_MOST_STEPS):
        means = expit(predictor)
        hessian = (moves * (means * (1 - means))[:, None]) @ moves.mT + penalty
        slope = (moves @ (null.cases - means)[..., None] - penalty @ effects[..., None])[..., 0] + linear
        step = np.linalg.solve(hessian, slope[..., None])[..., 0]
        if np.sum(step * slope, axis=1).max() < _TOLERANCE:
            break
        change = (step[:, None] @ moves)[:, 0]
        damping = np.minimum(1, _LONGEST_STEP / np.abs(change).max(axis=1, keepdims=True).clip(1e-12))
        effects += damping * step
        predictor += damping * change

    gain = log_expit(sign * predictor).sum(axis=1) - log_expit(sign * null.predictor).sum()
    gain += (
        np.sum(effects * (linear - (penalty @ effects[..., None])[..., 0] / 2), axis=1)
        - n_own * (mean / sd) ** 2 / 2
    )
    covariance = np.linalg.inv(hessian)[:, n_fixed:, n_fixed:]
    occam = np.linalg.slogdet(covariance / sd**2)[1] / 2
    return Refit(effects[:, n_fixed:], np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)), gain, gain + occam)
