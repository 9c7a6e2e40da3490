"""Groups relatives into families of a bounded size."""

import numpy as np

from popstrata.survey.record import Survey
from popstrata_kernels.arrays import I64


def families(survey: Survey, n_individuals: int, largest: int) -> list[I64]:
    """Disjoint groups of 2 to `largest`, joined from the closest pair down."""
    group = [[individual] for individual in range(n_individuals)]
    for first, second in zip(*survey.pairs.T.tolist(), strict=True):
        small, large = sorted((group[first], group[second]), key=len)
        if small is not large and len(small) + len(large) <= largest:
            large += small
            for individual in small:
                group[individual] = large
    distinct = {members[0]: members for members in group if len(members) > 1}
    return [np.sort(members) for members in distinct.values()]
