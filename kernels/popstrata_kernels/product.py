"""A matrix of bits times a matrix of reals, by table look-up (the method of four Russians).

Weights become 22-bit whole numbers, and the 16 sums of each four are tabulated as four digits. A table of one
digit fits a register, so one shuffle of bytes looks it up for a whole tile of columns. Whole numbers add
exactly, so a lane's result depends neither on the lanes beside it nor on the width of the registers.
"""

from typing import Any

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import F32, F64, U32, Array
from popstrata_kernels.bits import index, opaque
from popstrata_kernels.jit import inlined, kernel, subroutine
from popstrata_kernels.lanes import REGISTER_BYTES, aligned, by_byte, look_up_bytes, to_double, widened

_TILE, _HALF = REGISTER_BYTES, REGISTER_BYTES // 2
_BLOCK, _STRIP = 512, 4  # the weights that share a scale, and the tiles that are in the cache together
_BIAS, _LARGEST_WHOLE = 2**23, 2**21 - 1
# A larger weight would blur the others in its block, so what rounding leaves of them is added too.
_LARGEST_IN_ONE_PASS, _NEGLIGIBLE = 256.0, 1e-20
_ROUNDER = 1.5 * 2.0 ** (52 - 20)


def lane_layout(n_lanes: int) -> tuple[int, int]:
    """The number of vectors, and their width, that hold this many lanes."""
    width = 1 if n_lanes <= 1 else 4 if n_lanes <= 4 else 8
    return -(-n_lanes // width), width


@inlined
def on_grid(value: Any) -> Any:
    """Round to a multiple of 2^-20. Such numbers add exactly, so the order of chunks does not matter."""
    return (np.float64(value) + _ROUNDER) - _ROUNDER


@kernel
def in_tiles(rows: U32) -> Array:
    """Bits as `add_product` reads them. Bit i of rows[row, column] goes with weight 32 · row + i.

    The result is [tile, weight // 8, place]. A tile's first half of columns is in the low bytes.
    """
    n_rows, n_columns = rows.shape
    n_tiles, ragged = -(-n_columns // _TILE), np.zeros(_TILE, np.uint32)
    tiles = np.empty((n_tiles, 4 * n_rows, _HALF), np.uint16)
    for row in range(n_rows):
        for tile in range(n_tiles):
            own = rows[row, tile * _TILE :]
            if own.size < _TILE:
                for i in range(own.size):
                    ragged[i] = own[i]
                own = ragged
            for i in range(_HALF):
                low, high = own[i], own[_HALF + i]
                for byte in range(4):
                    tiles[tile, 4 * row + byte, i] = (low >> 8 * byte & 255) | (high >> 8 * byte) << 8
    return tiles


@subroutine
def _tabulate(weights: F32, wholes: Array, tables: U32) -> float:
    """Fill tables[weight // 4, digit, subset], and return what a unit is worth, or 0 if nothing is.

    In `weights` is left what another pass must add.
    """
    top = np.int32(0)
    for i in range(weights.size):
        top = max(top, np.int32(np.float32(weights[i]).view(np.int32) & 0x7FFFFFFF))
    largest = np.int32(top).view(np.float32)
    if largest < _NEGLIGIBLE:
        return 0.0
    scale = np.float32(_LARGEST_WHOLE / largest)
    unit, again = 1 / np.float64(scale), np.float64(largest > _LARGEST_IN_ONE_PASS)
    for i in range(weights.size):
        whole = np.rint(weights[i] * scale)
        wholes[i], weights[i] = np.int32(whole), again * (weights[i] - whole * unit)
    for i in range(0, weights.size, 4):
        sums = simd.add_where(simd.zeros(tables, 16) + _BIAS, 0xAAAA, wholes[index(i)])
        sums = simd.add_where(
            simd.add_where(sums, 0xCCCC, wholes[index(i + 1)]), 0xF0F0, wholes[index(i + 2)]
        )
        sums = simd.add_where(sums, 0xFF00, wholes[index(i + 3)])
        halves = (sums & 0xFFF) | (sums << 4 & 0x0FFF0000)
        simd.store(tables, 4 * i, by_byte((halves & 0x003F003F) | (halves << 2 & 0x3F003F00)))
    return float(unit)


@inlined
def _add_digit(sums: tuple[Any, Any], tables: U32, first: int, places: Any) -> tuple[Any, Any]:
    """Four digits fit a byte. High bytes are summed apart, to be taken from the sum of both in the end."""
    table = simd.zeros(tables, 4)
    both = look_up_bytes(simd.load(table, tables, first), places[0])
    both = both + look_up_bytes(simd.load(table, tables, first + 16), places[1])
    both = both + look_up_bytes(simd.load(table, tables, first + 32), places[2])
    both = both + look_up_bytes(simd.load(table, tables, first + 48), places[3])
    return sums[0] + both, sums[1] + (both >> 8)


@inlined
def _joined(a: Any, b: Any, c: Any, d: Any, bias: int, unit: float) -> Any:
    whole = widened(a) + (widened(b) << 6) + (widened(c) << 12) + (widened(d) << 18)
    return (to_double(whole - bias) * unit + _ROUNDER) - _ROUNDER


@inlined
def _multiply_tile(tile: Array, n_weights: int, tables: U32, unit: float, result: F64) -> None:
    zero, done = simd.zeros(tile, _HALF), 0
    a = b = c = d = zero, zero
    while done < n_weights:
        first, second = (
            simd.load(zero, tile, done * (_HALF // 8)),
            simd.load(zero, tile, (done + 8) * (_HALF // 8)),
        )
        places = first & 0x0F0F, first >> 4 & 0x0F0F, second & 0x0F0F, second >> 4 & 0x0F0F
        a, b = _add_digit(a, tables, 4 * done, places), _add_digit(b, tables, 4 * done + 4, places)
        c, d = _add_digit(c, tables, 4 * done + 8, places), _add_digit(d, tables, 4 * done + 12, places)
        done = opaque(done + 16)
    bias = n_weights * (_BIAS // 4)
    low = _joined(a[0] - (a[1] << 8), b[0] - (b[1] << 8), c[0] - (c[1] << 8), d[0] - (d[1] << 8), bias, unit)
    simd.store(result, 0, low)
    simd.store(result, _HALF, _joined(a[1], b[1], c[1], d[1], bias, unit))


@subroutine
def _add_block(
    tiles: Array, first: int, n_weights: int, tables: U32, units: F64, strip: F64, totals: F64
) -> None:
    n_columns, width = totals.shape
    for start in range(0, n_columns, _STRIP * _TILE):
        length = min(_STRIP * _TILE, n_columns - start)
        for lane in range(width):
            if units[lane]:
                for place in range(0, length, _TILE):
                    tile = tiles[index(start + place) // index(_TILE), index(first // 8)]
                    _multiply_tile(tile, n_weights, tables[lane], units[lane], strip[place:])
                for i in range(length):
                    totals[index(start + i), lane] += strip[i]


@kernel
def add_product(tiles: Array, weights: F32, totals: F64) -> None:
    """totals[vector, column, lane] += weights[vector, i, lane] for each bit (i, column) of `in_tiles`."""
    n_vectors, _, width = totals.shape
    n_weights = 8 * tiles.shape[1]
    room = min(n_weights, _BLOCK)
    tables = aligned(width * 4 * room).view(np.uint32).reshape(width, 4 * room)
    rest, wholes = np.empty((width, room), np.float32), np.empty(room, np.int32)
    units, strip = np.empty(width), np.empty(_STRIP * _TILE)
    for vector in range(n_vectors):
        for first in range(0, n_weights, _BLOCK):
            count = min(_BLOCK, n_weights - first)
            for lane in range(width):
                for i in range(count):
                    rest[lane, i] = weights[vector, index(first + i), lane]
            for _ in range(2):
                for lane in range(width):
                    units[lane] = _tabulate(rest[lane, :count], wholes, tables[lane])
                _add_block(tiles, first, count, tables, units, strip, totals[vector])


@inlined
def _add_entries(zero: Any, lane: int, width: int, entries: U32, weights: F64, totals: F64) -> None:
    for i in range(entries.shape[0]):
        place, weight = entries[i, 1] * width + lane, simd.load(zero, weights, entries[i, 0] * width + lane)
        simd.store(totals, place, simd.load(zero, totals, place) + weight)


@kernel
def add_sparse_product(entries: U32, weights: F32, totals: F64) -> None:
    """totals[vector, column, lane] += weights[vector, i, lane] for each entry (i, column)."""
    n_vectors, _, width = totals.shape
    rounded = np.empty(weights[0].size if n_vectors else 0)
    for vector in range(n_vectors if entries.size else 0):
        own = weights[vector].reshape(rounded.size)
        for i in range(rounded.size):
            rounded[i] = on_grid(own[i])
        if width == 1:
            _add_entries(simd.zeros(rounded, 1), 0, 1, entries, rounded, totals[vector])
        for lane in range(0, width - 3, 4):
            _add_entries(simd.zeros(rounded, 4), lane, width, entries, rounded, totals[vector])
