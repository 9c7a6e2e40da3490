"""A matrix of bits times a matrix of reals, by table look-up (the method of four Russians).

The sums of all subsets of a few weights are tabulated. Where a register holds 16 of them, one permute does 4
multiply-adds for each of 16 columns. Elsewhere tables of 256 are in memory, and one look-up does 8 for each
lane of weights. Either way, a lane's result does not depend on the lanes beside it.
"""

from typing import Any

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import F32, F64, U32
from popstrata_kernels.bits import index, lowest_bit
from popstrata_kernels.jit import inlined, kernel, subroutine
from popstrata_kernels.lanes import WIDE, aligned, look_up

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


@kernel
def add_by_tables(rows: U32, weights: F32, totals: F64) -> None:
    n_vectors, n_columns, width = totals.shape
    tables, sums = aligned(1024 * width), aligned(min(n_columns, _COLUMNS_IN_CACHE) * width)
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


@inlined
def _subset_sums(weights: F32, first: int, lane: int) -> Any:
    """Of four weights."""
    table = simd.zeros(weights, 16)
    table = simd.where(0xAAAA, table + weights[index(first), index(lane)], table)
    table = simd.where(0xCCCC, table + weights[index(first + 1), index(lane)], table)
    table = simd.where(0xF0F0, table + weights[index(first + 2), index(lane)], table)
    return simd.where(0xFF00, table + weights[index(first + 3), index(lane)], table)


@subroutine
def _permute_row(row: U32, length: int, weights: F32, lane: int, sums: F32) -> None:
    a, b = _subset_sums(weights, 0, lane), _subset_sums(weights, 4, lane)
    c, d = _subset_sums(weights, 8, lane), _subset_sums(weights, 12, lane)
    e, f = _subset_sums(weights, 16, lane), _subset_sums(weights, 20, lane)
    g, h = _subset_sums(weights, 24, lane), _subset_sums(weights, 28, lane)
    for column in range(0, length, 16):
        words = simd.load(simd.zeros(row, 16), row, column)
        low = (look_up(a, words) + look_up(b, words >> 4)) + (
            look_up(c, words >> 8) + look_up(d, words >> 12)
        )
        words = words >> 16
        high = (look_up(e, words) + look_up(f, words >> 4)) + (
            look_up(g, words >> 8) + look_up(h, words >> 12)
        )
        simd.store(sums, column, simd.load(a, sums, column) + (low + high))


@subroutine
def _riffle(source: F32, target: F32) -> None:
    """Interleave the halves, and clear them. log₂(width) riffles turn [lane, column] to [column, lane]."""
    half = source.size // 2
    for i in range(half):
        target[index(2 * i)], target[index(2 * i + 1)] = source[i], source[index(half + i)]
    for i in range(source.size):
        source[i] = 0


@subroutine
def _lanes_in_use(weights: F32) -> int:
    """Those that only pad a vector are all zero."""
    for lane in range(weights.shape[1] - 1, -1, -1):
        for i in range(weights.shape[0]):
            if weights[i, lane] != 0:
                return lane + 1
    return 0


@kernel
def add_by_permutes(rows: U32, weights: F32, totals: F64) -> None:
    n_vectors, n_columns, width = totals.shape
    room = (min(n_columns, _COLUMNS_IN_CACHE) + 15) // 16 * 16
    sums, spare, ragged = aligned(width * room), aligned(width * room), np.zeros(16, np.uint32)
    flat_totals = totals.reshape(totals.size)
    for vector in range(n_vectors):
        n_lanes = _lanes_in_use(weights[vector])
        for start in range(0, n_columns, _COLUMNS_IN_CACHE):
            length = min(_COLUMNS_IN_CACHE, n_columns - start)
            whole = min(length + 15, rows.shape[1] - start, room) // 16 * 16
            for first in range(0, rows.shape[0], _ROWS_IN_FLOAT32):
                for lane in range(n_lanes):
                    for row in range(first, min(first + _ROWS_IN_FLOAT32, rows.shape[0])):
                        own = weights[vector, 32 * row :]
                        _permute_row(rows[row, start:], whole, own, lane, sums[lane * room :])
                        if whole < length:
                            for column in range(whole, length):
                                ragged[column - whole] = rows[row, start + column]
                            _permute_row(ragged, ragged.size, own, lane, sums[lane * room + whole :])
                for _ in range(lowest_bit(width)):
                    _riffle(sums, spare)
                    sums, spare = spare, sums
                _flush(sums[: length * width], flat_totals[(vector * n_columns + start) * width :])
                sums[length * width :] = 0


add_product = add_by_permutes if WIDE else add_by_tables
"""totals[vector, column, lane] += weights[vector, 32 · row + i, lane] for bits i of rows[row, column]."""


@kernel
def add_sparse_product(entries: U32, weights: F32, totals: F64) -> None:
    """totals[vector, column, lane] += weights[vector, i, lane] for each entry (i, column)."""
    n_vectors, n_columns, width = totals.shape
    sums = aligned(n_columns * width)
    for vector in range(n_vectors if entries.size else 0):
        if width == 1:
            _add_entries(simd.zeros(sums, 1), 0, 1, entries, weights[vector], sums)
        for lane in range(0, width - 3, 4):
            _add_entries(simd.zeros(sums, 4), lane, width, entries, weights[vector], sums)
        _flush(sums, totals[vector].reshape(sums.size))
