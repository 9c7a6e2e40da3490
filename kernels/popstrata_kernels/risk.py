"""The likelihood of the labels, with every individual's population summed out.

    logit P(case | population k) = baseline[k] + offset + the effects of k's signals on this individual

Summing over populations lets a signal change without waiting for the individuals it explains to move.
"""

from typing import NamedTuple

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64
from popstrata_kernels.jit import allocating, inlined, subroutine

_ONE = np.float32(1)
_LOWEST_LOGIT = np.float32(-25)


class Labels(NamedTuple):
    sign: F32  # [individual] 1 for a case, -1 for a control, 0 if unlabelled
    offset: F32  # [individual] fixed log odds
    n_labelled: int


class Fit(NamedTuple):
    """One chain's current risks, and room to try others."""

    sign: F32
    weights: F32  # [population, individual] P(population | genotypes)
    logits: F32  # [population, individual]
    chances: F32  # [population, individual] P(own label | population), 1 if unlabelled
    scale: F64  # [population] how much of `effect` each population gets
    effect: F32  # [individual] the change being tried
    mixture: F32  # [individual]
    gradient: F32  # [individual]
    information: F32  # [individual]


@inlined
def _chance(sign: np.float32, logit: np.float32) -> np.float32:
    against = maths.exp(-max(sign * logit, _LOWEST_LOGIT))
    return np.float32(_ONE / (_ONE + against * sign * sign))


@subroutine
def set_scope(fit: Fit, scope: int, amount: float) -> None:
    for k in range(fit.scale.size):
        fit.scale[k] = amount if scope == k or scope == fit.scale.size else 0.0


@subroutine
def apply_effect(fit: Fit) -> None:
    for k in range(fit.scale.size):
        scale, logits, chances = np.float32(fit.scale[k]), fit.logits[k], fit.chances[k]
        if scale:
            for n in range(logits.size):
                logits[n] += scale * fit.effect[n]
            for n in range(logits.size):
                chances[n] = _chance(fit.sign[n], logits[n])


@subroutine
def _mix(fit: Fit) -> None:
    """Set mixture to P(own label) with the effect added, and gradient to its slope in the signed effect."""
    for n in range(fit.sign.size):
        fit.mixture[n], fit.gradient[n] = 0, 0
    for k in range(fit.scale.size):
        scale, weights, logits = np.float32(fit.scale[k]), fit.weights[k], fit.logits[k]
        if scale:
            for n in range(weights.size):
                chance = _chance(fit.sign[n], logits[n] + scale * fit.effect[n])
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
    logits, rows = np.empty_like(weights), np.zeros((4, n_individuals), np.float32)
    for k in range(n_populations):
        for n in range(n_individuals):
            logits[k, n] = np.float32(baselines[k]) + labels.offset[n]
    fit = Fit(
        labels.sign, weights, logits, chances, np.ones(n_populations), rows[0], rows[1], rows[2], rows[3]
    )
    apply_effect(fit)
    return fit
