"""Comparing inferred memberships with true populations, whatever the clusters are called."""

import numpy as np

from popstrata.matching import best_match
from popstrata_kernels.arrays import I64, Array


def best_relabelling(membership: Array, populations: Array) -> I64:
    """The true population that each column of membership[individual, cluster] stands for.

    The matching is one to one, so surplus clusters get numbers that no population has.
    """
    membership, populations = np.asarray(membership), np.asarray(populations)
    clusters = membership.shape[1]
    agreement = np.zeros((clusters, max(clusters, populations.max() + 1)))
    np.add.at(agreement, (membership.argmax(axis=1), populations), 1)
    return best_match(agreement.T)


def accuracy(membership: Array, populations: Array) -> float:
    """The share of individuals whose most probable population is right, after the best relabelling."""
    called = best_relabelling(membership, populations)[np.asarray(membership).argmax(axis=1)]
    return float(np.mean(called == populations))
