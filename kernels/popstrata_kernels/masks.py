"""Choosing between the lanes of vectors. Only AVX-512 has registers for the masks."""

from typing import Any

from llvmlite import ir
from numba import types

from popstrata_kernels.jit import intrinsic
from popstrata_kernels.lanes import REGISTER_BYTES

HAS_MASKS = REGISTER_BYTES == 64


@intrinsic
def where(_: Any, bits: Any, first: Any, if_set: Any, if_clear: Any) -> Any:
    """Lane i of one vector or the other, by bit `first` + i of 32."""
    lanes = if_set.lanes

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if HAS_MASKS:
            own = builder.trunc(builder.lshr(values[0], values[1]), ir.IntType(lanes))
            return builder.select(builder.bitcast(own, ir.VectorType(ir.IntType(1), lanes)), *values[2:])
        words = ir.VectorType(ir.IntType(32), lanes)
        singles = (builder.insert_element(words(None), value, words.element(0)) for value in values[:2])
        own, skipped = (builder.shuffle_vector(single, single, words(None)) for single in singles)
        signs = builder.shl(own, builder.sub(words([31 - lane for lane in range(lanes)]), skipped))
        return builder.select(builder.icmp_signed("<", signs, words(None)), *values[2:])

    return if_set(types.uint32, types.uint32, if_set, if_set), generate


@intrinsic
def add_if_negative(_: Any, total: Any, reals: Any, amounts: Any) -> Any:
    """Add the whole numbers in those lanes where `reals` is below 0."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        negative = builder.fcmp_ordered("<", values[1], values[1].type(None))
        return builder.select(negative, builder.add(values[0], values[2]), values[0])

    return total(total, reals, total), generate
