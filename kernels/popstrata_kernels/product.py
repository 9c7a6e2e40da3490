"""A matrix of bits times a matrix of reals, by table look-up (the method of four Russians).

The sums of all 256 subsets of 8 weights are tabulated, so one look-up does 8 multiply-adds in each vector
lane. Lanes hold the populations of all chains, which is why further chains cost so little.
"""

from typing import Any

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import F32, F64, U32
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine

_ROWS_IN_FLOAT32 = 16
_COLUMNS_IN_CACHE = 4096
_ROUNDER = 1.5 * 2.0 ** (52 - 20)


def lane_layout(n_lanes: int) -> tuple[int, int]:
    """The number of vectors, and their width, that hold this many lanes."""
    width = 1 if n_lanes <= 1 else 4 if n_lanes <= 4 else 8
    return -(-n_lanes // width), width


@inlined
def on_grid(value: Any) -> Any:
    """Round to a multiple of 2^-20. Such numbers add exactly, so the order of chunks does not matter."""
    return (np.float64(value) + _ROUNDER) - _ROUNDER


@inlined
def _add_row(zero: Any, width: int, row: U32, weights: F32, tables: F32, sums: F32) -> None:
    for byte in range(4):
        table = 256 * width * byte
        simd.store(tables, table, zero)
        for bit in range(8):
            weight, half = simd.load(zero, weights, (8 * byte + bit) * width), width << bit
            if width == 1 and bit > 2:
                for subset in range(table, table + half, 8):
                    eight = simd.load(simd.zeros(tables, 8), tables, subset)
                    simd.store(tables, subset + half, eight + simd.repeat(weight, 8))
            else:
                for subset in range(table, table + half, width):
                    simd.store(tables, subset + half, simd.load(zero, tables, subset) + weight)
    for column in range(row.size):
        word = np.int64(row[column])
        first = simd.load(zero, tables, (word & 255) * width)
        second = simd.load(zero, tables, (256 + (word >> 8 & 255)) * width)
        third = simd.load(zero, tables, (512 + (word >> 16 & 255)) * width)
        fourth = simd.load(zero, tables, (768 + (word >> 24)) * width)
        so_far = simd.load(zero, sums, column * width)
        simd.store(sums, column * width, so_far + ((first + second) + (third + fourth)))


@subroutine
def _add_any_row(width: int, row: U32, weights: F32, tables: F32, sums: F32) -> None:
    if width == 1:
        _add_row(simd.zeros(tables, 1), 1, row, weights, tables, sums)
    elif width == 4:
        _add_row(simd.zeros(tables, 4), 4, row, weights, tables, sums)
    else:
        _add_row(simd.zeros(tables, 8), 8, row, weights, tables, sums)


@inlined
def _add_entries(zero: Any, lane: int, width: int, entries: U32, weights: F32, sums: F32) -> None:
    for i in range(entries.shape[0]):
        place, weight = entries[i, 1] * width + lane, simd.load(zero, weights, entries[i, 0] * width + lane)
        simd.store(sums, place, simd.load(zero, sums, place) + weight)


@subroutine
def _flush(sums: F32, totals: F64) -> None:
    for i in range(sums.size):
        totals[i] += on_grid(sums[i])
        sums[i] = 0


@allocating
def _aligned(size: int) -> F32:
    """Zeros that start on a cache line, so that no vector straddles two."""
    padded = np.zeros(size + 16, np.float32)
    start = np.int64(-padded.ctypes.data % 64) // 4
    return padded[start : start + size]


@kernel
def add_product(rows: U32, weights: F32, totals: F64) -> None:
    """totals[vector, column, lane] += weights[vector, 32 · row + i, lane] for bits i of rows[row, column]."""
    n_vectors, n_columns, width = totals.shape
    tables, sums = _aligned(1024 * width), _aligned(min(n_columns, _COLUMNS_IN_CACHE) * width)
    flat_totals = totals.reshape(totals.size)
    for vector in range(n_vectors):
        for start in range(0, n_columns, _COLUMNS_IN_CACHE):
            stop = min(start + _COLUMNS_IN_CACHE, n_columns)
            for row in range(rows.shape[0]):
                _add_any_row(width, rows[row, start:stop], weights[vector, 32 * row :], tables, sums)
                if (row + 1) % _ROWS_IN_FLOAT32 == 0 or row + 1 == rows.shape[0]:
                    _flush(
                        sums[: (stop - start) * width], flat_totals[(vector * n_columns + start) * width :]
                    )


@kernel
def add_sparse_product(entries: U32, weights: F32, totals: F64) -> None:
    """totals[vector, column, lane] += weights[vector, i, lane] for each entry (i, column)."""
    n_vectors, n_columns, width = totals.shape
    sums = _aligned(n_columns * width)
    for vector in range(n_vectors if entries.size else 0):
        if width == 1:
            _add_entries(simd.zeros(sums, 1), 0, 1, entries, weights[vector], sums)
        for lane in range(0, width - 3, 4):
            _add_entries(simd.zeros(sums, 4), lane, width, entries, weights[vector], sums)
        _flush(sums, totals[vector].reshape(sums.size))
