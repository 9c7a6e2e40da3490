"""Whether individuals sit at the corners of the structure, or also between them."""

import itertools
from typing import NamedTuple

import numpy as np

from popstrata.choice.axes import Axes
from popstrata.sampler.start import best_k_means
from popstrata.survey.reading import evenly
from popstrata_kernels.arrays import F64

_MOST_INDIVIDUALS, _MOST_AXES = 4000, 11
_REGIONS, _REGIONS_IF_LINKED, _SPLITS = 64, 16, 8
_FREEDOM, _NOISE_MARGIN, _BORROWED = 40.0, 1.05, 40.0
_TRIES, _ROUNDS, _ROUNDS_OF_WEIGHTS, _DRAWS, _TINY = 6, 20, 8, 96, 1e-3
_LEAST_GAIN, _MORE_EACH_IF_ROUGH = 3.0, 0.02  # and 1 more for each corner


class AncestryChoice(NamedTuple):
    admixed: bool
    log_likelihood_ratio: float  # of mixtures against pure individuals alone
    mixed_share: float  # of individuals who are clearly between populations


class _Positions(NamedTuple):
    places: F64  # [individual, axis]
    spreads: F64  # [individual] the relative size of its error
    errors: F64  # [individual, axis, axis] an estimate of the error's covariance, over its spread squared


class _Fit(NamedTuple):
    log_likelihood: float
    corners: F64  # [population, axis]
    chances: F64  # [individual, mixture]


def _positions(axes: Axes, count: int) -> _Positions:
    """Errors are measured by adding up regions of the genome with random signs, which keeps their linkage."""
    matrix, found, rng = axes.matrix, axes.spectrum, np.random.default_rng(3)
    vectors = found.vectors[:, axes.components[:count]]
    loadings = matrix.loadings(vectors)
    called = matrix.called(as_shares=bool(matrix.filling)).scores(loadings**2)
    # The eigenvalue is that of the average individual's calls, or after filling that of all calls.
    usual = np.sum(loadings**2, axis=0) if matrix.filling else called.mean(axis=0)
    reach = matrix.scales[:, None] * (called / usual).clip(0.01)
    spreads = 1 / reach.mean(axis=1)

    order = np.unique(matrix.loci, return_inverse=True)[1]
    regions = order * (_REGIONS_IF_LINKED if axes.linked else _REGIONS) // (order[-1] + 1)
    shares = np.array([np.bincount(regions, own) / own.sum() for own in loadings.T**2])
    # A score is this multiple of the eigenvector once the individual's own share of the loadings is out.
    factors = ((found.spikes + found.aspect) * found.noise)[axes.components[:count]]
    factors *= np.sqrt(1 - np.sum(shares**2, axis=1)).clip(0.3)
    chosen = evenly(len(vectors), _MOST_INDIVIDUALS)
    errors = np.zeros((len(chosen), count, count))
    for signs in rng.choice([-1.0, 1.0], (_SPLITS, _REGIONS)):
        own = matrix.scores(loadings * signs[regions, None])
        own = ((own - vectors @ (vectors.T @ own)) / factors / reach / spreads[:, None])[chosen]
        errors += own[:, :, None] * own[:, None] / _SPLITS
    whitening = np.linalg.inv(np.linalg.cholesky(errors.mean(axis=0) + 1e-9 / len(vectors) * np.eye(count)))
    # Missing calls draw an individual to the centre, unless they were filled.
    places = vectors / (matrix.scales[:, None] if matrix.filling else reach)
    return _Positions(places[chosen] @ whitening.T, spreads[chosen], whitening @ errors @ whitening.T)


def _log_densities(positions: _Positions, centres: F64, covariances: F64) -> F64:
    """[individual, mixture], up to a constant. Rare alleles give errors long tails, so they are Student's."""
    places, count = positions.places, positions.places.shape[1]
    precisions = np.linalg.inv(covariances)
    pulled = np.einsum("mab,mb->ma", precisions, centres)
    products = (places[:, :, None] * places[:, None]).reshape(len(places), -1)
    distances = products @ precisions.reshape(len(centres), -1).T - 2 * places @ pulled.T
    distances = (distances + np.sum(pulled * centres, axis=1)).clip(0) / positions.spreads[:, None] ** 2
    result: F64 = (
        -(_FREEDOM + count) / 2 * np.log1p(distances / _FREEDOM) - np.linalg.slogdet(covariances)[1] / 2
    )
    return result


def _fit(positions: _Positions, corners: F64, mixtures: F64, kinds: F64, rounds: int) -> _Fit:
    """EM. Everyone has one of mixtures[mixture, population], and those of a kind are equally likely."""
    places, spreads, errors = positions
    count, sizes = places.shape[1], kinds.sum(axis=0)
    weights, covariances = np.full(len(sizes), 1 / len(sizes)), np.tile(np.eye(count), (len(corners), 1, 1))
    for _ in range(rounds):
        log_joint = _log_densities(positions, mixtures @ corners, np.tensordot(mixtures, covariances, 1))
        peaks = log_joint.max(axis=1, keepdims=True)
        densities = np.exp(log_joint - peaks)
        by_kind = densities @ kinds / sizes
        # The weights are the slowest to settle, and by far the cheapest to update.
        for _ in range(_ROUNDS_OF_WEIGHTS):
            weights = (weights * (1 / (by_kind @ weights) @ by_kind) + _TINY) / (
                len(places) + _TINY * len(sizes)
            )
        chances = densities * (kinds @ (weights / sizes))
        totals = chances.sum(axis=1, keepdims=True)
        chances /= totals
        own, precise = chances @ mixtures, spreads**-2
        pooled = np.tensordot(own.T, errors, 1) + _BORROWED / _SPLITS * np.eye(count)
        covariances = _NOISE_MARGIN * pooled / (own.sum(axis=0) + _BORROWED / _SPLITS)[:, None, None]
        normal = (mixtures.T * (precise @ chances)) @ mixtures + 1e-6 * np.eye(len(corners))
        corners = np.linalg.solve(normal, (own.T * precise) @ places)
    return _Fit(float(np.sum(np.log(totals) + peaks)), corners, chances)


def _pure(positions: _Positions, n_corners: int, rng: np.random.Generator) -> _Fit:
    """K-means would sooner split a large population than find a small one, so outliers are tried too."""
    places, pure = positions.places, np.eye(n_corners)
    clusters = best_k_means(places, n_corners, _TRIES, rng)
    best = _fit(positions, np.linalg.pinv(pure[clusters]) @ places, pure, pure, _ROUNDS)
    for _ in range(n_corners):
        distances = np.sum((places[:, None] - best.corners) ** 2, axis=2).min(axis=1) / positions.spreads**2
        gaps = np.sum((best.corners[:, None] - best.corners) ** 2, axis=2) + np.diag([np.inf] * n_corners)
        corners = best.corners.copy()
        corners[np.argmin(gaps.min(axis=1) * best.chances.sum(axis=0))] = places[distances.argmax()]
        other = _fit(positions, corners, pure, pure, _ROUNDS)
        if other.log_likelihood < best.log_likelihood + 1:
            break
        best = other
    return best


def _mixtures(n_corners: int, rng: np.random.Generator) -> tuple[F64, F64]:
    """Corners, crosses, backcrosses and draws from all mixtures, and their kinds: these, by main corner."""
    pure, steps = np.eye(n_corners), (0.55, 0.75, 0.9)
    pairs = list(itertools.permutations(pure, 2))
    crosses = np.array([[share * main + (1 - share) * other for main, other in pairs] for share in steps])
    draws = rng.dirichlet([0.5] * n_corners, _DRAWS // n_corners * (n_corners > 2))
    groups = [pure, *crosses, np.vstack([np.roll(draws, shift, axis=1) for shift in range(n_corners)])]
    mixtures = np.vstack(groups)
    kind = np.repeat(np.arange(len(groups)), [len(group) for group in groups]) * n_corners + mixtures.argmax(
        axis=1
    )
    return mixtures, (kind[:, None] == np.unique(kind)).astype(float)


def weigh_mixtures(axes: Axes, K: int) -> AncestryChoice:
    """A population that no axis shows would lie between the others, so a larger K gets a spare corner."""
    count, rng = min(axes.count, K - 1, _MOST_AXES), np.random.default_rng(4)
    positions = _positions(axes, count)
    n_corners = min(count + 1 + (count + 1 < K), len(np.unique(positions.places, axis=0)))
    pure = _pure(positions, n_corners, rng)
    mixtures, kinds = _mixtures(n_corners, rng)
    mixed = _fit(positions, pure.corners, mixtures, kinds, _ROUNDS)
    gain = mixed.log_likelihood - pure.log_likelihood
    between = mixed.chances[:, :n_corners].sum(axis=1) < 0.05
    least = _LEAST_GAIN + n_corners + axes.rough * _MORE_EACH_IF_ROUGH * len(positions.places)
    return AncestryChoice(gain > least, gain, float(between.mean()))
