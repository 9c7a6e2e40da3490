"""Where chains begin."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2

from popstrata.chunks import Genotypes
from popstrata.relatedness import principal_components
from popstrata_kernels.arrays import F32, F64, I16, I64, Array

_SPARE_COMPONENTS = 6
_TRIES_IN_ALL, _FEWEST_TRIES = 12, 3
_TIGHTENINGS, _TRACE, _INERTIA = 30, 0.15, 0.01


def random_start(n_chains: int, n_populations: int, n_individuals: int, rng: np.random.Generator) -> I16:
    return rng.integers(n_populations, size=(n_chains, n_individuals), dtype=np.int16)


def known_start(n_chains: int, n_populations: int, homes: I64, rng: np.random.Generator) -> I16:
    """Anyone without a home starts at random."""
    return np.where(
        homes >= 0, homes.astype(np.int16), random_start(n_chains, n_populations, len(homes), rng)
    )


def component_start(data: Genotypes, n_chains: int, n_populations: int, rng: np.random.Generator) -> I16:
    """Each chain's own k-means on principal components.

    Components count by how far they rise above the weakest. Clear structure then gives every chain a good
    start, and unclear structure scatters them.
    """
    values, vectors = principal_components(data, 8 * -(-(n_populations + _SPARE_COMPONENTS) // 8), rng)
    points = vectors * np.sqrt(values - values[-1])
    if len(np.unique(points, axis=0)) < n_populations:
        return random_start(n_chains, n_populations, data.n_individuals, rng)
    tries = max(_TRIES_IN_ALL // n_chains, _FEWEST_TRIES)
    return np.array([best_k_means(points, n_populations, tries, rng) for _ in range(n_chains)], np.int16)


def best_k_means(points: F64, n_clusters: int, tries: int, rng: np.random.Generator) -> Array:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an empty cluster is only a poor try
        fits = [kmeans2(points, n_clusters, iter=15, minit="++", seed=rng) for _ in range(tries)]
    clusters: Array = min(fits, key=lambda fit: np.sum((points - fit[0][fit[1]]) ** 2))[1]
    return clusters


def tightened(proportions: F64, frequencies: F32) -> tuple[F64, F32]:
    """The same fit, with its populations drawn in to the individuals. Both arrays have a row for each.

    The likelihood hardly minds populations that lie far beyond everyone. A chain takes thousands of sweeps to
    come in from there, pulled by its prior alone, whereas the genotypes push it out from inside at once.
    """
    count, places = len(proportions), proportions
    for _ in range(_TIGHTENINGS):
        shares = np.where(places < min(_TRACE, 1 / count), 0, places) + 1e-9
        shares /= shares.sum(axis=0)
        # A population without members stays where it is.
        corners = np.linalg.solve(
            shares @ shares.T + _INERTIA * np.eye(count), shares @ proportions.T + _INERTIA * np.eye(count)
        )
        places = np.linalg.pinv(corners.T) @ proportions
    return shares, (corners @ frequencies).clip(1e-6, 1 - 1e-6).astype(np.float32)
