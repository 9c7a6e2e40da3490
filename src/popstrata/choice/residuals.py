"""What is left of the genotypes once clear structure is taken out: its size, and the linkage in it."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from popstrata.choice.matrix import Matrix
from popstrata.survey.reading import evenly
from popstrata_kernels.arrays import F32, F64, I64, Bool

_TILE, _NEAR, _FAR = 64, 10, 28  # rows, and distances in loci
_CAP, _STRONG = 12.0, 25.0  # of a pair's deviance
_FEWEST_PAIRS, _LEAST_DEVIATIONS = 200, 4.5
_SAMPLED, _GRID = 640, 2.0**10
_MOST_STRONG, _MOST_STRONG_SHARE = 24, 0.01


class Neighbours(NamedTuple):
    strong: Bool  # [row] clearly correlated with a neighbour
    linked: bool  # whether that is the rule, and not an exception


class Products(NamedTuple):
    """Parts of X Xᵀ."""

    diagonal: F64
    sample: I64  # of the individuals
    sampled: F64  # [sample, sample]

    def scaled(self, scales: F64) -> Products:
        own = scales[self.sample]
        return Products(self.diagonal * scales**2, self.sample, self.sampled * own * own[:, None])

    def less(self, left: F64, right: F64) -> Products:
        """Without left rightᵀ, for two arrays [individual, component]."""
        sampled = self.sampled - left[self.sample] @ right[self.sample].T
        return Products(self.diagonal - np.sum(left * right, axis=1), self.sample, sampled)

    def sum_of_squares(self) -> float:
        """Of all entries, estimated from the sample."""
        size, sampled = len(self.diagonal), len(self.sample)
        between = np.sum(self.sampled**2) - np.sum(self.sampled.diagonal() ** 2)
        return float(np.sum(self.diagonal**2) + between * size * (size - 1) / (sampled * (sampled - 1)))


def _deviances(z: F64, expected: F64) -> F64:
    """Like z², but rare alleles that meet once or twice are no surprise."""
    observed = expected + np.abs(z) * np.sqrt(expected)
    result: F64 = 2 * (xlogy(observed, observed / expected) - observed + expected)
    return result


def _judge(matrix: Matrix, pairs: I64, correlations: F64) -> Neighbours:
    """Structure correlates all loci alike, so near pairs are measured against farther ones."""
    size, n_rows = matrix.shape
    expected = matrix.copies[pairs[0]] * matrix.copies[pairs[1]] / size
    deviances = _deviances(correlations * np.sqrt(size), expected)
    is_near, capped = matrix.loci[pairs[1]] - matrix.loci[pairs[0]] <= _NEAR, np.minimum(deviances, _CAP)
    strong = np.zeros(n_rows, bool)
    strong[pairs[:, deviances > _STRONG * max(capped.sum() / max(len(capped), 1), 1)]] = True
    near, far = capped[is_near], capped[~is_near]
    if min(len(near), len(far)) < _FEWEST_PAIRS:
        return Neighbours(strong, False)
    error = np.sqrt(near.var() / len(near) + far.var() / len(far))
    many = strong.sum() > max(_MOST_STRONG, _MOST_STRONG_SHARE * n_rows)
    return Neighbours(strong, bool(many or near.mean() - far.mean() > _LEAST_DEVIATIONS * error))


def by_tile(matrix: Matrix, job: Callable[[slice, F32], Any]) -> Iterator[Any]:
    """The results of job(rows, values[row, individual]), in the order of the rows."""
    found = {}

    def visit(number: int, tiles: Iterator[tuple[slice, F32]]) -> None:
        found[number] = [job(*tile) for tile in tiles]

    matrix.each_tile(_TILE, visit)
    return (result for number in sorted(found) for result in found[number])


def by_row(matrix: Matrix, without: F64) -> tuple[F64, Neighbours]:
    """Sums of squares beyond the orthonormal without[individual, component], and how neighbours agree."""
    loadings = matrix.loadings(without)

    def compare(rows: slice, values: F32) -> tuple[F64, I64, F64]:
        products = values @ values.T - loadings[rows] @ loadings[rows].T
        squares, distances = products.diagonal().clip(1e-3), matrix.loci[rows] - matrix.loci[rows, None]
        pairs = np.nonzero(
            ((distances > 0) & (distances <= _NEAR)) | (np.abs(distances - _FAR) <= _NEAR // 2)
        )
        return (
            squares,
            rows.start + np.array(pairs),
            products[pairs] / np.sqrt(squares[pairs[0]] * squares[pairs[1]]),
        )

    squares, pairs, correlations = map(np.hstack, zip(*by_tile(matrix, compare), strict=True))
    return squares, _judge(matrix, pairs, correlations)


def by_individual(matrix: Matrix, without: F64) -> tuple[F64, Products]:
    """Sums of squares beyond the orthonormal without[individual, component], and products of the whole."""
    sample, lock = evenly(matrix.shape[0], _SAMPLED), threading.Lock()
    whole, products = np.zeros(matrix.shape[0]), np.zeros((len(sample), len(sample)))

    def visit(_: int, tiles: Iterator[tuple[slice, F32]]) -> None:
        squares, parts = np.zeros(len(whole)), []
        for _rows, values in tiles:
            squares += np.einsum("ri,ri->i", values, values)
            parts.append(values.take(sample, axis=1))
        sampled = np.vstack(parts)
        for total, own in ((whole, squares), (products, sampled.T @ sampled)):
            with lock:
                total += np.rint(own * _GRID) / _GRID  # which adds exactly in any order

    matrix.each_tile(_TILE, visit)
    explained = np.zeros(len(whole))
    if without.size:
        loadings = matrix.loadings(without)
        explained = np.sum(
            without * (2 * matrix.scores(loadings) - without @ (loadings.T @ loadings)), axis=1
        )
    left = (whole - explained) / (1 - np.sum(without**2, axis=1).clip(max=0.5))
    return left, Products(whole, sample, products)
