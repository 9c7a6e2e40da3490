"""The logistic mixed model without the tested locus, fitted by penalised quasi-likelihood.

    logit P(case) = fixed columns + principal components + a term with the covariance of the relationships

The last two are random, each with a variance that is estimated by average-information REML (Breslow and
Clayton 1993; Chen et al. 2016). Relationships count only within blocks, which bounds the cost.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from popstrata_kernels.arrays import F32, F64, I64, Array

COMPONENTS, RELATIVES = 0, 1
"""The two variances."""
_FIXED_SD = 10.0  # a prior so wide that it matters only under separation or collinearity
_LEAST_VARIANCE, _LARGEST_SPREAD = 1e-6, 25.0
_MOST_STEPS, _LONGEST_STEP = 40, 3.0
_PREDICTOR_TOLERANCE, _SPREAD_TOLERANCE = 0.1, 0.04  # as chi-squares


class Block(NamedTuple):
    members: I64
    matrix: F32  # [member, member]


class Structure(NamedTuple):
    """What the genotypes show about who resembles whom."""

    components: F64  # [component, individual] each scaled by its share of the variance
    blocks: list[Block]  # of the relationship matrix


class NullModel:
    """The model linearised at a predictor.

    Each row of `design` has a standard normal coefficient. With W the labels' variances and B the blocks'
    covariance, Ω is the inverse of 1/W + B, and a whitener T has T Tᵀ = Ω within its block.
    """

    def __init__(
        self, individuals: I64, cases: F64, predictor: F64, design: F64, whiteners: list[Block]
    ) -> None:
        self.individuals, self.cases, self.predictor = individuals, cases, predictor
        self.design, self.whiteners = design, whiteners
        self.means = expit(predictor)
        self.variances = _variances(predictor)
        weighted = self.weigh(design)
        root = np.linalg.inv(np.linalg.cholesky(weighted @ design.T + np.eye(len(design))))
        self.basis: F64 = root @ weighted
        """The projection P is Ω less basisᵀ basis."""
        working = predictor + (cases - self.means) / self.variances
        self.coefficients: F64 = root.T @ (self.basis @ working)
        self.residuals: F64 = self.weigh(working[None])[0] - self.coefficients @ weighted
        """Labels less their means, after one more Newton step."""
        self.step: F64 = (cases - self.means - self.residuals) / self.variances

    def weigh(self, columns: Array) -> Array:
        """columns[row, individual] times Ω."""
        result = columns * self.variances.astype(columns.dtype)
        for members, whitener in self.whiteners:
            result[:, members] = (columns[:, members].astype(np.float32, copy=False) @ whitener) @ whitener.T
        return result

    def project(self, columns: Array) -> Array:
        """columns[row, individual] times P. The variance of a column's score is column · P · column."""
        basis = self.basis.astype(columns.dtype, copy=False)
        result = self.weigh(columns)
        result -= (columns @ basis.T) @ basis
        return result


class Fitted(NamedTuple):
    model: NullModel
    spreads: F64  # the variances of COMPONENTS and RELATIVES
    fixed_effects: F64  # [fixed column, individual] what each adds to the predictor


def _variances(predictor: F64) -> F64:
    return np.maximum(expit(predictor) * expit(-predictor), _LEAST_VARIANCE)


def _whiten(block: Block, spread: float, variances: F64) -> Block:
    roots = np.sqrt(variances[block.members]).astype(np.float32)
    matrix = block.matrix * (np.float32(spread) * roots)
    matrix *= roots[:, None]
    matrix.flat[:: len(roots) + 1] += 1
    # The transpose of a symmetric matrix is the same in Fortran's order, so LAPACK works in place.
    lower = lapack.spotrf(matrix.T, lower=True, overwrite_a=True)[0]
    whitener = lapack.strtri(lower, lower=True, overwrite_c=True)[0].T
    whitener *= roots[:, None]
    return Block(block.members, whitener)


def relate(blocks: list[Block], columns: Array) -> Array:
    """columns[row, individual] times the blocks' relationship matrix."""
    result = np.zeros_like(columns)
    for members, matrix in blocks:
        result[:, members] = columns[:, members].astype(np.float32) @ matrix
    return result


def _spread_step(model: NullModel, structure: Structure, spreads: F64) -> tuple[F64, float]:
    """New variances, and the size of the step to them as a chi-square."""
    components, blocks, residuals = structure.components, structure.blocks, model.residuals
    images = np.array([(components @ residuals) @ components, relate(blocks, residuals[None])[0]])
    if model.whiteners:
        # The trace of ΩB is that of (1 - Ω/W) / spread.
        kept = sum(
            np.einsum("ij,ij->i", own, own) @ (1 / model.variances[members])
            for members, own in model.whiteners
        )
        trace = (sum(len(block.members) for block in blocks) - kept) / spreads[RELATIVES]
    else:
        trace = sum(matrix.diagonal() @ model.variances[members] for members, matrix in blocks)
    trace -= np.sum(relate(blocks, model.basis) * model.basis)
    slope = (images @ residuals - [np.sum(model.project(components) * components), trace]) / 2
    information = model.project(images) @ images.T / 2
    free = ((spreads > 0) | (slope > 0)) & (information.diagonal() > 0)
    step = np.zeros(2)
    step[free] = np.linalg.lstsq(information[free][:, free], slope[free])[0]
    if (spreads + step < 0).any():
        # The joint step counted on a negative variance.
        step[free] = slope[free] / information.diagonal()[free]
    # The approach to zero is slowed, since the information is a poor guide from far above.
    new = np.clip(spreads + step, 0, _LARGEST_SPREAD)
    new = np.where(spreads**2 * information.diagonal() > 1, np.maximum(new, spreads / 4), new)
    new[new**2 * information.diagonal() < _SPREAD_TOLERANCE / 4] = 0
    return new, float((new - spreads) @ information @ (new - spreads))


def fit_null(
    individuals: I64,
    cases: F64,
    fixed: F64,
    structure: Structure,
    start: Fitted | None = None,
    *,
    estimate: bool = True,
    slack: float = 1.0,
) -> Fitted:
    """Fit fixed[column, individual] and an intercept. Without `estimate`, variances stay as in `start`.

    `slack` multiplies the tolerances.
    """
    centred = fixed - fixed.mean(axis=1, keepdims=True)
    scaled = _FIXED_SD * np.vstack(
        [centred / centred.std(axis=1, keepdims=True).clip(1e-6), np.ones(len(cases))]
    )
    predictor = (
        start.model.predictor if start else np.full(len(cases), math.log(cases.sum() / (1 - cases).sum()))
    )
    spreads = start.spreads if start else np.zeros(2)
    estimate &= bool(len(structure.components) or structure.blocks)
    for steps_left in reversed(range(_MOST_STEPS)):
        design = np.vstack(
            [
                scaled,
                math.sqrt(spreads[COMPONENTS]) * structure.components[: None if spreads[COMPONENTS] else 0],
            ]
        )
        variances = _variances(predictor)
        whiteners = [
            _whiten(block, spreads[RELATIVES], variances) for block in structure.blocks if spreads[RELATIVES]
        ]
        model = NullModel(individuals, cases, predictor, design, whiteners)
        new, change = _spread_step(model, structure, spreads) if estimate else (spreads, 0.0)
        settled = change < slack * _SPREAD_TOLERANCE
        if not steps_left or (settled and variances @ model.step**2 < slack * _PREDICTOR_TOLERANCE):
            return Fitted(model, spreads, (model.coefficients[:, None] * design)[: len(fixed)])
        predictor = predictor + model.step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        spreads = spreads if settled else new
        del model, whiteners  # before the next are made
    raise AssertionError("the last step returns")
