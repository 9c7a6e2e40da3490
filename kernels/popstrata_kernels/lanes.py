"""Vector operations whose cost differs most between processors. Each works on any, and is quick on some."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from popstrata_kernels.arrays import F32
from popstrata_kernels.jit import allocating, intrinsic
from popstrata_kernels.simd import VectorType

# Numba names cache entries by these same features.
_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
WIDE = "+avx512f" in _FEATURES
"""Whether one register holds a table of 16 reals."""
COUNTS_WORDS = "+avx512vpopcntdq" in _FEATURES
"""Whether one instruction counts the bits of each 32-bit lane."""
REGISTER_BYTES = 64 if "+avx512bw" in _FEATURES else 32
"""Narrower registers are used in pairs."""

_WORD = ir.IntType(32)


@allocating
def aligned(size: int) -> F32:
    """Unfilled room that starts on a cache line, so that no vector straddles two."""
    padded = np.empty(size + 16, np.float32)
    start = np.int64(-padded.ctypes.data % 64) // 4
    return padded[start : start + size]


@allocating
def aligned_zeros(size: int) -> F32:
    room = aligned(size)
    room.fill(0)
    return room


def _picked(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_WORD, len(places))(places))


def _call(builder: Any, name: str, *values: Any) -> Any:
    """One of LLVM's functions whose result has the type of its first argument."""
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _permuted(builder: Any, table: Any, places: Any) -> Any:
    """LLVM knows this pattern, and makes it one instruction where the table fits a register."""
    places = builder.and_(places, places.type(table.type.count - 1))
    result = ir.VectorType(table.type.element, places.type.count)(ir.Undefined)
    for lane in map(_WORD, range(places.type.count)):
        entry = builder.extract_element(table, builder.extract_element(places, lane))
        result = builder.insert_element(result, entry, lane)
    return result


@intrinsic
def look_up(_: Any, table: Any, places: Any) -> Any:
    """Entries of a vector of 16 float32, by the low four bits of each 32-bit lane."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        entries, chosen = values
        if WIDE and places.lanes == 16:
            return _call(builder, "llvm.x86.avx512.permvar.sf.512", entries, chosen)
        low, high = (
            _permuted(builder, _picked(builder, entries, [*range(i, i + 8)]), chosen) for i in (0, 8)
        )
        in_high = builder.icmp_signed("<", builder.shl(chosen, chosen.type(28)), chosen.type(None))
        return builder.select(in_high, high, low)

    return VectorType(table.dtype, places.lanes)(table, places), generate


def _bytes_of(builder: Any, vector: Any) -> Any:
    return builder.bitcast(
        vector, ir.VectorType(ir.IntType(8), vector.type.count * vector.type.element.width // 8)
    )


@intrinsic
def look_up_bytes(_: Any, table: Any, places: Any) -> Any:
    """Each of REGISTER_BYTES bytes, all below 16, is replaced by that byte of a vector of 16 bytes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        entries, chosen = (_bytes_of(builder, value) for value in values)
        if "+avx2" in _FEATURES:
            name = "llvm.x86.avx512.pshuf.b.512" if REGISTER_BYTES == 64 else "llvm.x86.avx2.pshuf.b"
            found = _call(
                builder, name, _picked(builder, entries, [*range(16)] * (REGISTER_BYTES // 16)), chosen
            )
        else:
            halves = (
                _permuted(builder, entries, _picked(builder, chosen, [*range(i, i + 16)])) for i in (0, 16)
            )
            found = builder.shuffle_vector(*halves, ir.VectorType(_WORD, 32)([*range(32)]))
        return builder.bitcast(found, values[1].type)

    return places(table, places), generate


@intrinsic
def by_byte(_: Any, words: Any) -> Any:
    """The first bytes of all 32-bit lanes, then their second bytes, and so on."""
    places = [4 * lane + byte for byte in range(4) for lane in range(words.lanes)]

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(_picked(builder, _bytes_of(builder, values[0]), places), values[0].type)

    return words(words), generate


def _conversion(instruction: str, dtype: Any, vector: Any) -> Any:
    result = VectorType(dtype, vector.lanes)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], context.get_value_type(result))

    return result(vector), generate


@intrinsic
def widened(_: Any, halves: Any) -> Any:
    """Unsigned 16-bit numbers as int32."""
    return _conversion("zext", types.int32, halves)


@intrinsic
def narrowed(_: Any, words: Any) -> Any:
    """The low 16 bits of each lane."""
    return _conversion("trunc", types.uint16, words)


@intrinsic
def to_double(_: Any, wholes: Any) -> Any:
    return _conversion("sitofp", types.float64, wholes)


@intrinsic
def truncated(_: Any, reals: Any) -> Any:
    """Small float32 numbers, rounded towards 0."""
    return _conversion("fptosi", types.int32, reals)


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    """Of two real numbers. Stored over one of them, `max` would become a slow masked store."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        name, kind = f"llvm.maxnum.f{left.bitwidth}", ir.FunctionType(values[0].type, [values[0].type] * 2)
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, name), values, fastmath=("nnan",)
        )

    return left(left, left), generate


@intrinsic
def tiled(_: Any, vector: Any, like: Any) -> Any:
    """Copies of a vector side by side, to the length of `like`."""
    places = [lane % vector.lanes for lane in range(like.lanes)]
    return like(vector, like), lambda _, builder, __, values: _picked(builder, values[0], places)


@intrinsic
def word_counts(_: Any, words: Any) -> Any:
    """The set bits of each 64-bit lane."""
    name = f"llvm.ctpop.v{words.lanes}i64"
    return words(words), lambda _, builder, __, values: _call(builder, name, values[0])


@intrinsic
def bit_counts(_: Any, words: Any) -> Any:
    """The set bits of each 32-bit lane. Add up at most MOST_BIT_COUNTS of these, and then call `settled`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = 32 if COUNTS_WORDS else 8
        units = ir.VectorType(ir.IntType(bits), words.lanes * 32 // bits)
        counts = _call(builder, f"llvm.ctpop.v{units.count}i{bits}", builder.bitcast(values[0], units))
        return builder.bitcast(counts, values[0].type)

    return words(words), generate


MOST_BIT_COUNTS = 2**26 if COUNTS_WORDS else 31


@intrinsic
def settled(_: Any, counts: Any) -> Any:
    """A sum of `bit_counts` as plain numbers. Most processors have counted each byte apart."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sums, words = values[0], values[0].type
        for shift, mask in () if COUNTS_WORDS else ((8, 0x00FF00FF), (16, 0xFFFF)):
            halves = (sums, builder.lshr(sums, words(shift)))
            sums = builder.add(*(builder.and_(half, words(mask)) for half in halves))
        return sums

    return counts(counts), generate


@intrinsic
def less(_: Any, left: Any, right: Any) -> Any:
    """The difference in each half of each 32-bit lane, or 0 where it would be negative."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        halves = ir.VectorType(ir.IntType(16), 2 * left.lanes)
        both = (builder.bitcast(value, halves) for value in values)
        return builder.bitcast(_call(builder, f"llvm.usub.sat.v{halves.count}i16", *both), values[0].type)

    return left(left, left), generate
