"""Guards against calls that are missing more often in cases than in controls, or the reverse.

Those who are called then have another case share than the model expects of them. That misjudges the
variance of a score, and lets a table of risks gain by merely telling the called from the rest.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from popstrata.association.cohort import Cohort
from popstrata.association.null import NullModel, Structure, fit_null
from popstrata_kernels.arrays import F32, F64, I64, Array
from popstrata_kernels.classes import UNCALLED, Codes
from popstrata_kernels.doses import sums_over_gaps

_NEGLIGIBLE_CHANGE, _MOST_STEPS, _TOLERANCE = 0.03, 12, 0.01
_LEAST_DEVIATIONS, _STRATUM_WIDTH = 2.5, 0.5


class GapWatch:
    """Finds the rows whose called individuals need baselines of their own."""

    def __init__(self, null: NullModel, weights: F32) -> None:
        lanes = np.vstack([weights * own for own in (null.residuals, null.variances, null.means, 1)])
        self._lanes = np.ascontiguousarray(lanes.T, np.float32)
        self._totals = self._lanes.sum(axis=0, dtype=np.float64)

    def rows(self, called: Array) -> I64:
        """For called[row, individual], as bytes."""
        lacking = sums_over_gaps(called, self._lanes)
        excess, information, expected, sizes = np.split(self._totals - lacking, 4, axis=1)
        shifts, shares = np.abs(excess) / (information + 0.5), expected / sizes.clip(1e-6)
        # This is about the relative change of the variance.
        changes = shifts * (np.abs(1 - 2 * shares) + shifts)
        return np.flatnonzero((changes > _NEGLIGIBLE_CHANGE).any(axis=1) & lacking.any(axis=1))


def means_among_called(null: NullModel, weights: F32, called: F32) -> F32:
    """[row, individual], with a baseline for those of each population who are called."""
    labels = null.cases.astype(np.float32)
    predictors = np.tile(null.predictor.astype(np.float32), (len(called), 1))
    for _ in range(_MOST_STEPS):
        means: F32 = expit(predictors)
        steps = (called * (labels - means)) @ weights.T / ((called * means * (1 - means)) @ weights.T + 0.1)
        if np.abs(steps).max(initial=0) < _TOLERANCE:
            break
        predictors += called * (steps.clip(-2, 2) @ weights)
    return means


class Balance(NamedTuple):
    """Evens out missing calls for the signals. Arrays run over all individuals.

    Each individual has a partner of the other label, the same population and a like risk. Where missing calls
    follow the labels, a call is also hidden if the partner's is missing. Cases and controls then have the
    same patterns of missing calls, at single loci and in any set.
    """

    partners: I64
    residuals: F64
    variances: F64

    def apply(self, codes: Codes, rows: I64) -> None:
        total = self.variances.sum() if rows.size else 0
        for row in rows.tolist():
            classes = codes.classes[row]
            missing = np.flatnonzero(classes == UNCALLED)
            inside = self.variances[missing].sum()
            if (
                total * self.residuals[missing].sum() ** 2
                > _LEAST_DEVIATIONS**2 * inside * (total - inside)
                > 0
            ):
                hidden = classes[self.partners] == UNCALLED
                classes[hidden] = codes.doses[row, hidden] = UNCALLED


def no_balance(n_individuals: int) -> Balance:
    return Balance(np.arange(n_individuals), *np.zeros((2, n_individuals)))


def balance(cohort: Cohort, weights: F64, n_individuals: int) -> Balance:
    fixed, own = np.vstack([weights, cohort.covariates, cohort.sex]), cohort.individuals
    null = fit_null(own, cohort.cases, fixed, Structure(fixed[:0], fixed[:0], []), weights).model
    result, rng = no_balance(n_individuals), np.random.default_rng(0)
    result.residuals[own], result.variances[own] = null.residuals, null.variances
    risks = np.rint((null.predictor - null.predictor.mean()) / _STRATUM_WIDTH)
    strata: Array = len(weights) * risks + weights.argmax(axis=0)
    for stratum in np.unique(strata):
        sides = [own[(strata == stratum) & (cohort.cases == label)] for label in (0, 1)]
        for side, other in (sides, sides[::-1]) if all(map(len, sides)) else ():
            result.partners[side] = np.resize(rng.permutation(other), len(side))
    return result
