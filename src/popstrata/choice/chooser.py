"""The two choices, which share one search for structure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from popstrata.choice.ancestry import AncestryChoice, weigh_mixtures
from popstrata.choice.axes import Axes, find_axes
from popstrata.choice.matrix import Matrix
from popstrata.chunks import Genotypes
from popstrata_kernels.arrays import F64, I8, I64, Bool

_SPARE_AXES = 6


@dataclass(frozen=True, eq=False)
class KChoice:
    """Arrays have an entry for each K from 1 to the most that was allowed."""

    K: int
    probabilities: F64  # the last is that of the most or more
    evidence: dict[str, F64]  # for each K against one fewer, or NaN
    wants_more: bool
    linked: bool  # whether linkage called for the stricter test


def unrelated(n_individuals: int, pairs: I64) -> Bool:
    """Leaves out one of each pair, first those who have the most relatives."""
    kept, partners = np.ones(n_individuals, bool), np.bincount(pairs.ravel(), minlength=n_individuals)
    for first, second in pairs[np.argsort(-partners[pairs].max(axis=1), kind="stable")].tolist():
        if kept[first] and kept[second]:
            kept[first if partners[first] > partners[second] else second] = False
    return kept


def _unseen_odds(axes: Axes) -> F64:
    """The odds of an axis too weak to show. They are high after one that barely shows."""
    return np.full(len(axes.log_odds), 0.03)


@dataclass(frozen=True, eq=False)
class Chooser:
    """`data` are the ancestry loci, and related[pair, 2] are close relatives."""

    data: Genotypes
    labels: I8
    related: I64
    most: int = 10

    @cached_property
    def _axes(self) -> Axes | None:
        chosen = unrelated(self.data.n_individuals, np.asarray(self.related, np.int64).reshape(-1, 2))
        count = 8 * max(-(-(self.most + _SPARE_AXES) // 8), 2)
        return find_axes(Matrix.of(self.data, chosen), self.labels[chosen], count)

    def k(self) -> KChoice:
        axes, most = self._axes, self.most
        evidence = {
            name: np.full(most, np.nan) for name in ("eigenvalue_ratio", "p", "search_ln_bayes_factor")
        }
        if axes is None:
            halving = 0.5 ** np.arange(most)
            return KChoice(1, halving / halving.sum(), evidence, False, False)
        for column, values in zip(evidence.values(), (axes.ratios, axes.p, axes.searches), strict=True):
            column[1 : len(values) + 1] = values[: most - 1]
        steps = np.logaddexp(np.minimum.accumulate(axes.log_odds), np.log(_unseen_odds(axes)))
        by_k = np.pad(softmax(np.append(0, np.cumsum(steps))), (0, most))
        probabilities = np.append(by_k[: most - 1], by_k[most - 1 :].sum())
        return KChoice(min(axes.count + 1, most), probabilities, evidence, axes.count >= most, axes.linked)

    def ancestry(self, K: int) -> AncestryChoice:
        if K == 1 or self._axes is None or not self._axes.count:
            return AncestryChoice(False, 0.0, 0.0)
        return weigh_mixtures(self._axes, K)


def choose_k(data: Genotypes, labels: I8, related: I64, most: int) -> KChoice:
    return Chooser(data, labels, related, most).k()


def choose_ancestry(data: Genotypes, labels: I8, related: I64, K: int) -> AncestryChoice:
    return Chooser(data, labels, related, K).ancestry(K)
