"""Whether all loci have drifted, or a few carry the ancestry."""

from typing import NamedTuple

import numpy as np

from popstrata.choice.axes import Axes
from popstrata.choice.matrix import Matrix

_FEW, _SHOWS = 0.3, 0.01


class DriftChoice(NamedTuple):
    everywhere: bool
    drifted_share: float  # of the loci, or NaN if no axis shows


NO_AXIS = DriftChoice(False, np.nan)


def weigh_drift(matrix: Matrix, axes: Axes, K: int) -> DriftChoice:
    """If a share of the loci have normal effects and the rest none, the effects' kurtosis is 3 / share.

    The effects of rare alleles have long tails under any drift, so the commoner half of the rows is used.
    """
    shown = np.flatnonzero(axes.p[: min(axes.count, K - 1)] < _SHOWS)
    if not shown.size:
        return NO_AXIS
    common = matrix.weighted(matrix.copies >= np.median(matrix.copies))
    squares = common.loadings(np.linalg.qr(axes.places[:, shown])[0]) ** 2
    squares /= squares.mean(axis=0).clip(1e-9)
    # Normal noise adds nothing to the fourth cumulant, so only the variance has to be parted from it.
    found = axes.spectrum
    real = (found.spikes * found.noise / found.values)[axes.components[shown]].clip(max=1)
    weights = found.spikes[axes.components[shown]]
    excess = max(weights @ (np.mean(squares**2, axis=0) - 3), 0) / (weights @ real**2)
    share = float(3 / (3 + excess))
    return DriftChoice(share > _FEW, share)
