"""Finds the patterns in which calls are missing, and fits the axes to the calls that are there."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from popstrata.choice.axes import Axes
from popstrata.choice.filling import Filling
from popstrata.choice.matrix import Matrix
from popstrata.choice.spectrum import components
from popstrata_kernels.arrays import F64

PATTERNS = 32
_STEPS, _ROUNDS, _AT_ONCE = 3, 6, 1024
_MOST_ROWS = 0.9
_HARMLESS, _MARGIN = 0.15, 3.0  # of a shadow's strength


def _solved(sums: F64, own: F64, others: F64, known: F64, ridge: F64) -> F64:
    """Least squares for each line of sums[line, axis], on known[other, axis] with weights own othersᵀ."""
    by_pattern = np.array([(known.T * weights) @ known for weights in others.T])
    parts = []
    for start in range(0, len(sums), _AT_ONCE):
        lines = slice(start, start + _AT_ONCE)
        values, vectors = np.linalg.eigh(np.tensordot(own[lines], by_pattern, 1) + np.diag(ridge))
        # The patterns only approximate the weights, which may thus be negative.
        turned = np.einsum("lab,la->lb", vectors, sums[lines]) / values.clip(ridge.min())
        parts.append(np.einsum("lab,lb->la", vectors, turned))
    return np.vstack(parts)


def _fitted(matrix: Matrix, patterns: F64, weights: F64, places: F64) -> Filling:
    """Each row's regression on the places, among those who are called. Ridges are prior precisions."""
    places = np.linalg.qr(np.column_stack([np.ones(len(places)), places]))[0]
    loadings = matrix.loadings(places)
    ridge = 1 / np.mean(loadings**2, axis=0).clip(1)
    ridge[0] = ridge.min()
    return Filling(patterns, weights, places, _solved(loadings, weights, patterns, places, ridge))


@dataclass(frozen=True, eq=False)
class _Batches:
    matrix: Matrix

    @cached_property
    def _called(self) -> Matrix:
        return self.matrix.called(as_shares=True)

    @cached_property
    def _patterns(self) -> tuple[F64, F64]:
        """The first is how often each individual is called, and the others are batches."""
        return components(self._called, PATTERNS, _STEPS)

    @cached_property
    def _shares(self) -> F64:
        """[individual, 1] of its copies that are called."""
        n_rows = self.matrix.shape[1]
        return self._called.scores(np.ones((n_rows, 1))) / n_rows

    def _places(self, axes: Axes) -> F64:
        return axes.places if axes.matrix.filling else axes.places / self._shares.clip(0.1)

    def sound(self, axes: Axes, filled: int) -> int:
        """How many axes are no shadows, if the first `filled` cast none. 0 if no filling is needed."""
        places, strengths, missing = self._places(axes), axes.strengths[: axes.count], 1 - self._shares[:, 0]
        masses = places**2 / np.sum(places**2, axis=0) * strengths
        if not filled and np.max(missing @ masses) < _HARMLESS:
            return 0
        values, patterns = self._patterns
        shadows = np.max((patterns**2 * values)[:, 1:].T @ masses, axis=0) * len(places) / values[0]
        if not filled and shadows.max() < _HARMLESS:
            return 0
        brighter = strengths[filled + 1 :] > _MARGIN + _MARGIN * np.cumsum(shadows[filled:-1])
        return filled + 1 + int(np.cumprod(brighter).sum())

    def filling(self, axes: Axes, count: int) -> Filling:
        """Alternating least squares from the first `count` axes, which suspect rows do not move."""
        patterns, trusted, places = self._patterns[1], axes.matrix.plain(), self._places(axes)[:, :count]
        # Where a batch lacks a stretch of loci, shadows look like regions, and many sound rows are suspect.
        if trusted.shape[1] < _MOST_ROWS * self.matrix.shape[1]:
            trusted = self.matrix
        weights, ridge = trusted.called(as_shares=True).loadings(patterns), float(len(places))
        for _ in range(_ROUNDS):
            fit = _fitted(trusted, patterns, weights, places)
            effects = fit.effects[:, 1:]
            intercepts = fit.places[:, :1] * (patterns @ (weights.T @ (fit.effects[:, :1] * effects)))
            sums = trusted.scores(effects) - intercepts
            places = _solved(sums, patterns, weights, effects, np.full(places.shape[1], ridge))
        return _fitted(self.matrix, patterns, self._called.loadings(patterns), places)


def without_shadows(matrix: Matrix, axes: Axes, find: Callable[[Matrix], Axes]) -> Axes:
    """An axis may be an earlier one's shadow on a batch, so it counts only once those are filled in."""
    batches, filled = _Batches(matrix), 0
    while axes.count > filled and (filled := batches.sound(axes, filled)):
        axes = find(replace(matrix, filling=batches.filling(axes, filled)))
    return axes
