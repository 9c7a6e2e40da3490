"""Choosing between the lanes of vectors. Only AVX-512 has registers for the masks."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.codegen import get_host_cpu_features

from popstrata_kernels.jit import intrinsic

HAS_MASKS = "+avx512bw" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)


@intrinsic
def where(_: Any, bits: Any, if_set: Any, if_clear: Any) -> Any:
    """Lane i of one vector or the other, by bit i. There are at most 32 lanes."""
    lanes = if_set.lanes

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if HAS_MASKS:
            own = builder.trunc(values[0], ir.IntType(lanes))
            return builder.select(builder.bitcast(own, ir.VectorType(ir.IntType(1), lanes)), *values[1:])
        words = ir.VectorType(ir.IntType(32), lanes)
        single = builder.insert_element(words(None), values[0], words.element(0))
        to_sign = words([31 - lane for lane in range(lanes)])
        signs = builder.shl(builder.shuffle_vector(single, single, words(None)), to_sign)
        return builder.select(builder.icmp_signed("<", signs, words(None)), *values[1:])

    return if_set(types.uint32, if_set, if_set), generate


@intrinsic
def add_if_negative(_: Any, total: Any, reals: Any, amounts: Any) -> Any:
    """Add the whole numbers in those lanes where `reals` is below 0."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        negative = builder.fcmp_ordered("<", values[1], values[1].type(None))
        return builder.select(negative, builder.add(values[0], values[2]), values[0])

    return total(total, reals, total), generate
