"""The likelihood of the labels, with every individual's population summed out.

    logit P(case | population k) = baseline[k] + offset + the effects of k's signals on this individual

Summing over populations lets a signal change without waiting for the individuals it explains to move.
"""

import math
from typing import NamedTuple

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64
from popstrata_kernels.jit import allocating, inlined, subroutine

_ZERO, _ONE = np.float32(0), np.float32(1)
_LONGEST_ODDS = np.float32(math.exp(25))
_LEAST_KEPT, _MOST_KEPT = np.float32(1e-30), np.float32(1e30)  # far past where a chance can tell


class Labels(NamedTuple):
    sign: F32  # [individual] 1 for a case, -1 for a control, 0 if unlabelled
    offset: F32  # [individual] fixed log odds
    n_labelled: int


class Fit(NamedTuple):
    """One chain's current risks, and room to try others."""

    sign: F32
    weights: F32  # [population, individual] P(population | genotypes)
    odds: F32  # [population, individual] against the own label
    chances: F32  # [population, individual] P(own label | population), 1 if unlabelled
    scale: F64  # [population] how much of `effect` each population gets
    effect: F32  # [individual] the change being tried
    factors: F32  # [individual] what that change does to the odds
    mixture: F32  # [individual]
    gradient: F32  # [individual]
    information: F32  # [individual]


@inlined
def _chance(sign: np.float32, odds: np.float32) -> np.float32:
    return np.float32(_ONE / (_ONE + min(odds, _LONGEST_ODDS) * sign * sign))


@subroutine
def _fill_factors(fit: Fit, scale: np.float32) -> None:
    """Populations with the same scale share these, so most moves take one exponential an individual."""
    for n in range(fit.sign.size):
        fit.factors[n] = -scale * fit.sign[n] * fit.effect[n]
    for n in range(fit.sign.size):
        fit.factors[n] = maths.exp(fit.factors[n])


@subroutine
def set_scope(fit: Fit, scope: int, amount: float) -> None:
    for k in range(fit.scale.size):
        fit.scale[k] = amount if scope == k or scope == fit.scale.size else 0.0


@subroutine
def apply_effect(fit: Fit) -> None:
    filled = _ZERO
    for k in range(fit.scale.size):
        scale, odds, chances = np.float32(fit.scale[k]), fit.odds[k], fit.chances[k]
        if scale:
            if scale != filled:
                _fill_factors(fit, scale)
                filled = scale
            for n in range(odds.size):
                odds[n] = min(max(odds[n] * fit.factors[n], _LEAST_KEPT), _MOST_KEPT)
                chances[n] = _chance(fit.sign[n], odds[n])


@subroutine
def _mix(fit: Fit) -> None:
    """Set mixture to P(own label) with the effect added, and gradient to its slope in the signed effect."""
    for n in range(fit.sign.size):
        fit.mixture[n], fit.gradient[n] = 0, 0
    filled = _ZERO
    for k in range(fit.scale.size):
        scale, weights, odds = np.float32(fit.scale[k]), fit.weights[k], fit.odds[k]
        if scale:
            if scale != filled:
                _fill_factors(fit, scale)
                filled = scale
            for n in range(weights.size):
                chance = _chance(fit.sign[n], odds[n] * fit.factors[n])
                fit.mixture[n] += weights[n] * chance
                fit.gradient[n] += weights[n] * chance * (_ONE - chance)
        else:
            for n in range(weights.size):
                fit.mixture[n] += weights[n] * fit.chances[k, n]


@subroutine
def log_likelihood(fit: Fit) -> float:
    """With the effect added."""
    _mix(fit)
    for n in range(fit.sign.size):
        fit.mixture[n] = maths.log(fit.mixture[n])
    return maths.total(fit.mixture)


@subroutine
def differentiate(fit: Fit) -> None:
    """Set each individual's score and Fisher information for its own effect."""
    _mix(fit)
    for n in range(fit.sign.size):
        slope = fit.gradient[n] / fit.mixture[n]
        fit.information[n] = slope * fit.gradient[n] / max(_ONE - fit.mixture[n], np.float32(1e-5))
        fit.gradient[n] = slope * fit.sign[n]


@allocating
def start_fit(labels: Labels, weights: F32, baselines: F64, chances: F32) -> Fit:
    """The fit with no signal. `chances` is used in place."""
    n_populations, n_individuals = weights.shape
    odds, rows = np.empty_like(weights), np.zeros((5, n_individuals), np.float32)
    for k in range(n_populations):
        for n in range(n_individuals):
            odds[k, n] = -labels.sign[n] * (np.float32(baselines[k]) + labels.offset[n])
        for n in range(n_individuals):
            odds[k, n] = maths.exp(odds[k, n])
        for n in range(n_individuals):
            chances[k, n] = _chance(labels.sign[n], odds[k, n])
    scale = np.ones(n_populations)
    return Fit(labels.sign, weights, odds, chances, scale, rows[0], rows[1], rows[2], rows[3], rows[4])
