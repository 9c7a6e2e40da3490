"""A matrix of bits times a matrix of reals, by table look-up (the method of four Russians).

Weights become 22-bit whole numbers, and the sums of all subsets of a few are tabulated. For few lanes, the 16
sums of four weights are cut into digits, so that one shuffle of bytes looks a digit up for a whole tile of
columns. For eight lanes, tables of 256 are in memory, and one look-up serves them all. Whole numbers add
exactly, so a lane's result depends neither on the lanes beside it nor on the method.
"""

import math
from typing import Any

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import F32, F64, U32, Array
from popstrata_kernels.bits import index, opaque
from popstrata_kernels.jit import inlined, kernel, subroutine
from popstrata_kernels.lanes import (
    REGISTER_BYTES,
    aligned,
    by_byte,
    look_up_bytes,
    narrowed,
    to_double,
    truncated,
    widened,
)

_TILE, _HALF = REGISTER_BYTES, REGISTER_BYTES // 2
_BLOCK = 512  # weights that share a unit
_STRIP, _COLUMNS_IN_CACHE = 4 * _TILE, 4096
_WHOLE_BITS, _BIAS = 21, 2**23
# A larger weight would blur the others in its block, so what rounding leaves of them is added too.
_LARGEST_IN_ONE_PASS, _NEGLIGIBLE = 256.0, 1e-20
_TO_WHOLE = np.float32(1.5 * 2**23)
_ROUNDER = 1.5 * 2.0 ** (52 - 20)


def lane_layout(n_lanes: int) -> tuple[int, int]:
    """The number of vectors, and their width, that hold this many lanes."""
    width = 1 if n_lanes <= 1 else 4 if n_lanes <= 4 else 8
    return -(-n_lanes // width), width


@inlined
def on_grid(value: Any) -> Any:
    """Round to a multiple of 2^-20. Such numbers add exactly, so the order of chunks does not matter."""
    return (np.float64(value) + _ROUNDER) - _ROUNDER


@subroutine
def _fill_tiles(words: U32, tiles: Array) -> None:
    zero = simd.zeros(words, _HALF)
    for tile in range(len(tiles)):
        low, high = simd.load(zero, words, tile * _TILE), simd.load(zero, words, tile * _TILE + _HALF)
        for byte in range(2):
            pairs = (low >> 8 * byte & 0x00FF00FF) | (high >> 8 * byte & 0x00FF00FF) << 8
            simd.store(tiles[tile, byte], 0, narrowed(pairs))
            simd.store(tiles[tile, byte + 2], 0, narrowed(pairs >> 16))


@kernel
def in_tiles(rows: U32) -> Array:
    """Bits as `add_product` reads them. Bit i of rows[row, column] goes with weight 32 · row + i.

    The result is [row, tile, byte, place]. A tile's first half of columns is in the low bytes.
    """
    n_rows, n_columns = rows.shape
    tiles, ragged = (
        np.empty((n_rows, -(-n_columns // _TILE), 4, _HALF), np.uint16),
        np.zeros(_TILE, np.uint32),
    )
    whole = n_columns // _TILE
    for row in range(n_rows):
        _fill_tiles(rows[row], tiles[row, :whole])
        for i in range(n_columns % _TILE):
            ragged[i] = rows[row, whole * _TILE + i]
        _fill_tiles(ragged, tiles[row, whole:])
    return tiles


@subroutine
def _make_whole(weights: F32, width: int, wholes: U32, units: F64, factors: F32, rest: F32) -> bool:
    """Write weights[i, lane] as wholes times units[lane], which is 0 for an empty lane.

    Says whether there is anything in `rest`, for another pass to add.
    """
    zero, again = simd.zeros(weights, 8), False
    least = zero
    for i in range(0, weights.size, 8):
        least = simd.minimum(least, zero - simd.magnitude(simd.load(zero, weights, i)))
    simd.store(factors[0], 0, least)
    for lane in range(8):
        largest = 0.0
        for other in range(lane % width, 8, width):
            largest = max(largest, -factors[0, other])
        unit = 2.0 ** (math.frexp(1.001 * largest + _NEGLIGIBLE)[1] - _WHOLE_BITS)
        units[lane], again = unit * (largest > _NEGLIGIBLE), again or largest > _LARGEST_IN_ONE_PASS
        factors[1, lane], factors[2, lane] = 1 / unit, unit * (largest > _LARGEST_IN_ONE_PASS)
    scale, kept = simd.load(zero, factors[1], 0), simd.load(zero, factors[2], 0)
    for i in range(0, weights.size, 8):
        exact = simd.load(zero, weights, i) * scale
        whole = (exact + _TO_WHOLE) - _TO_WHOLE
        simd.store(wholes, i, truncated(whole))
        simd.store(rest, i, (exact - whole) * kept)
    return again


@inlined
def _in_units(wholes: Any, units: Any) -> Any:
    return (to_double(wholes) * units + _ROUNDER) - _ROUNDER


@subroutine
def _tabulate_digits(wholes: U32, lane: int, tables: U32) -> None:
    """Fill tables[weight // 4, digit, subset], with four digits of six bits."""
    for i in range(0, len(wholes), 4):
        sums = simd.add_where(simd.zeros(tables, 16) + _BIAS, 0xAAAA, wholes[index(i), lane])
        sums = simd.add_where(sums, 0xCCCC, wholes[index(i + 1), lane])
        sums = simd.add_where(sums, 0xF0F0, wholes[index(i + 2), lane])
        sums = simd.add_where(sums, 0xFF00, wholes[index(i + 3), lane])
        halves = (sums & 0xFFF) | (sums << 4 & 0x0FFF0000)
        simd.store(tables, 4 * i, by_byte((halves & 0x003F003F) | (halves << 2 & 0x3F003F00)))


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
    return _in_units(whole - bias, unit)


@inlined
def _multiply_tile(tiles: Array, tile: int, tables: U32, unit: float, result: F64) -> None:
    zero, done, n_weights = simd.zeros(tiles, _HALF), 0, 32 * len(tiles)
    a = b = c = d = zero, zero
    while done < n_weights:
        own, start = tiles[index(done >> 5), index(tile)], (done & 16) * (_HALF // 8)
        first, second = simd.load(zero, own, start), simd.load(zero, own, start + _HALF)
        places = first & 0x0F0F, first >> 4 & 0x0F0F, second & 0x0F0F, second >> 4 & 0x0F0F
        a, b = _add_digit(a, tables, 4 * done, places), _add_digit(b, tables, 4 * done + 4, places)
        c, d = _add_digit(c, tables, 4 * done + 8, places), _add_digit(d, tables, 4 * done + 12, places)
        done = opaque(done + 16)
    bias = n_weights * (_BIAS // 4)
    low = _joined(a[0] - (a[1] << 8), b[0] - (b[1] << 8), c[0] - (c[1] << 8), d[0] - (d[1] << 8), bias, unit)
    simd.store(result, 0, low)
    simd.store(result, _HALF, _joined(a[1], b[1], c[1], d[1], bias, unit))


@subroutine
def _add_by_shuffles(tiles: Array, wholes: U32, units: F64, tables: U32, strip: F64, totals: F64) -> None:
    n_columns, width = totals.shape
    for lane in range(width):
        if units[lane]:
            _tabulate_digits(wholes, lane, tables[lane])
    for start in range(0, n_columns, _STRIP):
        length = min(_STRIP, n_columns - start)
        for lane in range(width):
            if units[lane]:
                for place in range(0, length, _TILE):
                    _multiply_tile(tiles, (start + place) // _TILE, tables[lane], units[lane], strip[place:])
                for i in range(length):
                    totals[index(start + i), lane] += strip[i]


@inlined
def _add_column(tables: U32, a: int, b: int, c: int, d: int, sums: U32, column: int) -> None:
    zero = simd.zeros(sums, 8)
    two = simd.load(zero, tables, 8 * a) + simd.load(zero, tables, 8 * (256 + b))
    four = two + simd.load(zero, tables, 8 * (512 + c)) + simd.load(zero, tables, 8 * (768 + d))
    simd.store(sums, 8 * column, simd.load(zero, sums, 8 * column) + four)


@subroutine
def _add_by_tables(tiles: Array, wholes: U32, units: F64, tables: U32, sums: U32, totals: F64) -> None:
    zero, own_units = simd.zeros(sums, 8), simd.load(simd.zeros(units, 8), units, 0)
    for start in range(0, len(totals), _COLUMNS_IN_CACHE):
        length = min(_COLUMNS_IN_CACHE, len(totals) - start)
        sums[:] = 0
        for done in range(0, len(wholes), 32):
            for byte in range(4):
                simd.store(tables[byte], 0, zero)
                for bit in range(8):
                    weight = simd.load(zero, wholes, 8 * (done + 8 * byte + bit))
                    for subset in range(0, 8 << bit, 8):
                        simd.store(
                            tables[byte], subset + (8 << bit), simd.load(zero, tables[byte], subset) + weight
                        )
            for place in range(0, length, _TILE):
                own, i = tiles[index(done // 32), index((start + place) // _TILE)], 0
                while i < _HALF:
                    a, b, c, d = own[0, index(i)], own[1, index(i)], own[2, index(i)], own[3, index(i)]
                    _add_column(tables, a & 255, b & 255, c & 255, d & 255, sums, place + i)
                    _add_column(tables, a >> 8, b >> 8, c >> 8, d >> 8, sums, place + _HALF + i)
                    i = opaque(i + 1)
        for i in range(length):
            so_far = simd.load(own_units, totals, 8 * (start + i))
            simd.store(totals, 8 * (start + i), so_far + _in_units(simd.load(zero, sums, 8 * i), own_units))


@kernel
def add_product(tiles: Array, weights: F32, totals: F64) -> None:
    """totals[vector, column, lane] += weights[vector, i, lane] for each bit (i, column) of `in_tiles`."""
    n_vectors, _, width = totals.shape
    flat_weights, n_weights = weights.reshape(weights.size), 32 * len(tiles)
    columns = min(tiles.shape[1] * _TILE, _COLUMNS_IN_CACHE)
    tables = aligned(4 * 4 * _BLOCK).view(np.uint32).reshape(4, 4 * _BLOCK)
    sums, rest = aligned(8 * columns * (width == 8)).view(np.uint32), np.empty(_BLOCK * width, np.float32)
    wholes, factors = np.empty((_BLOCK, width), np.uint32), np.empty((3, 8), np.float32)
    units, strip = np.empty(8), np.empty(_STRIP)
    for vector in range(n_vectors):
        for first in range(0, n_weights, _BLOCK):
            count = min(_BLOCK, n_weights - first)
            own = tiles[first // 32 : (first + count) // 32]
            source = flat_weights[(vector * weights.shape[1] + first) * width :]
            for _ in range(2):
                again = _make_whole(source[: count * width], width, wholes, units, factors, rest)
                if width == 8:
                    _add_by_tables(own, wholes[:count], units, tables, sums, totals[vector])
                else:
                    _add_by_shuffles(own, wholes[:count], units, tables, strip, totals[vector])
                if not again:
                    break
                source = rest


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
