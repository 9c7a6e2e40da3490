"""Matching two numberings of the same populations."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from popstrata_kernels.arrays import I64, Array


def best_match(overlap: Array) -> I64:
    """For each column of overlap, the row that goes with it in the best one-to-one matching."""
    return linear_sum_assignment(overlap.T, maximize=True)[1].astype(np.int64)
