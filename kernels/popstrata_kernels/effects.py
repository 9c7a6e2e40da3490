"""A signal's effects: how they reach individuals, their prior, and a normal fit to their posterior.

Effects average to zero over those whom they apply to. A signal therefore leaves its population's case share
nearly alone, and cannot turn a cluster into the cases. A missing call gets that average.
"""

import math
from typing import NamedTuple

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I32, U64, Array
from popstrata_kernels.bits import index, wide
from popstrata_kernels.classes import UNCALLED, Codes
from popstrata_kernels.jit import allocating, kernel, subroutine
from popstrata_kernels.random import normal
from popstrata_kernels.risk import Fit, differentiate, set_scope
from popstrata_kernels.signals import (
    ADDITIVE,
    GENERAL,
    KIND,
    KIND_MEAN,
    KIND_PATTERN,
    KIND_SD,
    LOCI,
    MAX_CELLS,
    RECESSIVE,
    SCOPE,
    SIZE,
)

_MOST_NEWTON_STEPS = 10
_LONGEST_NEWTON_STEP = 3.0


class Design(NamedTuple):
    """A general table has one effect a cell. Other patterns have one slope, on a centred score."""

    general: bool
    n_effects: int  # 0 if the signal is impossible: it has too many cells, or treats everyone alike
    score: F32  # [individual]
    cell: Array  # [individual] MAX_CELLS where a call is missing
    shares: F64  # [effect] the constraint is shares · effects = 0
    mean: float  # what centring took from the score


class Normal(NamedTuple):
    """Independent normals, conditioned on a design's constraint, which the mean already meets."""

    mean: F64
    variance: F64


@subroutine
def _fill_cells(codes: Codes, row_of: I32, signal: I32, weights: F32, cell: Array, shares: F64) -> int:
    n_cells = 1
    cell[:] = 0
    for i in range(LOCI, LOCI + signal[SIZE]):
        classes, radix = codes.classes[row_of[signal[i]]], np.uint8(codes.n_classes[row_of[signal[i]]])
        n_cells *= wide(radix)
        if n_cells > MAX_CELLS:
            return 0
        for n in range(cell.size):
            called = (classes[n] != UNCALLED) & (cell[n] != MAX_CELLS)
            cell[n] = np.uint8(cell[n] * radix + classes[n]) if called else np.uint8(MAX_CELLS)
    for n in range(cell.size):
        shares[cell[n]] += weights[n]
    return n_cells


@subroutine
def _fill_scores(codes: Codes, row_of: I32, signal: I32, weights: F32, score: F32, called: Array) -> float:
    pattern = KIND_PATTERN[signal[KIND]]
    score[:] = 1
    called[:] = 1
    for i in range(LOCI, LOCI + signal[SIZE]):
        doses = codes.doses[row_of[signal[i]]]
        least = np.uint8(max(codes.top_dose[row_of[signal[i]]], 2) if pattern == RECESSIVE else 1)
        for n in range(score.size):
            score[n] *= np.float32(doses[n]) if pattern == ADDITIVE else np.float32(doses[n] >= least)
            called[n] &= doses[n] != UNCALLED
    for n in range(score.size):
        score[n] *= np.float32(called[n])
    weight = maths.dot(weights, called)
    mean = np.float32(maths.dot(weights, score) / weight if weight else 0)
    for n in range(score.size):
        score[n] -= mean * np.float32(called[n])
    return float(np.float64(mean))


@subroutine
def _varies(values: Array, marks: Array, uncalled: int) -> bool:
    """Whether values differ among those whose mark is not `uncalled`."""
    first = 0
    while first < marks.size and marks[first] == uncalled:
        first += 1
    differs = False
    for n in range(marks.size if first < marks.size else 0):
        differs |= (marks[n] != uncalled) & (values[n] != values[index(first)])
    return differs


@subroutine
def all_vary(codes: Codes, row_of: I32, signal: I32) -> bool:
    """A locus at which everyone is alike would join any table for free."""
    for i in range(LOCI, LOCI + signal[SIZE]):
        classes = codes.classes[row_of[signal[i]]]
        if not _varies(classes, classes, wide(UNCALLED)):
            return False
    return True


@kernel
def make_design(codes: Codes, row_of: I32, signal: I32, weights: F32) -> Design:
    """row_of[locus] is the locus's row in codes. Effects average to zero under weights[individual]."""
    cell = np.empty(weights.size, np.uint8)
    if KIND_PATTERN[signal[KIND]] == GENERAL:
        shares = np.zeros(MAX_CELLS + 1)
        n_cells = _fill_cells(codes, row_of, signal, weights, cell, shares)
        return Design(
            True, n_cells * _varies(cell, cell, MAX_CELLS), np.empty(0, np.float32), cell, shares, 0.0
        )
    score = np.empty(weights.size, np.float32)
    mean = _fill_scores(codes, row_of, signal, weights, score, cell)
    return Design(False, wide(_varies(score, cell, 0)), score, cell, np.zeros(1), mean)


@subroutine
def spread(design: Design, effects: F64, effect: F32) -> None:
    """Set each individual's effect. effects[MAX_CELLS] is always 0."""
    if design.general:
        for n in range(effect.size):
            effect[n] = effects[design.cell[n]]
    else:
        slope = np.float32(effects[0])
        for n in range(effect.size):
            effect[n] = slope * design.score[n]


@subroutine
def _constraint_variance(design: Design, variance: F64) -> float:
    result = 0.0
    for i in range(design.n_effects):
        result += design.shares[i] ** 2 * variance[i]
    return result


@subroutine
def _constrain(design: Design, variance: F64, values: F64) -> None:
    """Turn a draw, or the mean, of independent normals into one given the constraint."""
    total = _constraint_variance(design, variance)
    excess = maths.dot(design.shares[: design.n_effects], values) / total if total else 0.0
    for i in range(design.n_effects):
        values[i] -= excess * design.shares[i] * variance[i]


@subroutine
def draw_around(stream: U64, design: Design, centre: F64, variance: F64, scale: float, effects: F64) -> None:
    for i in range(design.n_effects):
        effects[i] = centre[i] + scale * math.sqrt(variance[i]) * normal(stream)
    _constrain(design, variance, effects)


@subroutine
def log_density(design: Design, law: Normal, effects: F64) -> float:
    """Up to a constant that depends only on the design."""
    total = _constraint_variance(design, law.variance)
    result = math.log(total) if total else 0.0
    for i in range(design.n_effects):
        result -= (effects[i] - law.mean[i]) ** 2 / law.variance[i] + math.log(law.variance[i])
    return result / 2


@allocating
def effect_prior(design: Design, kind: int) -> Normal:
    return Normal(np.full(design.n_effects, KIND_MEAN[kind]), np.full(design.n_effects, KIND_SD[kind] ** 2))


@subroutine
def _gather(design: Design, fit: Fit, gradient: F64, information: F64) -> None:
    if design.general:
        gradient[:] = 0
        information[:] = 0
        for n in range(design.cell.size):
            gradient[design.cell[n]] += fit.gradient[n]
            information[design.cell[n]] += fit.information[n]
    else:
        for n in range(design.score.size):
            fit.information[n] *= design.score[n]
        gradient[0], information[0] = (
            maths.dot(fit.gradient, design.score),
            maths.dot(fit.information, design.score),
        )


@allocating
def fit_effects(design: Design, signal: I32, prior: Normal, fit: Fit) -> Normal:
    """A Laplace approximation by Fisher scoring. It starts from the prior, never from the effects."""
    rows = np.zeros((5, MAX_CELLS + 1))
    mean, variance, target, gradient, information = rows[0], rows[1], rows[2], rows[3], rows[4]
    set_scope(fit, wide(signal[SCOPE]), 1.0)
    mean[0] = prior.mean[0]
    for _ in range(_MOST_NEWTON_STEPS):
        spread(design, mean, fit.effect)
        differentiate(fit)
        _gather(design, fit, gradient, information)
        for i in range(design.n_effects):
            variance[i] = 1 / (information[i] + 1 / prior.variance[i])
            target[i] = mean[i] + variance[i] * (gradient[i] + (prior.mean[i] - mean[i]) / prior.variance[i])
        _constrain(design, variance, target)
        longest, settled = _LONGEST_NEWTON_STEP, True
        for i in range(design.n_effects):
            step = abs(target[i] - mean[i])
            longest = max(longest, step)
            # The next step would be of the order of this one's square.
            settled &= step * step < math.sqrt(variance[i])
        for i in range(design.n_effects):
            mean[i] += (target[i] - mean[i]) * _LONGEST_NEWTON_STEP / longest
        if settled:
            break
    return Normal(mean, variance)
