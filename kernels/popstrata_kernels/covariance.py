"""The covariance of covarying frequencies, and its factor for each band of frequency."""

import math

import numpy as np

from popstrata_kernels.arrays import F32, F64, I64, U64
from popstrata_kernels.bits import wide
from popstrata_kernels.jit import allocating, kernel, subroutine
from popstrata_kernels.random import FREQUENCY_PRIOR_SITE, log_gammas, normal, open_stream


@subroutine
def _factorise(matrix: F64) -> None:
    """Cholesky's lower triangle, in place."""
    for i in range(matrix.shape[0]):
        for j in range(i + 1):
            for k in range(j):
                matrix[i, j] -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = math.sqrt(matrix[i, j]) if i == j else matrix[i, j] / matrix[j, j]


@allocating
def _draw_precisions(stream: U64, scatter: F64, log_halves: F32, precisions: F64) -> None:
    """By Bartlett's decomposition, given the scatter of differences from the first population."""
    size = scatter.shape[0]
    _factorise(scatter)
    roots = np.zeros((size + 1, size))
    for column in range(size):
        for i in range(size - 1, -1, -1):
            value = normal(stream) if i > column else math.sqrt(2 * math.exp(log_halves[i])) * (i == column)
            for later in range(i + 1, size):
                value -= scatter[later, i] * roots[later + 1, column]
            roots[i + 1, column] = value / scatter[i, i]
            roots[0, column] -= roots[i + 1, column]
    for j in range(size + 1):
        for k in range(size + 1):
            precisions[j, k] = 0
            for column in range(size):
                precisions[j, k] += roots[j, column] * roots[k, column]


@kernel
def draw_spread(
    keys: U64,
    sweep: int,
    prior: tuple[float, float, float],
    counts: I64,
    by_band: F64,
    precisions: F64,
    scales: F64,
) -> None:
    """Update precisions[chain, population, population] and then scales[chain, band].

    counts has the splits in each band, and by_band[chain, band, population, population] their scatter.
    """
    drift, spare_freedom, scale_shape = prior
    n_bands, size = counts.size, precisions.shape[1] - 1
    shapes, scatter = np.empty(size + n_bands, np.float32), np.empty((size, size))
    for i in range(size):
        shapes[i] = (size + spare_freedom + counts.sum() - i) / 2
    for band in range(n_bands):
        shapes[size + band] = scale_shape + size * counts[band] / 2
    for chain in range(keys.size):
        stream = open_stream(keys[chain], sweep, wide(FREQUENCY_PRIOR_SITE))
        logs = log_gammas(stream, shapes)
        for j in range(size):
            for k in range(size):
                scatter[j, k] = drift * (1 + (j == k))
                for band in range(n_bands):
                    scatter[j, k] += by_band[chain, band, j + 1, k + 1]
        _draw_precisions(stream, scatter, logs, precisions[chain])
        for band in range(n_bands):
            squares = 0.0
            for j in range(size + 1):
                for k in range(size + 1):
                    squares += by_band[chain, band, j, k] * precisions[chain, j, k]
            scales[chain, band] = (scale_shape + squares * scales[chain, band] / 2) / math.exp(
                logs[size + band]
            )
