"""Eigenvalues against the edge of the noise (Patterson, Price and Reich, 2006)."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincc

from popstrata.choice.matrix import Matrix
from popstrata.choice.residuals import Products
from popstrata.relatedness import leading_eigenvectors
from popstrata_kernels.arrays import F64, Array, Bool

# The Tracy-Widom law is close to a shifted gamma with its first three moments.
_MEAN, _VARIANCE, _SKEWNESS = -1.2065336, 1.6077810, 0.2934645
_STEPS, _CLEAR, _GAP = 9, 2.0, 0.06
_DWARFING, _LEAST_SHARE = 10, 0.03
_EVENING = 0.5  # evening out the variances lowers the scores of noise by at least this much, in simulations
_HELD_OUT_STEPS, _HELD_OUT_SCORE, _HELD_OUT_CAP = 5, 5.0, 8.0
_FEWEST_TO_OUTNUMBER_A_PAIR = 30
LEAST_EXCESS = 0.1
"""Over the variance of noise. With very many loci, distant relatives would otherwise be populations."""


class Spectrum(NamedTuple):
    """Of X Xᵀ. Arrays have an entry for each component, against the noise that the earlier ones leave."""

    values: F64
    vectors: F64  # [individual, component]
    noise: F64  # the mean eigenvalue of noise
    rows: F64  # the number of independent rows that would scatter the noise as it is
    scores: F64  # on the Tracy-Widom scale
    edges: F64  # where noise ends

    @property
    def aspect(self) -> F64:
        return (len(self.vectors) - 1 - np.arange(len(self.values))) / self.rows

    @property
    def spikes(self) -> F64:
        """The variance that the structure has along each component, over that of noise."""
        middle = (self.values / self.noise - 1 - self.aspect) / 2
        result: F64 = np.maximum(middle + np.sqrt((middle**2 - self.aspect).clip(0)), np.sqrt(self.aspect))
        return result

    @property
    def errors(self) -> F64:
        """The share of each eigenvector that is noise."""
        return 1 - (1 - self.aspect / self.spikes**2) / (1 + self.aspect / self.spikes)


def upper_tail(scores: F64) -> F64:
    shape = 4 / _SKEWNESS**2
    tail: F64 = gammaincc(shape, (shape + (scores - _MEAN) * np.sqrt(shape / _VARIANCE)).clip(0))
    return tail


def _edge(size: Array, rows: Array) -> tuple[F64, F64]:
    """The centre and scale of the largest eigenvalue of noise, whose mean eigenvalue is 1."""
    first, second = np.sqrt(size - 0.5), np.sqrt(rows - 0.5)
    return (first + second) ** 2 / rows, (first + second) * np.cbrt(1 / first + 1 / second) / rows


def without(axes: F64, vectors: F64) -> F64:
    return vectors - axes @ (axes.T @ vectors)


def components(matrix: Matrix, count: int, steps: int, beyond: F64 | None = None) -> tuple[F64, F64]:
    """Eigenvalues and eigenvectors, of what the orthonormal columns of `beyond` leave."""
    size = matrix.shape[0]
    axes = np.zeros((size, 0)) if beyond is None else beyond
    block = without(axes, np.random.default_rng(0).standard_normal((size, min(count, size))))
    return leading_eigenvectors(
        lambda own: without(axes, matrix.scores(matrix.loadings(without(axes, own)))), block, steps
    )


def spectrum(matrix: Matrix, products: Products, unevenness: float, count: int, beyond: F64) -> Spectrum:
    """Of what the orthonormal `beyond` leaves. `unevenness` is the rows' variances' relative variance."""
    values, vectors = components(matrix, count, _STEPS, beyond)
    size, n_rows = matrix.shape[0] - 1 - beyond.shape[1], matrix.shape[1] - beyond.shape[1]
    count = max(min(len(values), min(size, n_rows) // 2), 1)
    values, vectors, earlier = values[:count], vectors[:, :count], np.arange(count)
    if beyond.size:
        images = matrix.scores(matrix.loadings(beyond))
        products = products.less(beyond, images).less(without(beyond, images), beyond)
    sizes, rows = size - earlier, n_rows - earlier

    # Rows that are uneven or alike scatter the eigenvalues after each one, as fewer rows would.
    total = products.diagonal.sum()
    left = (total - np.cumsum(values)).clip(1e-6 * total)
    squares = (
        products.less(vectors * values, vectors).sum_of_squares() + np.sum(values**2) - np.cumsum(values**2)
    )
    excess = ((squares / left**2 - 1 / (sizes - 1)) * (rows - 1) - 1).clip(unevenness)
    # After the axes of diagnostic loci too little is left for its scatter to be measured.
    dwarfing = (values > _DWARFING * left) & (values > _LEAST_SHARE * total) & shared_widely(vectors)
    excess[dwarfing & (np.minimum(sizes, rows) > _DWARFING)] = unevenness
    # What drift adds to it is larger in some populations than in others, and the edge follows the worst.
    drift = (np.cumsum(values) - values - earlier * left / sizes).clip(0) / total
    excess += np.minimum(2 * (excess - unevenness), drift / 2)
    # The same scatter is matched on the shorter side, where no eigenvalue is 0.
    shown = (sizes / (1 + excess * sizes / rows), rows) if n_rows < size else (sizes, rows / (1 + excess))
    centres, scales = _edge(shown[0].clip(1), shown[1].clip(1))
    units = (left + values) / shown[0]

    # Later structure is no noise, so a clear component lends its noise to all before it.
    own = np.maximum(earlier, np.flatnonzero((values / units - centres) / scales > _CLEAR).max(initial=0))
    scores = (values / units[own] - centres[own]) / scales[own] + _EVENING
    noise = (left + values) / sizes
    return Spectrum(values, vectors, noise[own], (rows / (1 + excess))[own], scores, (units * centres)[own])


def shared_widely(vectors: F64) -> Bool:
    """Which columns are more than an outlier or a pair of relatives."""
    largest = np.sort(vectors**2, axis=0)[-2:].sum(axis=0)
    result: Bool = (largest < 0.5) | (len(vectors) < _FEWEST_TO_OUTNUMBER_A_PAIR)
    return result


def _held_out(learner: Matrix, judge: Matrix, count: int) -> tuple[F64, F64]:
    """The learner's components, turned to have falling variance in the judge's rows, and their scores."""
    size, n_rows = judge.shape
    count = min(count, size // 2, learner.shape[1] // 2, n_rows // 2)
    vectors = components(learner, count, _HELD_OUT_STEPS)[1]
    probes = without(vectors, np.random.default_rng(2).standard_normal((size, 16)))
    probes = without(1 / judge.scales[:, None] / np.linalg.norm(1 / judge.scales), probes)
    loadings, noise = judge.loadings(vectors), judge.loadings(probes / np.linalg.norm(probes, axis=0))
    # A causal locus in the judge's half may echo others in the learner's.
    lengths = np.sum(loadings**2, axis=1).clip(1e-9)
    loadings *= np.sqrt(np.minimum(_HELD_OUT_CAP * np.median(lengths) / lengths, 1))[:, None]
    values, rotation = np.linalg.eigh(loadings.T @ loadings)
    covariance = noise.T @ noise
    unit = max(covariance.diagonal().mean(), 1e-9)
    rows = np.clip(unit**2 / np.mean(covariance[np.triu_indices(16, 1)] ** 2).clip(1e-30), 1, n_rows)
    centres, scales = _edge(count - np.arange(count), rows)
    scores = (values[::-1] / unit - np.maximum(centres, 1 + LEAST_EXCESS)) / scales
    return vectors @ rotation[:, ::-1], scores


def confirmed(matrix: Matrix, count: int) -> tuple[F64, F64]:
    """Components of one half of the genome that the other half confirms, and the scores of all tried.

    This holds under any linkage, but it takes stronger structure than the edge of the noise does.
    """
    size, n_rows = matrix.shape
    # A gap between the halves keeps them from sharing a region.
    first = matrix.loci < matrix.loci[int(n_rows * (0.5 - _GAP / 2))]
    second = matrix.loci >= matrix.loci[int(n_rows * (0.5 + _GAP / 2))]
    if min(first.sum(), second.sum()) < 2:
        return np.zeros((size, 0)), np.zeros(0)
    halves = matrix.weighted(first), matrix.weighted(second)
    found = []
    for learner, judge in (halves, halves[::-1]):
        vectors, scores = _held_out(learner, judge, count)
        wide = shared_widely(vectors)
        found.append((vectors[:, wide], scores[wide]))
    tried = min(len(scores) for _, scores in found)
    scores = np.mean([scores[:tried] for _, scores in found], axis=0) - _HELD_OUT_SCORE + _CLEAR
    real = int(np.sum(np.minimum.accumulate(scores) > _CLEAR))
    if not real:
        return np.zeros((size, 0)), scores
    both = np.linalg.qr(np.hstack([vectors[:, :real] for vectors, _ in found]))[0]
    vectors = leading_eigenvectors(lambda own: matrix.scores(matrix.loadings(own)), both, 3)[1]
    return vectors[:, :real], scores
