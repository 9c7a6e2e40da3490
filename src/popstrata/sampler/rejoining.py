"""Recognises one combination of loci that a chain holds as two neighbouring signals.

Signals of one scope may not overlap, so neither half can grow into the whole while the other is there.
"""

import math

import numpy as np
from scipy.special import xlogy

from popstrata.chunks import Genotypes
from popstrata.genotypes import CASE, CONTROL
from popstrata.sampler.sets import codes_of
from popstrata_kernels.arrays import F64, I8, Bool
from popstrata_kernels.classes import UNCALLED

_MOST_LOST = 6.0  # nats, for two fewer risks


def _cost(cells: F64) -> float:
    """The sum of n·H over cells[cell, label]."""
    sizes = cells.sum(axis=1)
    return float(xlogy(sizes, sizes).sum() - xlogy(cells, cells).sum())


def joint_effect(data: Genotypes, labels: I8, members: Bool, halves: list[tuple[int, ...]]) -> float | None:
    """The log odds ratio of carrying both halves, or None if carrying only one of them matters too."""
    doses = [codes_of(data, list(loci)).doses for loci in halves]
    called = members & (np.vstack(doses) != UNCALLED).all(axis=0)
    cell = np.asarray(2 * (doses[0] > 0).all(axis=0) + (doses[1] > 0).all(axis=0))
    counts = [np.bincount(cell[called & (labels == label)], minlength=4) for label in (CASE, CONTROL)]
    apart = np.array(counts, float).T
    together = np.array([apart[:3].sum(axis=0), apart[3]])
    if _cost(together) - _cost(apart) > _MOST_LOST:
        return None
    others, carriers = (together[:, 0] + 0.5) / (together[:, 1] + 0.5)
    return math.log(carriers / others)
