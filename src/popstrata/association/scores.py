"""Tests of single alleles: one effect common to all populations, one in each, and their difference.

An individual's dose counts for each population in proportion to its membership, and all populations'
effects are fitted together. So an effect in one does not show in another, and doubt about memberships widens
the errors. Every test is a score test of one contrast of these K effects.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri_exp

from popstrata.association import pvalues
from popstrata.association.doses import rows_at_once
from popstrata.association.missingness import GapWatch, means_among_called
from popstrata.association.null import NullModel
from popstrata.association.refit import refit
from popstrata_kernels.arrays import F32, F64, I64, Array, Bool
from popstrata_kernels.saddlepoint import fit_tails

_NORMAL_UP_TO = 2.0  # standard deviations; past this the saddlepoint takes over
_LEAST_INFORMATION, _LEAST_SHARE = 1e-3, 1e-4
_FEWEST_OF_A_LABEL = 0.5
_COST_OF_PICKING = 80  # a dose, in multiply-adds
# A strong effect moves the other terms, so the model is fitted again, with a prior that ends separation.
_STRONG_LOG_P, _STRONG_EFFECT, _WIDE_SD = np.log(1e-5), 0.3, 6.0


class Tests(NamedTuple):
    """Column 0 is the common effect, and column k is population k's. NaN where nothing can be tested."""

    effects: Array  # [row, 1 + population]
    errors: Array  # [row, 1 + population]
    log_p: Array  # [row, 1 + population]
    log_p_any: Array  # [row]
    log_p_differ: Array  # [row]


def _inner(left: F64, covariance: F64, right: F64) -> F64:
    """Of contrasts [row, contrast, population]."""
    result: F64 = np.sum((left @ covariance) * right, axis=2)
    return result


def _own_contrasts(covariance: F64) -> F64:
    """Each population's effect, less what the other populations' could explain."""
    diagonal = np.diagonal(covariance, axis1=1, axis2=2)
    inverse = np.linalg.inv(covariance + np.eye(diagonal.shape[1]) * (1e-7 * diagonal + 1e-12)[:, None])
    result: F64 = inverse / np.diagonal(inverse, axis1=1, axis2=2)[..., None]
    return result


def _differences(covariance: F64) -> F64:
    """K - 1 contrasts, uncorrelated with each other and with the common one, or zero.

    The least informed population comes first, so that its skewed score is corrected on its own.
    """
    count, n_populations, _ = covariance.shape
    diagonal = np.diagonal(covariance, axis1=1, axis2=2)
    order = np.argsort(diagonal, axis=1, kind="stable")[:, :-1]
    contrasts = np.concatenate([np.ones((count, 1, n_populations)), np.eye(n_populations)[order]], axis=1)
    least = _LEAST_SHARE * _inner(contrasts, covariance, contrasts) + _LEAST_INFORMATION
    for i in range(n_populations):
        own, rest = contrasts[:, i : i + 1], contrasts[:, i + 1 :]
        variance = _inner(own, covariance, own)
        own *= (variance > least[:, i : i + 1])[..., None]
        rest -= (_inner(own, covariance, rest) / variance.clip(_LEAST_INFORMATION))[..., None] * own
    return contrasts[:, 1:]


def testable(weights: Array, cases: F64) -> Bool:
    """Which populations have both cases and controls."""
    result: Bool = np.minimum(weights @ cases, weights @ (1 - cases)) >= _FEWEST_OF_A_LABEL
    return result


def calibration(weights: F64, null: NullModel) -> pvalues.Calibration | None:
    """For the combination of the common test and the populations' tests, at a typical locus."""
    present = weights[testable(weights, null.cases)] * np.sqrt(null.variances)
    if len(present) < 2:
        return None
    covariance = present @ present.T
    covariance += _LEAST_SHARE / 10 * np.diag(covariance.diagonal())
    contrasts = np.vstack([np.ones(len(present)), _own_contrasts(covariance[None])[0]])
    loadings = contrasts @ np.linalg.cholesky(covariance)
    return pvalues.Calibration(loadings / np.linalg.norm(loadings, axis=1, keepdims=True))


class LocusTester:
    """Holds what all loci share under one null model. Threads may use it at once."""

    def __init__(self, null: NullModel, weights: F64, calibrate: pvalues.Calibration | None) -> None:
        self._null, self._weights, self._calibrate = null, weights.astype(np.float32), calibrate
        self._testable, self._gaps = testable(weights, null.cases), GapWatch(null, self._weights)
        lanes = np.vstack([null.residuals, null.basis]).astype(np.float32)
        # Picking out a population's members pays only if they are few. The others share one product.
        self._large = (weights > 0).mean(axis=1) * _COST_OF_PICKING > len(lanes) * (weights == 0).mean(axis=1)
        self._lanes = (self._weights[self._large, None] * lanes).reshape(-1, lanes.shape[1])
        self._small = [
            (k, members, (lanes * self._weights[k])[:, members].T)
            for k in np.flatnonzero(~self._large)
            for members in [np.flatnonzero(weights[k])]
        ]
        self._n_lanes = len(lanes)
        alone = null.variances.copy()
        for block in null.precisions:
            alone[block.members] = 0
        self._pairs = np.nonzero(np.triu(weights @ weights.T))
        self._pair_lanes = np.array(
            [weights[k] * weights[j] * alone for k, j in zip(*self._pairs, strict=True)], np.float32
        ).T

    def scores(self, doses: F32) -> tuple[F64, F64]:
        """The populations' scores [row, population] and their covariance, zero where nothing varies."""
        products = np.empty((len(doses), len(self._weights), self._n_lanes))
        products[:, self._large] = (doses @ self._lanes.T).reshape(len(doses), -1, self._n_lanes)
        for k, members, lanes in self._small:
            products[:, k] = doses.take(members, axis=1) @ lanes
        covariance = np.zeros((len(doses), len(self._weights), len(self._weights)))
        first, second = self._pairs
        covariance[:, first, second] = covariance[:, second, first] = np.square(doses) @ self._pair_lanes
        for members, precision in self._null.precisions:
            related, weights = doses[:, members], self._weights[:, members]
            for population, own in enumerate(weights):
                inside = slice(None) if own.all() else np.flatnonzero(own)
                covariance[:, population] += (
                    ((related[:, inside] * own[inside]) @ precision[inside]) * related
                ) @ weights.T
        least = 10 * _LEAST_SHARE * np.diagonal(covariance, axis1=1, axis2=2) + _LEAST_INFORMATION
        covariance -= products[..., 1:] @ products[..., 1:].mT
        varies = (np.diagonal(covariance, axis1=1, axis2=2) > least) & self._testable
        return products[..., 0] * varies, covariance * varies[:, None] * varies[..., None]

    def _among_called(self, doses: F32, called: Array, scores: F64, covariance: F64) -> tuple[F32, I64]:
        """Put right the rows whose missing calls follow the labels.

        Returns some vectors of means, the model's own first, and which of them each row has.
        """
        null, weights = self._null, self._weights
        choices, chosen = null.means[None].astype(np.float32), np.zeros(len(doses), np.int64)
        if (rows := self._gaps.rows(called)).size:
            means = means_among_called(null, weights, called[rows].astype(np.float32))
            squares = np.square(doses[rows])
            before, after = ((squares * own * (1 - own)) @ np.square(weights.T) for own in (choices, means))
            fewest = np.minimum(
                *(called[rows] @ (weights * label).T for label in (null.cases, 1 - null.cases))
            )
            scales = np.sqrt(after / before.clip(1e-12)) * (fewest >= _FEWEST_OF_A_LABEL)
            scores[rows] += (doses[rows] * (choices - means)) @ weights.T
            covariance[rows] *= scales[:, None] * scales[..., None]
            choices, chosen[rows] = np.vstack([choices, means]), 1 + np.arange(len(rows))
        return choices.clip(1e-6, 1 - 1e-6), chosen

    def test(self, doses: F32, called: Array) -> Tests:
        scores, covariance = self.scores(doses)
        choices, chosen = self._among_called(doses, called, scores, covariance)
        count, n_populations = scores.shape
        contrasts = np.ones((count, 1, n_populations))
        if n_populations > 1:
            contrasts = np.concatenate(
                [contrasts, _own_contrasts(covariance), _differences(covariance)], axis=1
            )
        diagonal = np.diagonal(covariance, axis1=1, axis2=2)
        contrasts *= diagonal[:, None] > 0
        variances = _inner(contrasts, covariance, contrasts)
        least = _LEAST_INFORMATION + _LEAST_SHARE * np.max(contrasts**2 * diagonal[:, None], axis=2)
        variances[variances < least] = np.nan
        effects, errors, log_p = self._single_tests(
            doses, contrasts, (contrasts @ scores[..., None])[..., 0], variances, choices, chosen
        )

        squares = ndtri_exp(log_p[:, 1 + n_populations :] - np.log(2)) ** 2
        freedom = np.sum(~np.isnan(squares), axis=1)
        own = [0, 0] if n_populations == 1 else list(range(1 + n_populations))
        effects, errors, log_p = effects[:, own], errors[:, own], log_p[:, own]
        differ = np.nansum(squares, axis=1)
        strong = np.flatnonzero(((log_p < _STRONG_LOG_P) & (np.abs(effects) > _STRONG_EFFECT)).any(axis=1))
        step = max(1, rows_at_once(doses.shape[1]) // n_populations)
        for rows in (strong[i : i + step] for i in range(0, len(strong), step)):
            effects[rows], errors[rows], differ[rows] = self._refit(
                doses[rows], (1 - called[rows]) * (chosen[rows, None] > 0)
            )
        effects[np.isnan(log_p)] = errors[np.isnan(log_p)] = np.nan
        log_p_any = log_p[:, 0]
        if self._calibrate:
            log_p_any = self._calibrate(pvalues.cauchy(log_p.T, np.zeros(1, int))[0])
        return Tests(effects, errors, log_p, log_p_any, pvalues.chi_square(differ, freedom))

    def _single_tests(
        self, doses: F32, contrasts: F64, scores: F64, variances: F64, choices: F32, chosen: I64
    ) -> tuple[F64, F64, F64]:
        """The effect, error and log p of each [row, contrast]."""
        z, effects, informations = scores / np.sqrt(variances), scores / variances, variances.copy()
        log_p, step = pvalues.normal(z), rows_at_once(doses.shape[1]) // 2
        rows, tests = np.nonzero(np.abs(z) > _NORMAL_UP_TO)
        for start in range(0, len(rows), step):
            own = rows[start : start + step], tests[start : start + step]
            columns = self._null.project((contrasts[own].astype(np.float32) @ self._weights) * doses[own[0]])
            columns /= self._null.variances.astype(np.float32)
            roots, walds, effects[own], informations[own] = fit_tails(
                columns, choices, chosen[own[0]], scores[own], variances[own]
            )
            log_p[own] = pvalues.saddlepoint(roots, walds)
        return effects, 1 / np.sqrt(informations), log_p

    def _refit(self, doses: F32, gaps: Array) -> tuple[F64, F64, F64]:
        """Effects, errors, and the likelihood ratio statistic for their differing.

        The individuals in `gaps` get baselines of their own.
        """
        weights = self._weights
        baselines = gaps[:, None] * weights[: None if gaps.any() else 0]
        common = apart = refit(self._null, np.hstack([doses[:, None], baselines]), 0, _WIDE_SD)
        if len(weights) > 1:
            apart = refit(self._null, np.hstack([doses[:, None] * weights, baselines]), 0, _WIDE_SD)
        ratio = 2 * (apart.gain - common.gain)
        ratio += (np.sum(apart.effects**2, axis=1) - np.sum(common.effects**2, axis=1)) / _WIDE_SD**2
        return (
            np.hstack([common.effects[:, :1], apart.effects[:, : len(weights)]]),
            np.hstack([common.errors[:, :1], apart.errors[:, : len(weights)]]),
            ratio.clip(0),
        )
