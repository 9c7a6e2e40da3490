"""The logistic mixed model without the tested locus, fitted by penalised quasi-likelihood.

    logit P(case) = fixed columns + components + populations' own slopes + terms of relatives

All but the first are random, with variances estimated by average-information REML. The terms of
relatives have the covariance of the relationships. One spans everyone, and one each population, whose causes
may be its own. Relationships count only within blocks, which bounds the cost.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls
from scipy.special import expit

from popstrata_kernels.arrays import F32, F64, I64, Array

RELATIVES = slice(2, None)
"""Their place among the variances."""
FIXED_SD = 10.0  # a prior so wide that it matters only under separation or collinearity
_LEAST_VARIANCE, _LARGEST_SPREAD = 1e-6, 25.0
_DAMPING, _ROWS_MIRRORED = 0.01, 128
_MOST_STEPS, _LONGEST_STEP = 40, 3.0
_PREDICTOR_TOLERANCE, _SPREAD_TOLERANCE = 0.1, 0.04  # as chi-squares


class Block(NamedTuple):
    members: I64
    matrix: F32  # [member, member]


class Structure(NamedTuple):
    """The random terms. Each group of columns has one variance."""

    components: F64  # [component, individual] each scaled by its share of the variance
    slopes: F64  # [column, individual] covariates within single populations
    blocks: list[Block]  # of the relationship matrix


class NullModel:
    """The model linearised at a predictor.

    Each row of `design` has a standard normal coefficient. With W the labels' variances and B the blocks'
    covariance, Ω is the inverse of 1/W + B, and `precisions` are its blocks.
    """

    def __init__(
        self, individuals: I64, cases: F64, predictor: F64, design: F64, precisions: list[Block]
    ) -> None:
        self.individuals, self.cases, self.predictor = individuals, cases, predictor
        self.design, self.precisions = design, precisions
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
        result: Array = columns * self.variances.astype(columns.dtype)
        for members, precision in self.precisions:
            result[:, members] = columns[:, members].astype(np.float32, copy=False) @ precision
        return result

    def project(self, columns: Array) -> Array:
        """columns[row, individual] times P. The variance of a column's score is column · P · column."""
        basis = self.basis.astype(columns.dtype, copy=False)
        result = self.weigh(columns)
        result -= (columns @ basis.T) @ basis
        return result


class Fitted(NamedTuple):
    model: NullModel
    spreads: F64  # the variances of the components and the slopes, then of the relatives in each scope
    fixed_effects: F64  # [fixed column, individual] what each adds to the predictor

    @property
    def has_relatives(self) -> bool:
        return bool(self.model.precisions)


def _variances(predictor: F64) -> F64:
    return np.maximum(expit(predictor) * expit(-predictor), _LEAST_VARIANCE)


def _precision(block: Block, scopes: F64, spreads: F64, variances: F64) -> Block:
    """Ω within a block. With R the root of W, it is R (1 + R B R)⁻¹ R."""
    roots = np.sqrt(variances[block.members])
    factors = scopes[:, block.members] * roots
    matrix = (factors.T * spreads).astype(np.float32) @ factors.astype(np.float32)
    matrix *= block.matrix
    matrix.flat[:: len(roots) + 1] += 1
    # The transpose of a symmetric matrix is the same in Fortran's order, so LAPACK works in place.
    lower = lapack.spotrf(matrix.T, lower=True, overwrite_a=True)[0]
    inverse = lapack.spotri(lower, lower=True, overwrite_c=True)[0].T
    for start in range(0, len(roots), _ROWS_MIRRORED):
        rows = slice(start, start + _ROWS_MIRRORED)
        inverse[rows, :start] = inverse[:start, rows].T
        inverse[rows, rows] += np.triu(inverse[rows, rows], 1).T
    inverse *= roots.astype(np.float32)
    inverse *= roots.astype(np.float32)[:, None]
    return Block(block.members, inverse)


def _images_and_traces(model: NullModel, structure: Structure, scopes: F64) -> tuple[F64, F64]:
    """For the covariance C of each random term: C times the residuals, and the trace of P C."""
    images, traces = np.zeros((2 + len(scopes), len(model.cases))), np.zeros(2 + len(scopes))
    for i, group in enumerate(structure[:2]):
        images[i], traces[i] = (group @ model.residuals) @ group, np.sum(model.project(group) * group)
    columns = np.vstack([model.residuals, model.basis]).astype(np.float32)
    for number, (members, matrix) in enumerate(structure.blocks):
        own = scopes[:, members].astype(np.float32)
        if model.precisions:
            traces[RELATIVES] += np.sum(
                (own @ (model.precisions[number].matrix * matrix)) * own, axis=1, dtype=np.float64
            )
        else:
            traces[RELATIVES] += own**2 @ (matrix.diagonal() * model.variances[members])
        inside = columns[:, members] * own[:, None]
        related = (inside.reshape(-1, len(members)) @ matrix).reshape(inside.shape)
        images[RELATIVES, members] = related[:, 0] * own
        traces[RELATIVES] -= np.sum(related[:, 1:] * inside[:, 1:], axis=(1, 2), dtype=np.float64)
    return images, traces


def _spread_step(model: NullModel, structure: Structure, scopes: F64, spreads: F64) -> tuple[F64, float]:
    """New variances, and the size of the step to them as a chi-square."""
    images, traces = _images_and_traces(model, structure, scopes)
    slope, information = (images @ model.residuals - traces) / 2, model.project(images) @ images.T / 2
    information += np.diag(_DAMPING * (1 + information.diagonal()))
    root = np.linalg.cholesky(information)
    new = nnls(root.T, root.T @ spreads + np.linalg.solve(root, slope))[0].clip(0, _LARGEST_SPREAD)
    # The approach to zero is slowed, since the information is a poor guide from far above.
    new = np.where(spreads**2 * information.diagonal() > 4, np.maximum(new, spreads / 4), new)
    return new, float((new - spreads) @ information @ (new - spreads))


def fit_null(
    individuals: I64,
    cases: F64,
    fixed: F64,
    structure: Structure,
    scopes: F64,
    start: Fitted | None = None,
    *,
    estimate: bool = True,
    slack: float = 1.0,
) -> Fitted:
    """Fit fixed[column, individual] and an intercept. Without `estimate`, variances stay as in `start`.

    scopes[scope, individual] are the memberships and a row of ones. `slack` multiplies the tolerances.
    """
    centred = fixed - fixed.mean(axis=1, keepdims=True)
    scaled = FIXED_SD * np.vstack(
        [centred / centred.std(axis=1, keepdims=True).clip(1e-6), np.ones(len(cases))]
    )
    predictor = (
        start.model.predictor if start else np.full(len(cases), math.log(cases.sum() / (1 - cases).sum()))
    )
    spreads = start.spreads if start else np.zeros(2 + len(scopes))
    estimate &= any(len(part) for part in structure)
    for steps_left in reversed(range(_MOST_STEPS)):
        design = np.vstack(
            [
                scaled,
                *(math.sqrt(own) * group for own, group in zip(spreads, structure[:2], strict=False) if own),
            ]
        )
        variances, blocks = _variances(predictor), structure.blocks if spreads[RELATIVES].any() else []
        precisions = [_precision(block, scopes, spreads[RELATIVES], variances) for block in blocks]
        model = NullModel(individuals, cases, predictor, design, precisions)
        new, change = _spread_step(model, structure, scopes, spreads) if estimate else (spreads, 0.0)
        settled = change < slack * _SPREAD_TOLERANCE
        if not steps_left or (settled and variances @ model.step**2 < slack * _PREDICTOR_TOLERANCE):
            return Fitted(model, spreads, (model.coefficients[:, None] * design)[: len(fixed)])
        predictor = predictor + model.step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        spreads = spreads if settled else new
        del model, precisions  # before the next are made
    raise AssertionError("the last step returns")
