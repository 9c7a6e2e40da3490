"""Bit tricks over sets of individuals."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from popstrata_kernels.arrays import I64, U32, U64, Array
from popstrata_kernels.jit import inlined, intrinsic, kernel, subroutine


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest set bit, or 64 if there is none."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), generate


@intrinsic
def opaque(_: Any, value: Any) -> Any:
    """The same integer, hidden from the optimiser. As a loop's counter, it keeps a short loop plain."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        word = values[0].type
        return builder.asm(ir.FunctionType(word, [word]), "", "=r,0", values, side_effect=True)

    return types.int64(types.int64), generate


@inlined
def index(value: Any) -> Any:
    """An index known not to be negative. Numba then leaves out the wrap-around, which blocks vectorising."""
    return np.uint64(value)


@inlined
def wide(value: Any) -> Any:
    """A plain int64. Numba would compile a callee again for each narrower type, and for each constant."""
    return np.int64(value)


@inlined
def count_common(left: U64, right: U64) -> int:
    total = 0
    for word in range(left.size):
        total += popcount(left[word] & right[word])
    return total


@inlined
def list_common(left: U64, right: U64, members: Array) -> int:
    """Write the places of the bits set in both, and return their number. `members` needs 2 spare slots."""
    count = 0
    for word in range(left.size):
        both = left[word] & right[word]
        end = count + popcount(both)
        # Two are written whether or not they exist: on sparse words the branch is then predictable.
        while True:
            members[index(count)] = 64 * word + lowest_bit(both)
            both &= both - np.uint64(1)
            members[index(count + 1)] = 64 * word + lowest_bit(both)
            both &= both - np.uint64(1)
            count += 2
            if count >= end:
                break
        count = end
    return count


@inlined
def pack_flags(eights: U64, digit: int, packed: Array) -> None:
    """Gather one binary digit of each byte in `eights` into the bytes of `packed`."""
    for i in range(eights.size):
        # The product moves the low bit of each byte into the top byte.
        low_bits = (eights[i] >> np.uint64(digit)) & np.uint64(0x0101010101010101)
        packed[i] = (low_bits * np.uint64(0x0102040810204080)) >> np.uint64(56)


@subroutine
def _transpose_squares(block: U32) -> None:
    """Transpose the 32 × 32 bits in each column of block[32, column], all columns at once."""
    shift, mask = np.uint32(16), np.uint32(0x0000FFFF)
    while shift:
        for row in range(32):
            if not row & shift:
                low, high = block[row], block[row + shift]
                for column in range(low.size):
                    swapped = np.uint32(((low[column] >> shift) ^ high[column]) & mask)
                    low[column] ^= np.uint32(swapped << shift)
                    high[column] ^= swapped
        shift = np.uint32(shift >> 1)
        mask = np.uint32(mask ^ (mask << shift))


@kernel
def by_individual(bits: U64, planes: I64, spare_rows: int) -> U32:
    """Turn bits[plane, word] into [row, individual], in which bit i is of planes[32 · row + i]."""
    halves = bits.view(np.uint32)
    n_planes, n_halves = planes.size, halves.shape[1]
    result = np.zeros(((n_planes + 31) // 32 + spare_rows, 32 * n_halves), np.uint32)
    block = np.empty((32, n_halves), np.uint32)
    for row in range((n_planes + 31) // 32):
        for i in range(32):
            plane = index(planes[min(32 * row + i, n_planes - 1)])
            keep = np.uint32(0xFFFFFFFF if 32 * row + i < n_planes else 0)
            for half in range(n_halves):
                block[i, half] = halves[plane, half] & keep
        _transpose_squares(block)
        for half in range(n_halves):
            for i in range(32):
                result[row, index(32 * half + i)] = block[i, half]
    return result
