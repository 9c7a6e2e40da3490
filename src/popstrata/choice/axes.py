"""Finds the axes of population structure. K populations, pure or mixed, span K - 1 of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from popstrata.choice import residuals, search
from popstrata.choice.matrix import Matrix
from popstrata.choice.regions import Region, densest_region, rows_in
from popstrata.choice.spectrum import (
    LEAST_EXCESS,
    Spectrum,
    confirmed,
    shared_widely,
    spectrum,
    upper_tail,
    without,
)
from popstrata.genotypes import CASE, CONTROL
from popstrata_kernels.arrays import F64, I8, I64, Bool

_ROUNDS, _MANY_ROWS = 3, 200
_MOST_SUSPECTS, _FEW_ROWS, _OUTLYING = 24, 6, 25.0
_LEAST_MASS, _MOST_MASS = 0.08, 0.22
_CLEAR_RATIO, _MOST_OF_IT, _LEFT_UNEVEN = 1.2, 0.5, 0.5
_MEDIAN_CHI_SQUARE, _SOFTENING, _ROWS_TO_EVEN = 0.455, 0.7, 80
FEWEST_INDIVIDUALS, FEWEST_ROWS = 6, 4
# An axis is as likely as not at this p-value, or at this log Bayes factor of a search.
_EVEN_P, _EVEN_SMALL, _EVEN_SPARSE = 0.015, 7.0, 2.5


@dataclass(frozen=True, eq=False)
class Axes:
    """Arrays have an entry for each axis that was tried, the clearest first."""

    matrix: Matrix  # without suspect rows
    spectrum: Spectrum  # of that matrix
    components: I64  # its place in the spectrum
    log_odds: F64  # what the tests say for it, given the axes before it
    p: F64
    searches: F64  # the log Bayes factor of the search that looked for it
    linked: bool
    regions: list[Region] = field(default_factory=list)  # that carry a clear axis, which is not counted

    @property
    def rough(self) -> bool:
        """Whether sums over the rows are far from normal."""
        return self.linked or self.matrix.shape[1] < _MANY_ROWS

    @property
    def count(self) -> int:
        return int(np.sum(np.minimum.accumulate(self.log_odds) > 0))

    @property
    def places(self) -> F64:
        """[individual, axis that counts]"""
        return self.spectrum.vectors[:, self.components[: self.count]] / self.matrix.scales[:, None]

    @property
    def strengths(self) -> F64:
        """Over the least that eigenvalues can show."""
        result: F64 = (self.spectrum.spikes / np.sqrt(self.spectrum.aspect))[self.components]
        return result


def _largest(values: F64, least: float, most: int) -> Bool:
    chosen = np.zeros(len(values), bool)
    chosen[np.argsort(-values, kind="stable")[: min(most, len(values) // 4)]] = True
    return chosen & (values > least)


def _associated(matrix: Matrix, labels: I8, axes: F64) -> Bool:
    """Rows that follow the labels far more than the rest. A difference in prevalence would move them all."""
    cases, controls = labels == CASE, labels == CONTROL
    if not (cases.any() and controls.any()):
        return np.zeros(matrix.shape[1], bool)
    contrast = without(axes, (cases / cases.sum() - controls / controls.sum())[:, None])
    squares = matrix.loadings(contrast)[:, 0] ** 2
    unit = np.median(squares) / _MEDIAN_CHI_SQUARE
    return _largest(squares, unit * (2 * math.log(len(squares)) + 6), _MOST_SUSPECTS)


def _outlying(matrix: Matrix, found: Spectrum, linked: bool) -> tuple[Bool, list[Region]]:
    """The few rows, and the regions, without which a component would sink into the noise."""
    few, regions, standing = np.zeros(matrix.shape[1], bool), [], np.flatnonzero(found.scores > 0)
    masses = matrix.loadings(found.vectors[:, standing]).T ** 2 / found.values[standing, None]

    def carried(own: F64, rows: Bool, ratio: float) -> bool:
        mass = own[rows].sum() - rows.mean()
        return bool(mass > _LEAST_MASS and ratio * (1 - mass / (1 - rows.mean())) ** 2 < 1)

    for own, place in zip(masses, standing, strict=True):
        ratio = found.values[place] / found.edges[place]
        if carried(own, rows := _largest(own, min(_OUTLYING / len(own), _MOST_MASS), _FEW_ROWS), ratio):
            few |= rows
        largest = own[rows].sum()
        if carried(own, rows := densest_region(own), ratio):
            # With linkage, every region has a weak axis of its own.
            strong = not linked or (ratio > _CLEAR_RATIO and own[rows].sum() > _MOST_OF_IT)
            clear = strong and largest < _MOST_OF_IT * (own[rows].sum() - rows.mean())
            regions.append(
                Region(matrix.loci[rows], found.vectors[:, place] / matrix.scales, found.errors[place], clear)
            )
    return few, regions


def _hints(whole: Matrix, suspects: Bool, labels: I8) -> F64:
    """Populations have their own causes, so among the cases the causal loci hint at who belongs where."""
    chosen = labels == CASE if np.sum(labels == CASE) > 1 else np.ones(len(labels), bool)
    rows = np.flatnonzero(suspects)[:_MOST_SUSPECTS]
    if not rows.size:
        return np.zeros((len(labels), 0))
    values = whole.scores((np.arange(len(suspects))[:, None] == rows).astype(float))
    values = (values - values[chosen].mean(axis=0)) * chosen[:, None]
    leading = np.linalg.svd(values, full_matrices=False)[0][:, :2] * math.sqrt(chosen.sum())
    angles = np.linspace(0, np.pi, 4, endpoint=False)
    turned = leading @ [np.cos(angles), np.sin(angles)] if leading.shape[1] == 2 else leading
    return np.hstack([turned, 2.5 * turned])


def _log_odds(scores: F64) -> F64:
    result: F64 = np.log(_EVEN_P / upper_tail(scores).clip(1e-300))
    return result


def _tested(matrix: Matrix, found: Spectrum) -> Axes:
    wide = np.flatnonzero(shared_widely(found.vectors))
    scores = np.where(found.values > (1 + LEAST_EXCESS) * found.noise, found.scores, -math.inf)[wide]
    return Axes(matrix, found, wide, _log_odds(scores), upper_tail(scores), np.full(len(wide), np.nan), False)


def _cross_tested(matrix: Matrix, found: Spectrum, count: int, spared: list[Region]) -> Axes:
    """Components of linkage may outrank real ones, so those most like the confirmed are put first."""
    vectors, scores = confirmed(matrix, count)
    for region in spared:
        if not region.lies_in(vectors):
            vectors = np.linalg.qr(np.column_stack([vectors, region.axis * matrix.scales]))[0]
            scores = np.append(found.scores[0], scores)[: len(found.scores)]
    likeness = np.sum((vectors.T @ found.vectors) ** 2, axis=0)
    others = np.argsort(np.argsort(-likeness, kind="stable")) >= vectors.shape[1]
    order, scores = np.argsort(others, kind="stable")[: len(scores)], scores[: len(others)]
    return Axes(
        matrix, found, order, _log_odds(scores), upper_tail(scores), np.full(len(order), np.nan), True
    )


def _searched(axes: Axes, beyond: Callable[[F64], Spectrum], variances: F64, hints: F64) -> Axes:
    """A cluster may be one that a component half showed, so the components are tested again without it."""
    matrix, found, clusters = axes.matrix, axes.spectrum, np.zeros((axes.matrix.shape[0], 0))
    log_odds, searches, rest = list(axes.log_odds), list(axes.searches), axes
    while (place := clusters.shape[1] + rest.count) < len(log_odds):
        real = int(np.sum(np.minimum.accumulate(_log_odds(found.scores)) > 0))
        cluster = search.small_cluster(matrix, found, real, clusters)
        odds = cluster.log_bayes_factor - _EVEN_SMALL
        searches[place] = cluster.log_bayes_factor
        if odds <= 0:
            if place == 0 and hints.size:
                sparse = search.sparse_split(matrix, found, variances, hints)
                odds, searches[0] = max(odds, sparse - _EVEN_SPARSE), max(searches[0], sparse)
            log_odds[place] = max(log_odds[place], odds)
            break
        members = (cluster.members - cluster.members.mean()) * matrix.scales
        clusters = np.linalg.qr(np.column_stack([clusters, members]))[0]
        found = beyond(clusters)
        rest = _tested(matrix, found)
        if clusters.shape[1] + rest.count > place:
            log_odds[place] = odds
        for later, own in enumerate(rest.log_odds[: len(log_odds) - clusters.shape[1]], clusters.shape[1]):
            if later > place:
                log_odds[later] = own
    return replace(axes, log_odds=np.array(log_odds), searches=np.array(searches))


def _evened(squares: F64) -> F64:
    """Weights that even out the sums of squares, within limits."""
    weights: F64 = (squares / max(np.median(squares), 1e-9)).clip(0.2) ** -0.5
    return weights


def find_axes(matrix: Matrix, labels: I8, count: int, spared: list[Region]) -> Axes:
    """Tries up to `count` axes. Those of the `spared` regions are taken to be real."""
    size, n_rows = matrix.shape
    nothing = np.zeros((size, 0))
    suspects = _associated(matrix, labels, nothing)
    clear = confirmed(matrix.weighted(~suspects), count)[0]
    if spared:
        clear = np.linalg.qr(np.column_stack([clear, *(region.axis for region in spared)]))[0]
    suspects = _associated(matrix, labels, clear)

    squares, (strong, linked) = residuals.by_row(matrix, clear)
    # One rare allele that two individuals share must not outweigh the noise of all other rows.
    softened = matrix.copies / (matrix.copies + _SOFTENING * size / math.sqrt(n_rows))
    whole = matrix.weighted(_evened(squares) * np.sqrt(softened))
    unevenness = float(softened.var() / softened.mean() ** 2)

    def evened(kept: Bool) -> tuple[Matrix, Callable[[F64], Spectrum]]:
        matrix = whole.weighted(kept)
        squares, products = residuals.by_individual(matrix, clear)
        # With few rows, an individual's sum of squares mostly tells which rare alleles it happens to have.
        squares += squares.mean() * (_ROWS_TO_EVEN / len(matrix.loci)) ** 2
        if matrix.filling:
            # A batch that was evened in full would have the noise of its fewer rows, which reaches further.
            squares /= matrix.filling.called().clip(0.01) ** _LEFT_UNEVEN
        matrix = replace(matrix, scales=_evened(squares))
        return matrix, partial(spectrum, matrix, products.scaled(matrix.scales), unevenness, count)

    doubted: list[Region] = []
    if not linked and np.mean(suspects | strong) < 0.5:
        # These may be the best markers of a region, whose axis would be lost unseen with them.
        if np.sum(strong & ~suspects) > _FEW_ROWS and not spared:
            matrix, beyond = evened(~suspects)
            doubted = [region for region in _outlying(matrix, beyond(nothing), linked)[1] if region.clear]
        suspects |= strong | rows_in(whole, doubted)

    for _ in range(_ROUNDS):
        kept = ~suspects
        matrix, beyond = evened(kept)
        found = beyond(nothing)
        outlying, regions = _outlying(matrix, found, linked)
        regions = [region for region in regions if not any(map(region.overlaps, spared))]
        doubted += regions
        outlying = outlying & ~rows_in(matrix, spared) | rows_in(matrix, regions)
        if linked or not outlying.any() or np.sum(~outlying) < FEWEST_ROWS:
            break
        suspects[kept] = outlying
    doubted = [region for region in doubted if region.clear]
    if linked:
        axes = _cross_tested(matrix, found, count, spared)
    elif not (axes := _tested(matrix, found)).rough:
        axes = _searched(
            axes, beyond, softened[kept], _hints(whole, ~kept & ~rows_in(whole, doubted), labels)
        )
    counted = np.linalg.qr(axes.places)[0]
    return replace(axes, regions=[own for own in doubted if not own.lies_in(counted)])
