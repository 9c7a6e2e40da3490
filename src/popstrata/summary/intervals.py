"""Equal-tailed credible intervals of ancestry proportions."""

from collections.abc import Iterable, Sequence

import numpy as np

from popstrata.sampler.draws import UNITS
from popstrata_kernels.arrays import F64, Array

_DRAWS_AT_ONCE = 2**20


def interval_columns(draws: Iterable[Sequence[Array]], level: float) -> dict[str, F64]:
    """From draws[population][chain][draw, individual], which need not be copies."""
    tail, columns = (1 - level) / 2, {}
    for k, chains in enumerate(draws, start=1):
        step = max(_DRAWS_AT_ONCE // sum(map(len, chains)), 1)
        pieces = (
            np.vstack([own[:, i : i + step] for own in chains]) for i in range(0, chains[0].shape[1], step)
        )
        # With this rule a new draw falls between the bounds as often as they say, however few there are.
        bounds = np.hstack(
            [np.quantile(own / UNITS, [tail, 1 - tail], axis=0, method="weibull") for own in pieces]
        )
        columns[f"pop{k}_low"], columns[f"pop{k}_high"] = bounds.round(5)
    return columns
