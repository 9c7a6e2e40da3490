"""Gives the best pairs the variance that the null model implies.

A predictor that was fitted to the labels has taken up part of their noise, and of any signal. A test that
holds it fixed is therefore conservative: a contrast d of the residuals has the variance d'Pd, and not d'Wd.
Their ratio, for the contrast that a pair's interaction follows, scales its statistic.
"""

from collections.abc import Callable

import numpy as np

from popstrata.association.null import NullModel
from popstrata.association.pair_hits import in_order, set_p
from popstrata.association.pair_scan import Strata
from popstrata_kernels.arrays import F64, Array
from popstrata_kernels.pair_fit import ANCHOR, DF, FIELDS, PARTNER, TEST
from popstrata_kernels.pair_retest import retest_pairs
from popstrata_kernels.planes import Planes

RESCALED = 1000
"""Each costs a projection. The others take a cautious quantile of the ratios that these had."""
_AT_ONCE, _CAUTIOUS = 20, 0.9
_LEAST_RATIO = 0.25  # a contrast that the model has all but absorbed would magnify the errors of its fit
_LARGEST_PREDICTOR = 30.0


def odds_of(null: NullModel, n_individuals: int) -> F64:
    odds = np.ones(n_individuals)
    odds[null.individuals] = np.exp(np.clip(null.predictor, -_LARGEST_PREDICTOR, _LARGEST_PREDICTOR))
    return odds


def rescale(hits: Array, read: Callable[[int, int], Planes], strata: Strata, null: NullModel) -> Array:
    """Take hits in order, and return them in their new order."""
    hits, odds = hits.copy(), odds_of(null, strata.n_individuals)
    ratios = np.ones(len(hits))
    for start in range(0, min(len(hits), RESCALED), _AT_ONCE):
        some = hits[start : start + _AT_ONCE]
        loci, places = np.unique(np.concatenate([some["first"], some["second"]]), return_inverse=True)
        columns = np.concatenate([strata.columns(read(locus, locus + 1)) for locus in loci.tolist()])
        fields, contrasts = np.zeros((len(some), FIELDS)), np.zeros((len(some), strata.n_individuals))
        fields.T[[ANCHOR, PARTNER, TEST, DF]] = *places.reshape(2, -1), some["test"], some["df"]
        retest_pairs(columns, columns, strata.masks, odds, fields, contrasts)
        contrasts = np.ascontiguousarray(contrasts[:, null.individuals])
        true, assumed = (null.project(contrasts) * contrasts).sum(axis=1), contrasts**2 @ null.variances
        np.divide(true, assumed, out=ratios[start : start + len(some)], where=assumed > 0)
    if len(hits) > RESCALED:
        ratios[RESCALED:] = np.quantile(ratios[:RESCALED], _CAUTIOUS)
    hits["scale"] *= np.maximum(ratios, _LEAST_RATIO)
    set_p(hits)
    return in_order(hits)
