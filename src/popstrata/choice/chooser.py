"""The choices, which share one search for structure."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import expit

from popstrata.choice.ancestry import AncestryChoice, weigh_mixtures
from popstrata.choice.axes import FEWEST_INDIVIDUALS, FEWEST_ROWS, Axes, find_axes
from popstrata.choice.batches import PATTERNS, without_shadows
from popstrata.choice.drift import NO_AXIS, DriftChoice, weigh_drift
from popstrata.choice.matrix import MOST_ROWS, Matrix
from popstrata.choice.regions import of_populations
from popstrata.choice.sample import unrelated
from popstrata.chunks import Genotypes
from popstrata_kernels.arrays import F64, I8, I64

EVIDENCE = ("eigenvalue_ratio", "p", "search_ln_bayes_factor")
_SPARE_AXES = 4
_WEAK, _UNSEEN_ODDS = 2.2, (0.012, 0.7)  # fitted to simulations
_REGION_IS_REAL = 0.4  # a judgement: the genotypes cannot tell


@dataclass(frozen=True, eq=False)
class KChoice:
    """Arrays have an entry for each K from 1 to the most that was allowed."""

    K: int
    probabilities: F64  # the last is that of the most or more
    evidence: dict[str, F64]  # for each K against one fewer, or NaN
    wants_more: bool
    linked: bool  # whether linkage called for the stricter test


def _axes_tried(most: int) -> int:
    return 8 * max(-(-(most + _SPARE_AXES) // 8), 2)


def working_bytes(n_individuals: int, n_loci: int, most: int) -> int:
    """About what the choices take at most, beside the genotypes."""
    by_axis = 330 * n_individuals + 30 * min(n_loci, MOST_ROWS)
    filling = 40 * PATTERNS * (n_individuals + min(n_loci, MOST_ROWS))
    return (
        filling
        + by_axis * _axes_tried(most)
        + 1000 * min(n_loci, MOST_ROWS)
        + 6000 * min(n_individuals, 4000)
    )


def _probabilities(axes: Axes) -> F64:
    """[K - 1], from each axis's odds given those before it.

    An axis may be too weak to show. That is likely after one that barely shows, and rare after a clear one.
    """
    # A search goes far below the limit of eigenvalues, so it leaves less unseen.
    strengths = np.where(np.isnan(axes.searches) | (axes.log_odds <= 0), axes.strengths, 2 * _WEAK)
    unseen = np.append(0, (_WEAK / strengths) ** 3)[:-1].clip(*_UNSEEN_ODDS)
    log_odds = np.minimum.accumulate(axes.log_odds) + np.log(1.5 + 4 * unseen)
    goes_on = expit(np.logaddexp(log_odds, np.log(unseen)))
    if axes.regions:
        goes_on[axes.count : axes.count + 1] = goes_on[axes.count : axes.count + 1].clip(_REGION_IS_REAL)
    result: F64 = np.append(1, np.cumprod(goes_on)) * np.append(1 - goes_on, 1)
    return result


@dataclass(frozen=True, eq=False)
class Chooser:
    """`data` are the ancestry loci, and related[pair, 2] are close relatives."""

    data: Genotypes
    labels: I8
    related: I64
    most: int = 10

    @cached_property
    def _matrix(self) -> Matrix:
        return Matrix.of(self.data, unrelated(self.data, np.asarray(self.related, np.int64).reshape(-1, 2)))

    @cached_property
    def _axes(self) -> Axes | None:
        """None if the data are too few to test."""
        matrix, labels = self._matrix, self.labels[self._matrix.individuals]
        if matrix.shape[0] < FEWEST_INDIVIDUALS or matrix.shape[1] < FEWEST_ROWS:
            return None
        find = partial(find_axes, labels=labels, count=_axes_tried(self.most), spared=[])
        axes = find(matrix)
        if spared := of_populations(matrix, labels, axes.regions):
            find = partial(find, spared=spared)
            axes = find(matrix)
        return without_shadows(matrix, axes, find)

    @property
    def regional(self) -> bool:
        """Whether an axis was not counted because one stretch of loci carries it."""
        return bool(self._axes and self._axes.regions)

    def k(self) -> KChoice:
        axes, most = self._axes, self.most
        evidence = {name: np.full(most, np.nan) for name in EVIDENCE}
        if axes is None:
            halving = 0.5 ** np.arange(most)
            return KChoice(1, halving / halving.sum(), evidence, False, False)
        ratios = (axes.spectrum.values / axes.spectrum.edges)[axes.components]
        for column, values in zip(evidence.values(), (ratios, axes.p, axes.searches), strict=True):
            column[1 : len(values) + 1] = np.where(np.isfinite(values), values, np.nan)[: most - 1]
        by_k = np.pad(_probabilities(axes), (0, most))
        probabilities, best = np.append(by_k[: most - 1], by_k[most - 1 :].sum()), int(by_k.argmax()) + 1
        return KChoice(min(best, most), probabilities, evidence, best > most, axes.linked)

    def ancestry(self, K: int) -> AncestryChoice:
        if K == 1 or (axes := self._axes) is None or not axes.count:
            return AncestryChoice(False, 0.0, 0.0)
        found = weigh_mixtures(axes, K)
        # Where K clusters cannot hold the structure anyway, mixtures of its main populations count too.
        for fewer in range(3, K if axes.count > K else 0):
            if not found.admixed and (coarser := weigh_mixtures(axes, fewer)).admixed:
                found = coarser
        return found

    def drift(self, K: int) -> DriftChoice:
        return weigh_drift(self._matrix, self._axes, K) if self._axes else NO_AXIS


def choose_k(data: Genotypes, labels: I8, related: I64, most: int) -> KChoice:
    return Chooser(data, labels, related, most).k()


def choose_ancestry(data: Genotypes, labels: I8, related: I64, K: int) -> AncestryChoice:
    return Chooser(data, labels, related, K).ancestry(K)
