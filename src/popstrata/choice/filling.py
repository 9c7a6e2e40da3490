"""What the axes predict for the calls that batches lack.

With the mean in their place, a batch lies nearer the centre at some loci, and so each real axis times each
batch is one more axis. Calls that are missing at random only add noise, and are left as they are.
"""

from typing import NamedTuple

import numpy as np

from popstrata_kernels.arrays import F64, Array


class Filling(NamedTuple):
    """Takes the fitted values from what is called, and gives their part on the axes back to everyone."""

    patterns: F64  # [individual, pattern]
    weights: F64  # [row, pattern] with which they add up to the share of copies that are called
    places: F64  # [individual, 1 + axis], where the first column is constant
    effects: F64  # [row, 1 + axis]

    def weighted(self, weights: Array) -> Filling:
        kept = weights > 0
        return self._replace(weights=self.weights[kept], effects=(self.effects * weights[:, None])[kept])

    def called(self) -> F64:
        """[individual] the share of its copies."""
        result: F64 = self.patterns @ self.weights.mean(axis=0)
        return result

    def transposed(self) -> Filling:
        return Filling(self.weights, self.patterns, self.effects, self.places)

    def times(self, columns: F64) -> F64:
        """[individual, column], for columns[row, column]."""
        result = self.places[:, 1:] @ (self.effects[:, 1:].T @ columns)
        for places, effects in zip(self.places.T, self.effects.T, strict=True):
            result -= places[:, None] * (self.patterns @ (self.weights.T @ (effects[:, None] * columns)))
        return result

    def tile(self, rows: slice) -> F64:
        """[row, individual]"""
        on_axes = self.effects[rows, 1:] @ self.places[:, 1:].T
        fitted = on_axes + np.outer(self.effects[rows, 0], self.places[:, 0])
        return on_axes - fitted * (self.weights[rows] @ self.patterns.T)
