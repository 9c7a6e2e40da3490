"""Axes that one stretch of loci carries: an inversion, or ancestry markers that are listed together."""

import math
from typing import NamedTuple

import numpy as np

from popstrata.choice.matrix import Matrix
from popstrata.choice.residuals import by_tile
from popstrata.genotypes import CASE
from popstrata_kernels.arrays import F64, I8, I64, Array, Bool

_REGION_DEVIATIONS, _TRUSTED_ERROR = 9.0, 0.8
_DIPLOID, _MARGIN, _ERRORS, _FEWEST_CONTROLS = 1.0, 0.15, 2.5, 30


class Region(NamedTuple):
    loci: I64
    axis: F64  # [individual]
    error: float  # the share of the axis that is noise
    clear: bool  # whether many of the loci carry the axis, and it is more than usual linkage

    def overlaps(self, other: Region) -> bool:
        return bool(self.loci[0] <= other.loci[-1] and other.loci[0] <= self.loci[-1])

    def lies_in(self, axes: F64) -> bool:
        """For orthonormal axes[individual, axis]."""
        return bool(np.sum((self.axis @ axes) ** 2) > np.sum(self.axis**2) / 2)


def rows_in(matrix: Matrix, regions: list[Region]) -> Bool:
    return np.isin(matrix.loci, np.concatenate([matrix.loci[:0], *(region.loci for region in regions)]))


def densest_region(masses: F64) -> Bool:
    """The stretch of rows with most mass beyond chance, and its flanks, or none."""
    count, result = len(masses), np.zeros(len(masses), bool)
    excess, best = np.append(0, np.cumsum(masses * count - 1)), _REGION_DEVIATIONS
    for width in 2 ** np.arange(3, math.log2(count) - 2, dtype=int):
        deviations = (excess[width:] - excess[:-width]) / math.sqrt(2 * width)
        if deviations.max() > best:
            best, middle = deviations.max(), deviations.argmax() + width / 2
            result = np.abs(np.arange(count) - middle) < 0.75 * width
    return result


def _shapes(values: Array, counted: Bool) -> F64:
    """Kurtosis less squared skewness less 1, of each line of values[line, individual]."""
    shares = counted / counted.sum(axis=1, keepdims=True).clip(1)
    centred = values - np.sum(values * shares, axis=1, keepdims=True)
    second, third, fourth = (np.sum(centred**power * shares, axis=1) for power in (2, 3, 4))
    result: F64 = (fourth - third**2 / second.clip(1e-12)) / second.clip(1e-12) ** 2 - 1
    return result


def _greatest_shape(regions: list[Region], chosen: Bool) -> float:
    """The same for several axes together, without their noise and with a margin for chance."""
    axes = np.column_stack([region.axis[chosen] for region in regions])
    (size, count), noise = axes.shape, _TRUSTED_ERROR * np.mean([region.error for region in regions])
    places = np.linalg.qr(axes - axes.mean(axis=0))[0] * math.sqrt(size)
    lengths = np.sum(places**2, axis=1)
    skew = np.sum((lengths @ places / size) ** 2) / count
    # A rare arrangement may have no homozygotes by chance.
    shape = lengths.var() / count - skew + _MARGIN + _ERRORS * (1 + 2 * skew) / math.sqrt(size)
    return float((shape - 4 * noise + 2 * noise**2) / (1 - noise) ** 2)


def of_populations(matrix: Matrix, labels: I8, regions: list[Region]) -> list[Region]:
    """Those that have too few individuals in the middle of an axis for it to be inherited as one piece.

    By Pearson's inequality pure populations have shape 0, and a sum of two independent haplotypes has
    at least 1. Inbreeding lowers it for a region as it does for single loci, so those set the standard.
    """
    if not regions:
        return []
    # Cases may have been sampled for being homozygous.
    chosen = (labels != CASE) | (np.sum(labels != CASE) < _FEWEST_CONTROLS)
    singles = by_tile(matrix.plain(), lambda _, values: _shapes(values, chosen & (np.abs(values) > 1e-5)))
    common = matrix.copies >= np.median(matrix.copies)
    standard = min(float(np.median(np.hstack(list(singles))[common])), _DIPLOID)
    groups = [list(filter(region.overlaps, regions)) for region in regions]
    return [
        own for own, group in zip(regions, groups, strict=True) if _greatest_shape(group, chosen) < standard
    ]
