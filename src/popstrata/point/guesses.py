"""Admixture proportions from principal components.

Mixtures of K populations lie in a simplex that spans K - 1 components. A guess finds its corners, and gives
each individual's place between them.
"""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.linalg import qr

from popstrata.chunks import Genotypes
from popstrata.relatedness import principal_components
from popstrata_kernels.arrays import F64

_SPARE_COMPONENTS = 2
_CLUSTERS_A_CORNER = 2
_REFINEMENTS = 20
_LEAST = 0.003  # leaves each population something of everyone to learn from


def component_count(K: int) -> int:
    """Whole vectors of 8 cost no more than parts of them."""
    return 8 * -(-(K - 1 + _SPARE_COMPONENTS) // 8)


def first_guesses(data: Genotypes, count: int, K: int, rng: np.random.Generator) -> F64:
    """[guess, population, individual]. The first uses the leading components.

    The others blur the eigenvalues by about their sampling error, so they differ where the data leave doubt.
    """
    if K == 1:
        return np.ones((count, 1, data.n_individuals))
    values, vectors = principal_components(data, component_count(K), rng)
    # With few loci or individuals, some components are not there at all.
    present = values > 1e-4 * max(values[0], 1)
    values, vectors = values[present], vectors[:, present]
    if len(values) < K - 1:
        return rng.dirichlet(np.ones(K), (count, data.n_individuals)).transpose(0, 2, 1).copy()
    error = values[-1] * min(np.sqrt(data.n_individuals / max(data.n_alleles - data.n_loci, 1)), 1)
    guesses = []
    for guess in range(count):
        noise = rng.standard_normal((len(values), len(values))) * error * (guess > 0)
        rotation = np.linalg.eigh(np.diag(values) + (noise + noise.T) / 4)[1][:, 1 - K :]
        guesses.append(_within_simplex(vectors @ rotation * np.sqrt(data.n_individuals), K, rng).T)
    return np.array(guesses)


def _within_simplex(points: F64, K: int, rng: np.random.Generator) -> F64:
    """Proportions [individual, population]. The corners start as the cluster centres that span most."""
    lifted = np.column_stack([points, np.ones(len(points))])
    n_clusters = min(_CLUSTERS_A_CORNER * K, len(np.unique(points.round(6), axis=0)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an empty cluster keeps its first centre
        centres = kmeans2(lifted, n_clusters, minit="++", seed=rng)[0]
    corners = centres[qr(centres.T, mode="r", pivoting=True)[1][:K]].astype(np.float64)
    for _ in range(_REFINEMENTS):
        proportions: F64 = np.maximum(lifted @ np.linalg.pinv(corners), _LEAST)
        proportions /= proportions.sum(axis=1, keepdims=True)
        corners = np.linalg.pinv(proportions.T @ proportions) @ (proportions.T @ lifted)
    return proportions
